#include "fsview/live/watch.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/changes/version.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define DEPARTURES (IN_DELETE | IN_MOVED_FROM)
#define EVENTS (ARRIVALS | DEPARTURES | IN_MODIFY | IN_ATTRIB | IN_MOVE_SELF | IN_ONLYDIR)
#define DELETED_MAX 100000
#define WRITTEN_MAX 4096
#define ARRIVED_MAX 256
/* With this many names in `replaced`, a refresh is prompted, which empties it. */
#define REPLACED_MAX 10000
#define NO_DEADLINE UINT64_MAX

static void assume_everything_changed(struct watch *watch)
{
	watch->is_stale = true;
	watch->needs_scan = true;
}

/* Removes the watches at and beneath `top`, and counts those directories as moved. */
static void unwatch_tree(struct watch *watch, const char *top)
{
	vec_each(path, &watch->paths) {
		if (!*path || !path_under(top, *path))
			continue;
		inotify_rm_watch(watch->fd, (int)(path - watch->paths.at));
		strings_take(&watch->moved, take(*path));
	}
}

static void close_inotify(struct watch *watch)
{
	close_fd(&watch->fd);
	unwatch_tree(watch, "");
	vec_free(&watch->paths);
}

static unsigned depth_of(const char *path)
{
	unsigned depth = *path != '\0';

	for (; *path; path++)
		depth += *path == '/';
	return depth;
}

/* What Stockade itself hides, such as its state directory, is not watched. Nor is an apply's
 * staging directory: evicting a name in it, as it goes, would leave a copy of it in the upper. */
static bool is_watchable(const struct mount_plan *plan, const char *path)
{
	if (depth_of(path) > TREE_DEPTH_MAX || after_prefix(path, STAGING_PREFIX))
		return false;
	return !*path || rules_judge(&plan->rules, path).rule != &built_in_secret;
}

static bool is_gone_or_forbidden(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP || errnum == EACCES;
}

/* Adds its subdirectories to `next`. The watch comes before the listing, so no new directory falls
 * between the two. */
static int watch_directory(struct watch *watch, const struct mount_plan *plan, const char *path,
			   strings *next)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int dir = open_beneath(plan->codebase_fd, path, O_RDONLY | O_DIRECTORY);
	char **known;
	int wd;

	if (dir < 0)
		return is_gone_or_forbidden(errno) ? 0 : -1;
	if (!is_watchable(plan, path))
		return 0;
	wd = inotify_add_watch(watch->fd, FD_PATH(dir), EVENTS);
	if (wd < 0)
		return errno == EACCES ? 0 : -1;
	while (watch->paths.count <= (size_t)wd)
		vec_push(&watch->paths, NULL);
	/* An inode has one watch descriptor, so another path here is the one that it has left. */
	known = &watch->paths.at[wd];
	if (*known && !streq(*known, path))
		strings_add(&watch->moved, *known);
	str_replace(known, xstrdup(path));
	list_dir(dir, &listing);
	vec_each(entry, &listing.entries)
		if (entry->type == DT_DIR)
			strings_take(next, path_join(path, entry->name));
	return 0;
}

/* Watches the trees in `directories` until the deadline, and leaves there what remains to do. If a
 * watch cannot be added it gives up inotify: watching part of the tree is of no use, and would
 * only use up the user's limit. */
static void watch_trees(struct watch *watch, const struct mount_plan *plan, strings *directories,
			uint64_t until_ns)
{
	assume_everything_changed(watch);
	while (watch->fd >= 0 && directories->count && monotonic_ns() < until_ns) {
		autofree char *path = directories->at[--directories->count];

		if (watch_directory(watch, plan, path, directories) < 0)
			close_inotify(watch);
	}
	if (watch->fd < 0 || !directories->count)
		strings_free(directories);
}

static void watch_tree(struct watch *watch, const struct mount_plan *plan, const char *path)
{
	strings directories = { 0 };

	strings_add(&directories, path);
	watch_trees(watch, plan, &directories, NO_DEADLINE);
}

/* Replaces the inotify instance, if any. Removing the watches one by one would queue an
 * IN_IGNORED for each, which in a large tree overflows the queue. */
static void restart_inotify(struct watch *watch)
{
	close_inotify(watch);
	watch->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	strings_add(&watch->moved, "");
}

void watch_start(struct watch *watch, const struct mount_plan *plan, uint64_t until_ns)
{
	if (!watch->has_started) {
		watch->has_started = true;
		restart_inotify(watch);
		strings_add(&watch->unwatched, "");
	}
	if (watch->unwatched.count)
		watch_trees(watch, plan, &watch->unwatched, until_ns);
}

static bool may_be_link(const struct mount_plan *plan, const char *path)
{
	struct stat st;

	return fstatat(plan->codebase_fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISLNK(st.st_mode) || st.st_nlink > 1);
}

static bool concerns_mask(const struct mount_plan *plan, const char *path, uint32_t kind)
{
	struct verdict verdict = rules_judge(&plan->rules, path);
	autofree char *parent = path_parent(path);

	if ((kind & IN_ISDIR) || verdict.level == LEVEL_VIEW || verdict.if_credentials)
		return true;
	if (!(kind & (ARRIVALS | DEPARTURES)))
		return false;
	if (is_hidden(verdict))
		return true;
	/* A hidden directory appears with its first visible file, and goes with its last. */
	if (*parent && is_absent(rules_judge(&plan->rules, parent)))
		return true;
	return may_be_link(plan, path);
}

/* Events are read late, and RENAME_EXCHANGE sends a departure for a name that stays. So whatever
 * the event, the directory that is at the path now is watched. */
static void handle_directory_event(struct watch *watch, const struct mount_plan *plan,
				   const char *path, uint32_t kind)
{
	if (kind & (IN_MOVED_FROM | IN_MOVED_TO))
		unwatch_tree(watch, path);
	if (kind & (DEPARTURES | IN_MOVED_TO))
		strings_add(&watch->moved, path);
	if (kind & IN_MOVED_FROM)
		strings_add(&watch->departed, path);
	if ((kind & IN_MOVED_TO) && watch->arrived.count < ARRIVED_MAX)
		strings_add(&watch->arrived, path);
	watch_tree(watch, plan, path);
}

static void handle_event(struct watch *watch, const struct mount_plan *plan,
			 const struct inotify_event *event)
{
	bool is_known = (size_t)event->wd < watch->paths.count; /* an overflow has wd -1 */
	const char *directory = is_known ? watch->paths.at[event->wd] : NULL;
	autofree char *path = NULL;

	if (directory && event->len)
		path = path_join(directory, event->name);
	if (is_known && (event->mask & IN_IGNORED))
		str_replace(&watch->paths.at[event->wd], NULL);
	if (event->mask & IN_MOVE_SELF)
		watch->needs_scan = true;
	if (!path)
		return;

	watch->is_stale = true;
	if ((event->mask & ARRIVALS) && watch->created.count < WATCH_CREATED_MAX)
		strings_add(&watch->created, path);
	if (event->mask & (DEPARTURES | IN_MOVED_TO))
		strings_add(&watch->replaced, path);
	if (watch->replaced.count >= REPLACED_MAX)
		watch->needs_scan = true;
	if (!watch->needs_scan && concerns_mask(plan, path, event->mask))
		watch->needs_scan = true;
	if (event->mask & IN_ISDIR)
		handle_directory_event(watch, plan, path, event->mask);
	else if ((event->mask & DEPARTURES) && watch->deleted.count < DELETED_MAX)
		strings_take(&watch->deleted, take(path));
	else if (!(event->mask & DEPARTURES) && watch->written.count < WRITTEN_MAX)
		strings_take(&watch->written, take(path));
}

static void list_tree(struct watch *watch, const struct mount_plan *plan, int dir, const char *path)
{
	scoped(listing_free) struct listing listing = { 0 };

	if (dir < 0 || !is_watchable(plan, path))
		return;
	if (list_dir(dir, &listing) < 0)
		return;
	vec_each(entry, &listing.entries) {
		autofree char *child_path = path_join(path, entry->name);
		char *listed = xformat("%ju/%s", (uintmax_t)entry->inode, child_path);
		autoclose int child = -1;

		if (entry->type != DT_DIR) {
			strings_take(&watch->files, listed);
			continue;
		}
		strings_take(&watch->directories, listed);
		child = open_dir(dir, entry->name);
		list_tree(watch, plan, child, child_path);
	}
}

/* Adds to `paths` the path of each INODE/PATH in `entries` that is not in `others`. */
static void add_missing(const strings *entries, const strings *others, strings *paths)
{
	vec_each(entry, entries)
		if (!strings_have_sorted(others, *entry))
			strings_add(paths, strchr(*entry, '/') + 1);
}

static void compare_listings(struct watch *watch, const struct mount_plan *plan)
{
	scoped(strings_free) strings directories_before = watch->directories;
	scoped(strings_free) strings files_before = watch->files;
	autoclose int root = open_dir(plan->codebase_fd, ".");

	watch->directories = (strings){ 0 };
	watch->files = (strings){ 0 };
	list_tree(watch, plan, root, "");
	strings_sort(&watch->directories);
	strings_sort(&watch->files);
	add_missing(&files_before, &watch->files, &watch->replaced);
	add_missing(&directories_before, &watch->directories, &watch->moved);
	add_missing(&directories_before, &watch->directories, &watch->departed);
	add_missing(&watch->files, &files_before, &watch->created);
	if (directories_before.count)
		add_missing(&watch->directories, &directories_before, &watch->moved);
}

/* Reads only what is queued now, as a busy host may never let the queue run dry. Returns whether
 * the queue has overflowed. */
static bool read_events(struct watch *watch, const struct mount_plan *plan)
{
	_Alignas(struct inotify_event) char buffer[8192];
	bool has_overflowed = false;
	int queued = 0;

	ioctl(watch->fd, FIONREAD, &queued);
	while (queued > 0) {
		ssize_t size = read(watch->fd, buffer, sizeof buffer);

		if (size <= 0)
			break;
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;

			if (event->mask & IN_Q_OVERFLOW)
				has_overflowed = true;
			handle_event(watch, plan, event);
			at += sizeof *event + event->len;
		}
		queued -= (int)size;
	}
	return has_overflowed;
}

void watch_read(struct watch *watch, const struct mount_plan *plan)
{
	bool has_lost_events = read_events(watch, plan);

	if (has_lost_events) {
		restart_inotify(watch);
		watch_tree(watch, plan, "");
	}
	if (watch->fd < 0) {
		compare_listings(watch, plan);
		assume_everything_changed(watch);
	}
}
