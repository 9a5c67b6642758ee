#include "jail/keeper/refresh.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "cgroups/fallback/proc_usage.h"
#include "fsview/live/live_overlay.h"
#include "fsview/mask/npmrc.h"
#include "fsview/root/placeholder_layer.h"
#include "jail/store/derived_rules.h"

/* The inotify watches are set up only after this long, so a short command never pays for them. */
#define WATCH_AFTER_NS (20 * NS_PER_MS)
/* They are set up in slices, so that a large codebase does not hold up a command's exit. */
#define WATCH_SLICE_NS NS_PER_MS
/* Where inotify cannot report changes, the keeper polls: at this interval, or if a refresh is slow,
 * after a rest this many times as long. */
#define POLL_INTERVAL_NS (500 * NS_PER_MS)
#define POLL_REST_FACTOR 10

/* Whatever changes a stored codebase then updates the mtime of its parent directory. */
static uint64_t stamp_of(const struct mount_plan *plan)
{
	struct stat st = { 0 };

	fstatat(plan->codebase_fd, "..", &st, 0);
	return timespec_ns(st.st_mtim);
}

void refresher_init(struct refresher *refresher, struct jail *jail, const struct root *root)
{
	bool is_stored = jail->mount_plan.spec->stored;

	*refresher = (struct refresher){
		.jail = jail,
		.root = root,
		.init_pidfd = -1,
		.watch.fd = -1,
		.due_ns = UINT64_MAX,
	};
	nesting_open(&jail->mount_plan, &refresher->nesting);
	if (is_stored)
		refresher->stamp = stamp_of(&jail->mount_plan);
}

void refresher_begin(struct refresher *refresher)
{
	if (!refresher->jail->mount_plan.spec->stored)
		refresher->due_ns = monotonic_ns() + WATCH_AFTER_NS;
}

static int reconfigure(int overlay, bool read_only)
{
	autoclose int context = fspick(overlay, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

	if (context < 0)
		return -1;
	if (read_only && fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0)
		return -1;
	return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* An overlay without an upper layer can be remounted only read-only. */
static int remount_from_inside(int init_pidfd, int overlay)
{
	if (setns(init_pidfd, CLONE_NEWUSER | CLONE_NEWNS) < 0)
		return -1;
	if (reconfigure(overlay, false) == 0)
		return 0;
	if (errno != EROFS)
		return -1;
	return reconfigure(overlay, true);
}

/* A remount that changes nothing still drops each cached dentry that is not in use. It has to come
 * from inside the jail's namespaces, and so from a child. */
int refresher_remount(const struct refresher *refresher, int overlay)
{
	pid_t child = fork();

	if (child < 0)
		return -1;
	if (child == 0)
		_exit(remount_from_inside(refresher->init_pidfd, overlay) < 0 ? errno : 0);
	return wait_for_errno(child);
}

int refresher_drop_caches(const struct refresher *refresher)
{
	const struct root *root = refresher->root;

	if (refresher_remount(refresher, root->workspace) < 0)
		return -1;
	/* Second, as the workspace's dentries keep those of its layers in use. */
	if (root->placeholders >= 0)
		return refresher_remount(refresher, root->placeholders);
	return 0;
}

int refresher_open_overlay(const struct refresher *refresher, const char *volume)
{
	if (streq(volume, VOLUME_WORKSPACE))
		return fcntl(refresher->root->workspace, F_DUPFD_CLOEXEC, 0);
	vec_each(entry, &refresher->jail->mount_plan.mount_entries)
		if (entry->volume && streq(entry->volume, volume))
			return open_in_root(refresher->root->root, entry->destination, O_PATH);
	return fail_with(ENOENT);
}

/* The git directory of a linked worktree has an overlay of its own. It is not watched, and has few
 * names in use, so it is simply remounted before every command. */
static void refresh_git_directory(const struct refresher *refresher)
{
	autoclose int overlay = refresher_open_overlay(refresher, VOLUME_GIT);

	if (overlay >= 0)
		refresher_remount(refresher, overlay);
}

/* Returns whether the mask changed, or -1. */
static int rescan(struct refresher *refresher, struct error *err)
{
	struct mount_plan *plan = &refresher->jail->mount_plan;
	strings *moved = &refresher->watch.moved;
	size_t matchers = plan->rules.matchers.count;
	char *lower = current_path(plan->codebase_fd);
	int changed;

	/* The scan follows symbolic links by path, and the host may have moved the codebase. */
	if (lower)
		str_replace(&plan->lower, lower);
	if (mount_plan_scan(plan, err) < 0)
		return -1;
	strings_free(&refresher->inspected_files);
	vec_each(path, &plan->scan.inspected_files)
		strings_add(&refresher->inspected_files, *path);
	strings_sort_unique(moved);
	changed =
		mask_update(&plan->scan.mask, refresher->root->mask, plan->codebase_fd, moved, err);
	if (changed > 0 && placeholder_layer_update(plan, refresher->root, moved, err) < 0)
		return -1;
	if (plan->rules.matchers.count == matchers || changed < 0)
		return changed;
	refresher->has_new_derived_rules = true;
	if (derived_rules_write(refresher->jail->dir, &plan->rules, err) < 0)
		return -1;
	return changed;
}

/* Whether anything could keep a dentry of the workspace through a remount: a mount or a process. */
static bool may_hold_names(const struct refresher *refresher)
{
	vec_each(entry, &refresher->jail->mount_plan.mount_entries)
		if (mount_is_in_workspace(&refresher->jail->mount_plan, entry))
			return true;
	return jail_has_processes(refresher->root->root);
}

/* Whether the overlay still shows a file that the host has just replaced or deleted. A running
 * command would go on reading that, and might write it back over the new one. */
static bool shows_replaced_file(struct refresher *refresher)
{
	const strings *replaced = &refresher->watch.replaced;

	while (refresher->replaced_seen < replaced->count)
		if (is_cached(refresher->root->workspace, replaced->at[refresher->replaced_seen++]))
			return true;
	return false;
}

/* Whether the overlay has a negative dentry for a name that the host has just created, or a removed
 * directory that was held at the last remount. A running command would go on finding nothing. */
static bool hides_created_file(const struct refresher *refresher)
{
	const strings *created = &refresher->watch.created;

	if (created->count >= WATCH_CREATED_MAX)
		return true;
	vec_each(path, created) {
		if (strings_have(&refresher->doubtful, *path))
			return true;
		if (!is_cached(refresher->root->workspace, *path) && errno == ENOENT)
			return true;
	}
	return false;
}

static int update_overlay(struct refresher *refresher, bool for_command, struct error *err)
{
	struct watch *watch = &refresher->watch;
	bool has_doubts = watch->moved.count || refresher->doubtful.count;
	/* A file that has moved onto a name which is masked already does not change the mask, but
	 * the overlay may have it cached by its old name. */
	bool has_old_names = watch->replaced.count &&
			     (for_command || watch->needs_scan || shows_replaced_file(refresher));
	bool must_recheck = watch->needs_scan || has_doubts || has_old_names;
	bool must_remount = watch->moved.count || has_old_names || hides_created_file(refresher);
	bool is_held;

	strings_free(&watch->created);
	if (has_old_names)
		refresher->replaced_seen = 0;
	if (for_command && (watch->is_stale || must_recheck))
		must_remount = true;
	if (watch->needs_scan) {
		int mask_changed = rescan(refresher, err);

		if (mask_changed < 0)
			return -1;
		if (mask_changed)
			must_remount = true;
	}
	is_held = must_recheck && may_hold_names(refresher);
	if (must_remount && refresher_drop_caches(refresher) < 0)
		return fail_errno(err, "refresh the workspace");
	watch->needs_scan = false;
	if (must_remount)
		watch->is_stale = false;
	if (is_held)
		return refresher_recheck(refresher, must_remount, err);
	/* Nothing held a name, so the remount has settled every doubt. */
	if (must_recheck && must_remount) {
		strings_free(&watch->moved);
		strings_free(&watch->departed);
		strings_free(&watch->replaced);
		strings_free(&refresher->doubtful);
		strings_free(&refresher->recreated);
		refresher->must_poll = false;
		mask_free_retired(refresher->root->mask);
		placeholder_layer_free_retired(refresher->root);
	}
	return 0;
}

/* A write through a hard link elsewhere, or through a mapping, raises no event in the codebase. */
static bool has_new_credential(const struct refresher *refresher)
{
	vec_each(path, &refresher->inspected_files)
		if (npmrc_file_may_hold_credential(refresher->jail->mount_plan.codebase_fd, *path))
			return true;
	return false;
}

static void look_for_changes(struct refresher *refresher, uint64_t until_ns)
{
	const struct mount_plan *plan = &refresher->jail->mount_plan;
	struct watch *watch = &refresher->watch;
	uint64_t stamp;

	if (plan->spec->stored) {
		stamp = stamp_of(plan);
		watch->is_stale |= stamp != refresher->stamp;
		watch->needs_scan |= stamp != refresher->stamp;
		refresher->stamp = stamp;
	} else {
		watch_start(watch, plan, until_ns);
		watch_read(watch, plan);
	}
}

/* A notice goes only to the tasks that are running, but the command that is about to start needs
 * these most. So they wait for the next refresh, which is made due at once. */
static void defer_new_notices(struct refresher *refresher)
{
	vec_each(notice, &refresher->recreated)
		if (!strings_have(&refresher->announced, *notice))
			strings_add(&refresher->deferred, *notice);
	strings_free(&refresher->announced);
	refresher->announced = refresher->recreated;
	refresher->recreated = (strings){ 0 };
	if (refresher->deferred.count)
		refresher->due_ns = monotonic_ns();
}

static void release_deferred_notices(struct refresher *refresher)
{
	vec_each(notice, &refresher->deferred)
		strings_add(&refresher->notices, *notice);
	strings_free(&refresher->deferred);
}

int refresh(struct refresher *refresher, bool for_command, struct error *err)
{
	struct watch *watch = &refresher->watch;
	uint64_t started = monotonic_ns();
	uint64_t took;
	bool scans;

	if (!for_command)
		release_deferred_notices(refresher);
	look_for_changes(refresher, for_command ? UINT64_MAX : started + WATCH_SLICE_NS);
	if (watch->unwatched.count) {
		refresher->due_ns = started;
		return 0;
	}
	if (for_command && has_new_credential(refresher))
		watch->needs_scan = true;
	scans = watch->needs_scan;
	if (scans && !for_command && started < refresher->rest_until_ns) {
		refresher->due_ns = refresher->rest_until_ns;
		return 0;
	}
	if (for_command)
		refresh_git_directory(refresher);
	if ((scans || for_command) && nesting_check(&refresher->nesting, err) < 0)
		return -1;
	if ((scans || for_command) &&
	    root_check_workspace(&refresher->jail->mount_plan, refresher->root, err) < 0)
		return -1;
	if (update_overlay(refresher, for_command, err) < 0)
		return -1;
	took = monotonic_ns() - started;
	if (scans) {
		scan_free(&refresher->jail->mount_plan.scan);
		malloc_trim(0);
		refresher->rest_until_ns = started + 2 * took;
	}
	refresher->due_ns = UINT64_MAX;
	if (refresher->must_poll || (watch->has_started && watch->fd < 0))
		refresher->due_ns = started + MAX(POLL_INTERVAL_NS, POLL_REST_FACTOR * took);
	if (for_command)
		defer_new_notices(refresher);
	return 0;
}
