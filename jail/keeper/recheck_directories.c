/* The recheck's second half: directories that the host has moved or removed while the jail holds
 * them. A held directory goes on showing the host directory that it was looked up in, under a mask
 * that was made for its old path. Such a directory is called stale. */
#include <limits.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/keeper/recheck.h"

static bool is_topmost(const strings *sorted, const char *path)
{
	autofree char *parent = path_parent(path);

	return !path_under_any(sorted, parent);
}

static void add_with_parents(strings *list, const char *path)
{
	for (char *next = xstrdup(path);; next = path_parent(next)) {
		strings_take(list, next);
		if (!strchr(next, '/'))
			return;
	}
}

static bool is_in_lower_layer(const struct recheck *recheck, const char *path)
{
	for (unsigned i = 1; i < recheck->live.layers.count; i++) {
		autoclose int dir = open_beneath(recheck->live.layers.dirs[i].fd, path, O_PATH);

		if (dir >= 0)
			return true;
	}
	return false;
}

/* An inotify watch holds the inode and no name. overlayfs finds that inode again by its topmost
 * lower layer. The mask's directory is made anew after the host's change, but that of a committed
 * layer stays the same, and so does the retired mask beneath a removed directory. */
static bool may_be_watched(const struct recheck *recheck, const char *path)
{
	if (!path_under_any(&recheck->moved, path))
		return false;
	return path_under_any(&recheck->removed, path) || is_in_lower_layer(recheck, path);
}

/* Whether the directory may be held since before a change that the host is known to have made. */
static bool may_be_held(const struct recheck *recheck, const char *path)
{
	if (strings_have_sorted(&recheck->moved, path))
		return strings_have_sorted(&recheck->cached, path);
	return path_under_any(&recheck->moved, path);
}

/* Reads the errno of a failed lookup. With the " (deleted)" that /proc appends, a name can be too
 * long to exist. */
static bool names_no_directory(const char *path)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES ||
	       (errno == ENAMETOOLONG && strlen(path) < PATH_MAX);
}

/* A removed directory keeps its retired mask, whose subdirectories can still be looked up. Their
 * entries are in no current layer, but give nothing away, and no remedy would remove them. */
static bool shows_only_retired_mask(const struct recheck *recheck, int dir, const char *path)
{
	return path_under_any(&recheck->removed, path) &&
	       !directory_shows_host_file(&recheck->live, dir, path);
}

static enum directory_state inspect(const struct recheck *recheck, int dir, const char *path)
{
	enum directory_state state = directory_inspect(&recheck->live, dir, path);

	if (state == DIRECTORY_STALE && shows_only_retired_mask(recheck, dir, path))
		return DIRECTORY_UNPROVEN;
	return state;
}

/* A directory that is in doubt is inspected again at each recheck, until it is proved current or
 * nothing holds it. */
static void inspect_by_name(struct recheck *recheck, const char *path)
{
	autoclose int dir = open_beneath(recheck->live.mount, path, O_PATH | O_DIRECTORY);
	struct refresher *refresher = recheck->refresher;
	enum directory_state state;
	bool is_held;

	if (dir < 0 && names_no_directory(path))
		return;
	if (dir < 0) {
		strings *list = errno == ESTALE ? &refresher->doubtful : &recheck->stale;

		strings_add(list, path);
		return;
	}
	state = inspect(recheck, dir, path);
	is_held = may_be_held(recheck, path);
	if (state == DIRECTORY_UNPROVEN && is_held && recheck->is_remounted &&
	    directory_reread(dir) == 0)
		state = inspect(recheck, dir, path);
	/* A directory can look empty and not be: an evicted subdirectory gives ESTALE until it is
	 * released, and some kernels leave it out of the listing meanwhile. */
	if (state == DIRECTORY_UNPROVEN && is_held &&
	    strings_have_sorted(&recheck->need_proof, path))
		state = DIRECTORY_STALE;
	if (state == DIRECTORY_STALE) {
		strings_add(&recheck->stale, path);
	} else if (state == DIRECTORY_REMOVED) {
		strings_add(&recheck->removed, path);
		strings_add(&refresher->doubtful, path);
	} else if (state == DIRECTORY_UNPROVEN && (is_held || may_be_watched(recheck, path))) {
		strings_add(&refresher->doubtful, path);
		refresher->must_poll = true;
	}
}

static bool is_at_path(const struct recheck *recheck, int dir, const char *path)
{
	autoclose int named = open_beneath(recheck->live.mount, path, O_PATH);
	struct stat held, found;

	return fstat(dir, &held) == 0 && fstat(named, &found) == 0 && held.st_ino == found.st_ino;
}

/* Beneath a removed directory, only its holder's link in /proc still leads to a directory. */
static void inspect_by_link(struct recheck *recheck, const struct hold *hold)
{
	autoclose int dir = openat(recheck->holds.proc, hold->link, O_PATH | O_CLOEXEC);
	autofree char *path = xstrdup(hold->path);

	while (dir >= 0 && *path && !is_at_path(recheck, dir, path)) {
		autoclose int child = dir;

		if (inspect(recheck, child, path) == DIRECTORY_STALE)
			strings_add(&recheck->stale, path);
		dir = openat(child, "..", O_PATH | O_CLOEXEC);
		str_replace(&path, path_parent(path));
	}
}

static void find_stale(struct recheck *recheck)
{
	strings_free(&recheck->stale);
	strings_free(&recheck->removed);
	strings_free(&recheck->directories);
	strings_free(&recheck->refresher->doubtful);
	recheck->refresher->must_poll = false;
	vec_each(path, &recheck->moved)
		if (**path)
			strings_add(&recheck->directories, *path);
	vec_each(hold, &recheck->holds.list)
		add_with_parents(&recheck->directories, hold->path);
	strings_sort_unique(&recheck->directories);
	vec_each(path, &recheck->directories)
		inspect_by_name(recheck, *path);
	vec_each(hold, &recheck->holds.list)
		if (hold->link)
			inspect_by_link(recheck, hold);
	strings_sort_unique(&recheck->stale);
}

/* Remounts, and leaves in `stale` the directories that are still stale. One that has only now gone
 * stale is left for the next refresh, which the host's change or a poll will prompt. */
static int confirm_stale(struct recheck *recheck, struct error *err)
{
	scoped(strings_free) strings before = recheck->stale;
	scoped(strings_free) strings after = { 0 };

	recheck->stale = (strings){ 0 };
	if (recheck_remount(recheck, err) < 0)
		return -1;
	recheck->is_remounted = true;
	recheck_find_cached(recheck);
	recheck_read_holds(recheck);
	find_stale(recheck);
	after = recheck->stale;
	recheck->stale = (strings){ 0 };
	vec_each(path, &after) {
		if (strings_have_sorted(&before, *path)) {
			strings_add(&recheck->stale, *path);
		} else {
			strings_add(&recheck->refresher->doubtful, *path);
			recheck->refresher->must_poll = true;
		}
	}
	return 0;
}

/* Removing such a directory through the overlay would detach the mount. */
static bool has_mount_beneath(const struct mount_plan *plan, const char *path)
{
	autofree char *in_jail = path_join(plan->workspace, path);

	vec_each(entry, &plan->mount_entries)
		if (entry->source && path_under(in_jail, entry->destination))
			return true;
	return false;
}

static int fail_stale(const char *path, struct error *err)
{
	error_set(err, 0,
		  "the jail was stopped: the host has moved the directory %s, "
		  "and the jail would have gone on seeing into it. "
		  "Its files are kept, and the next command starts it again",
		  path);
	return fail_hint(err, FROZEN_HINT);
}

static int evict_directories(struct recheck *recheck, struct error *err)
{
	vec_each(path, &recheck->stale)
		if (has_mount_beneath(recheck->live.mount_plan, *path))
			return fail_stale(*path, err);
	vec_each(path, &recheck->stale) {
		evict_directory(&recheck->live, *path, &recheck->directories);
		if (path_under_any(&recheck->moved, *path))
			strings_add(&recheck->need_proof, *path);
	}
	strings_sort_unique(&recheck->need_proof);
	return confirm_stale(recheck, err);
}

static void kill_holders_of(struct recheck *recheck, const char *path)
{
	autofree char *reason =
		xformat("it was using the directory %s, which the host has moved", path);

	vec_each(hold, &recheck->holds.list)
		if (path_under(path, hold->path))
			recheck_kill_holder(recheck, hold, reason);
}

int recheck_directories(struct recheck *recheck, struct error *err)
{
	uint64_t give_up_ns;

	find_stale(recheck);
	/* A replaced file, or a name that is only cached, makes a sound directory look stale. */
	if (recheck->stale.count) {
		recheck_evict_files(recheck);
		if (confirm_stale(recheck, err) < 0)
			return -1;
	}
	if (recheck->stale.count && evict_directories(recheck, err) < 0)
		return -1;
	give_up_ns = monotonic_ns() + KILL_WAIT_NS;
	while (recheck->stale.count) {
		if (monotonic_ns() >= give_up_ns)
			return fail_stale(recheck->stale.at[0], err);
		vec_each(path, &recheck->stale)
			if (is_topmost(&recheck->stale, *path))
				kill_holders_of(recheck, *path);
		sleep_ms(KILL_POLL_MS);
		if (confirm_stale(recheck, err) < 0)
			return -1;
	}
	return 0;
}

static char *describe_holder(const struct recheck *recheck, const char *path)
{
	vec_each(hold, &recheck->holds.list) {
		autofree char *name = NULL;

		if (!path_under(path, hold->path))
			continue;
		name = hold_name(&recheck->holds, hold);
		if (name)
			return xformat("process %d (%s)", hold->pid, name);
	}
	return xstrdup("a mount, or a process that /proc does not show,");
}

void recheck_explain_recreated(const struct recheck *recheck)
{
	int codebase = recheck->live.mount_plan->codebase_fd;

	strings_free(&recheck->refresher->recreated);
	vec_each(path, &recheck->removed) {
		autoclose int on_host = open_beneath(codebase, *path, O_PATH | O_DIRECTORY);
		autofree char *holder = NULL;
		char *notice;

		if (on_host < 0 || !is_topmost(&recheck->removed, *path))
			continue;
		holder = describe_holder(recheck, *path);
		notice = xformat("the directory %s looks empty in the jail: "
				 "the host has deleted it and made it again, "
				 "and %s still holds the old one. "
				 "Make the holder leave it or end, or stop the jail",
				 *path, holder);
		strings_take(&recheck->refresher->recreated, notice);
	}
}
