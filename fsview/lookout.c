#include "fsview/lookout.h"

#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "base/path.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)
#define DEPARTURES (IN_DELETE | IN_MOVED_FROM)
#define EVENTS (ARRIVALS | DEPARTURES | IN_MODIFY | IN_ATTRIB | IN_ONLYDIR)
#define DELETED_MAX 100000

static void forget_paths(struct lookout *lookout)
{
	vec_each(path, &lookout->paths)
		free(*path);
	vec_free(&lookout->paths);
}

/* The watch comes before the listing, so no new folder falls between the two. */
static int watch_tree(struct lookout *lookout, const struct view *view, const char *path,
		      unsigned depth)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int dir = open_beneath(view->codebase_fd, path, O_RDONLY | O_DIRECTORY);
	int number;

	if (dir < 0 || depth > TREE_DEPTH_MAX ||
	    (*path && rules_judge(&view->rules, path).rule == &built_in_secret))
		return 0;
	if ((number = inotify_add_watch(lookout->fd, FD_PATH(dir), EVENTS)) < 0)
		return errno == EACCES ? 0 : -1;
	while (lookout->paths.count <= (size_t)number)
		vec_push(&lookout->paths, NULL);
	str_replace(&lookout->paths.at[number], xstrdup(path));
	list_dir(dir, &listing);
	close_fd(&dir);
	vec_each(entry, &listing.entries) {
		autofree char *child = entry->type == DT_DIR ? path_join(path, entry->name) : NULL;

		if (child && watch_tree(lookout, view, child, depth + 1) < 0)
			return -1;
	}
	return 0;
}

/* Half a watch is of no use, and its share of the limit is better given back. */
static void extend(struct lookout *lookout, const struct view *view, const char *path)
{
	lookout->is_stale = lookout->needs_scan = true;
	if (lookout->fd >= 0 && watch_tree(lookout, view, path, 0) < 0) {
		close_fd(&lookout->fd);
		forget_paths(lookout);
	}
}

void lookout_start(struct lookout *lookout, const struct view *view)
{
	lookout->has_started = true;
	lookout->fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	extend(lookout, view, "");
}

static bool may_be_another_name(const struct view *view, const char *path)
{
	struct stat st;

	return fstatat(view->codebase_fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
	       (S_ISLNK(st.st_mode) || st.st_nlink > 1);
}

static bool concerns_mask(const struct view *view, const char *path, uint32_t kind)
{
	struct verdict verdict = rules_judge(&view->rules, path);
	autofree char *parent = path_parent(path);

	if (kind & IN_ISDIR || verdict.level == LEVEL_VIEW)
		return true;
	if (!(kind & (ARRIVALS | DEPARTURES)))
		return false;
	/* A folder that is hidden itself appears with its first visible file, and goes with its
	 * last. */
	return is_hidden(verdict) || (*parent && is_absent(rules_judge(&view->rules, parent))) ||
	       may_be_another_name(view, path);
}

static void take_event(struct lookout *lookout, const struct view *view,
		       const struct inotify_event *event)
{
	char **folder =
		(size_t)event->wd < lookout->paths.count ? &lookout->paths.at[event->wd] : NULL;
	autofree char *path =
		folder && *folder && event->len ? path_join(*folder, event->name) : NULL;

	if (event->mask & IN_Q_OVERFLOW)
		extend(lookout, view, "");
	if (event->mask & IN_IGNORED && folder)
		str_replace(folder, NULL);
	if (!path)
		return;
	lookout->is_stale = true;
	if (event->mask & (DEPARTURES | IN_MOVED_TO) && lookout->replaced.count < DELETED_MAX)
		strings_add(&lookout->replaced, path);
	lookout->needs_scan = lookout->needs_scan || concerns_mask(view, path, event->mask);
	if (event->mask & IN_ISDIR && event->mask & (ARRIVALS | IN_ATTRIB))
		extend(lookout, view, path);
	else if (!(event->mask & IN_ISDIR) && event->mask & DEPARTURES &&
		 lookout->deleted.count < DELETED_MAX)
		strings_take(&lookout->deleted, take(path));
}

void lookout_read(struct lookout *lookout, const struct view *view)
{
	char events[8192] __attribute__((aligned(__alignof__(struct inotify_event))));
	const struct inotify_event *event;
	int waiting = 0;
	ssize_t size;

	/* Only what is there now, as a busy host may never let the queue run dry. */
	ioctl(lookout->fd, FIONREAD, &waiting);
	for (; waiting > 0 && (size = read(lookout->fd, events, sizeof events)) > 0;
	     waiting -= (int)size)
		for (const char *at = events; at < events + size;
		     at += sizeof *event + event->len) {
			event = (const void *)at;
			take_event(lookout, view, event);
		}
	if (lookout->fd < 0)
		lookout->is_stale = lookout->needs_scan = true;
}

void lookout_close(struct lookout *lookout)
{
	close_fd(&lookout->fd);
	forget_paths(lookout);
	strings_free(&lookout->deleted);
	strings_free(&lookout->replaced);
}
