#include "jail/keeper/recheck.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "jail/review/prune_applied.h"

static void recheck_close(struct recheck *recheck)
{
	overlay_reader_close(&recheck->live.layers);
	holds_free(&recheck->holds);
	strings_free(&recheck->replaced);
	strings_free(&recheck->replaced_in_moved);
	strings_free(&recheck->moved);
	strings_free(&recheck->need_proof);
	strings_free(&recheck->cached);
	strings_free(&recheck->directories);
	strings_free(&recheck->stale);
	strings_free(&recheck->removed);
	vec_free(&recheck->killed);
}

/* A name that has outlived the remount and leads to a file which the host no longer has there is
 * held, even if /proc shows no holder: the process may not be dumpable, or the file descriptor may
 * be in flight on a socket. */
static void add_unseen_hold(struct recheck *recheck, const char *path)
{
	struct stat seen;

	if (is_outdated_file(&recheck->live, path, &seen))
		vec_push(&recheck->holds.list,
			 (struct hold){ .path = xstrdup(path), .inode = seen.st_ino });
}

void recheck_read_holds(struct recheck *recheck)
{
	holds_read(recheck->live.mount_plan, recheck->refresher->root, &recheck->holds);
	vec_each(path, &recheck->replaced)
		add_unseen_hold(recheck, *path);
}

/* A removed directory is left as it is, so its files have to be evicted one by one. */
static void add_unseen_holds_in_removed(struct recheck *recheck)
{
	vec_each(path, &recheck->replaced_in_moved)
		if (path_under_any(&recheck->removed, *path))
			add_unseen_hold(recheck, *path);
}

int recheck_remount(const struct recheck *recheck, struct error *err)
{
	if (refresher_drop_caches(recheck->refresher) < 0)
		return fail_errno(err, "refresh the workspace");
	return 0;
}

static void look_up(const struct recheck *recheck, const char *path)
{
	int fd = open_beneath(recheck->live.mount, path, O_PATH);

	close_fd(&fd);
}

/* A dentry keeps its parent cached, so one answer serves for a whole tree that is not. */
static bool has_uncached_parent(const struct recheck *recheck, const char *path)
{
	autofree char *parent = path_parent(path);

	return *parent && strings_have_sorted(&recheck->moved, parent) &&
	       !strings_have_sorted(&recheck->cached, parent);
}

void recheck_find_cached(struct recheck *recheck)
{
	strings_free(&recheck->cached);
	vec_each(path, &recheck->moved) {
		if (has_uncached_parent(recheck, *path))
			continue;
		if (!recheck->is_remounted || is_cached(recheck->live.mount, *path))
			strings_add(&recheck->cached, *path);
	}
}

/* Looking a moved directory up by its new name makes the kernel move its cached dentry there, if
 * it has the same layers (d_splice_alias). Its processes then follow the move, as on the host. */
static void look_up_moved(const struct recheck *recheck)
{
	vec_each(path, &recheck->moved)
		look_up(recheck, *path);
}

void recheck_kill_holder(struct recheck *recheck, const struct hold *hold, const char *reason)
{
	autofree char *name = hold_kill(&recheck->holds, hold);
	char *notice;

	if (!name)
		return;
	vec_each(pid, &recheck->killed)
		if (*pid == hold->pid)
			return;
	vec_push(&recheck->killed, hold->pid);
	notice = xformat("killed process %d (%s) in the jail: %s. The jail's files are kept. %s",
			 hold->pid, name, reason, FROZEN_HINT);
	strings_take(&recheck->refresher->notices, notice);
}

/* A copied-up file keeps the host's inode number, but has none of the host's later bytes. So a file
 * that is in the jail's own layers is not the hidden one. */
static bool is_in_own_layers(const struct recheck *recheck, const char *path)
{
	struct overlay_entry own;

	return overlay_reader_look_path(&recheck->live.layers, path, &own) >= 0 && own.st.st_mode;
}

static bool is_hidden_file(const struct recheck *recheck, const struct hold *hold)
{
	if (hold->link)
		return false;
	vec_each(file, &recheck->live.mount_plan->scan.hidden_files)
		if (is_same_inode(hold->inode, file->inode))
			return !is_in_own_layers(recheck, hold->path);
	return false;
}

/* Through /proc/PID/fd, any later command could read what such a process has open. */
static int kill_holders_of_hidden_files(struct recheck *recheck, struct error *err)
{
	uint64_t give_up_ns = monotonic_ns() + KILL_WAIT_NS;

	for (;;) {
		const char *held = NULL;

		vec_each(hold, &recheck->holds.list) {
			autofree char *reason = NULL;

			if (!is_hidden_file(recheck, hold))
				continue;
			held = hold->path;
			reason = xformat("it had %s open, which the rules now hide", held);
			recheck_kill_holder(recheck, hold, reason);
		}
		if (!held)
			return 0;
		if (monotonic_ns() >= give_up_ns) {
			error_set(err, 0,
				  "the jail was stopped: it had %s open, which the rules now hide. "
				  "Its files are kept",
				  held);
			return fail_hint(err, FROZEN_HINT);
		}
		sleep_ms(KILL_POLL_MS);
		if (recheck_remount(recheck, err) < 0)
			return -1;
		recheck_read_holds(recheck);
	}
}

bool recheck_evict_files(const struct recheck *recheck)
{
	bool any = false;

	vec_each(hold, &recheck->holds.list)
		if (!hold->link && evict_file(&recheck->live, hold->path, hold->inode))
			any = true;
	return any;
}

bool path_under_any(const strings *sorted, const char *path)
{
	autofree char *parent = NULL;

	if (strings_have_sorted(sorted, path))
		return true;
	if (!*path)
		return false;
	parent = path_parent(path);
	return path_under_any(sorted, parent);
}

static int hide_unmasked_files(struct recheck *recheck, struct error *err)
{
	struct refresher *refresher = recheck->refresher;
	size_t doubts = refresher->doubtful.count;
	int result = hide_unmasked(&recheck->live, &refresher->hidden, &refresher->doubtful, err);

	if (refresher->doubtful.count > doubts)
		refresher->must_poll = true;
	if (refresher->hidden.count && jail_mark_needs_prune(refresher->jail) < 0)
		return fail_errno(err, "record what the host has added");
	return result;
}

/* Beneath a moved directory, an outdated file shows that the directory is held, and not the file.
 * recheck_directories sees to those. */
static void take_replaced(struct recheck *recheck, struct watch *watch)
{
	scoped(strings_free) strings moved = { 0 };

	vec_each(path, &watch->moved)
		if (**path)
			strings_add(&moved, *path);
	strings_sort_unique(&moved);
	vec_each(path, &watch->replaced) {
		if (path_under_any(&moved, *path))
			strings_add(&recheck->replaced_in_moved, *path);
		else
			strings_add(&recheck->replaced, *path);
	}
	strings_sort_unique(&recheck->replaced);
	strings_free(&watch->replaced);
}

/* Only a directory that was renamed away needs proof. One that the host has deleted, or put in a
 * held one's place, takes no holder anywhere. After lost events `moved` has every directory, though
 * none is known to have moved. */
static void take_moved(struct recheck *recheck, struct refresher *refresher)
{
	strings *departed = &refresher->watch.departed;

	recheck->moved = refresher->watch.moved;
	refresher->watch.moved = (strings){ 0 };
	strings_sort_unique(&recheck->moved);
	strings_sort_unique(departed);
	vec_each(path, &recheck->moved)
		if (path_under_any(departed, *path))
			strings_add(&recheck->need_proof, *path);
	strings_free(departed);
	vec_each(path, &refresher->doubtful)
		strings_add(&recheck->moved, *path);
	strings_sort_unique(&recheck->moved);
}

static int recheck_open(struct recheck *recheck, struct error *err)
{
	scoped(layers_close) struct layers layers = { 0 };
	struct refresher *refresher = recheck->refresher;
	struct overlay_reader *reader = &recheck->live.layers;

	recheck->live = (struct live_overlay){
		.mount_plan = &refresher->jail->mount_plan,
		.jail_dir = refresher->jail->dir,
		.mount = refresher->root->workspace,
		.mask = refresher->root->mask,
	};
	if (recheck->is_remounted)
		take_replaced(recheck, &refresher->watch);
	take_moved(recheck, refresher);
	if (jail_open_layers(refresher->jail, &layers, err) < 0)
		return -1;
	if (overlay_reader_open(layers.dirs, layers.count, VOLUME_WORKSPACE, reader) < 0)
		return fail_errno(err, "open the jail's layers");
	return 0;
}

int refresher_recheck(struct refresher *refresher, bool is_remounted, struct error *err)
{
	scoped(recheck_close) struct recheck recheck = {
		.refresher = refresher,
		.holds.proc = -1,
		.is_remounted = is_remounted,
	};

	if (recheck_open(&recheck, err) < 0)
		return -1;
	recheck_find_cached(&recheck);
	look_up_moved(&recheck);
	recheck_read_holds(&recheck);
	if (kill_holders_of_hidden_files(&recheck, err) < 0)
		return -1;
	if (recheck_directories(&recheck, err) < 0)
		return -1;
	recheck_explain_recreated(&recheck);
	add_unseen_holds_in_removed(&recheck);
	if (recheck.is_remounted && recheck_evict_files(&recheck) &&
	    recheck_remount(&recheck, err) < 0)
		return -1;
	return hide_unmasked_files(&recheck, err);
}
