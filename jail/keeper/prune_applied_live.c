/* Takes applied files out of the upper layer of a mounted overlay, so that the host's copies show
 * through. A stopped jail has its layers rebuilt instead (jail/review/prune_applied.h), which one
 * with processes cannot.
 *
 * Each step is tried, the overlay is remounted, and the step is reversed unless it then proves to
 * have been safe. What cannot be taken out waits for the next start. */
#include <stdio.h>
#include <string.h>
#include <sys/file.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/statefile.h"
#include "fsview/git/repository.h"
#include "fsview/live/live_overlay.h"
#include "fsview/root/upper.h"
#include "jail/keeper/refresh.h"
#include "jail/review/prune_applied.h"

#define BATCH_MAX 256
#define SCRATCH_DIR LAYER_WORK "/released"
/* A process that races with a step can get ESTALE, so what a task has just changed is left alone.
 */
#define QUIET_NS (2 * NS_PER_SECOND)

/* A file or whiteout that is to move to the scratch directory, under its index in the batch. */
struct pruned_file {
	struct base base; /* a copy, which owns its key */
	const char *path;
	ino_t inode;
	int parent; /* in the upper */
	int lease;  /* of a regular file; else -1 */
	bool has_moved;
};

struct pruner {
	const struct refresher *refresher;
	uint64_t quiet_before_ns;
	bool is_working;
	struct layers layers;
	struct bases bases;
	int bases_dir, scratch, upper;
	struct overlay_reader lower; /* the jail's layers without the upper */
	struct pruned_file batch[BATCH_MAX];
	size_t count;
};

static void pruner_close(struct pruner *pruner)
{
	overlay_reader_close(&pruner->lower);
	bases_free(&pruner->bases);
	layers_close(&pruner->layers);
	close_fd(&pruner->bases_dir);
	close_fd(&pruner->scratch);
	close_fd(&pruner->upper);
}

static bool lower_layers_have(const struct pruner *pruner, const char *path)
{
	struct overlay_entry found;

	if (overlay_reader_look_path(&pruner->lower, path, &found) < 0)
		return true;
	return found.st.st_mode || found.is_removed;
}

/* NULL unless the base is of an applied path that only the upper could be covering. A repository's
 * files belong together, so none is taken out alone. A whiteout at a hidden path may be all that
 * hides the host's file (hide_unmasked.c), and must not be lifted even on trial. */
static const char *applied_path(const struct pruner *pruner, const struct base *base)
{
	const char *path = path_under(VOLUME_WORKSPACE, base->key);

	if (!base->is_applied || !path || git_directory_length(path))
		return NULL;
	if (is_hidden(rules_judge(&pruner->refresher->jail->mount_plan.rules, path)))
		return NULL;
	return lower_layers_have(pruner, path) ? NULL : path;
}

/* In an opaque directory a deletion leaves no whiteout, so the deleted file would come back. */
static bool hides_deletions(const struct pruner *pruner, const char *path)
{
	struct base *end;
	const struct base *base = bases_beneath(&pruner->bases, VOLUME_WORKSPACE, path, &end);

	for (; base != end; base++) {
		autoclose int in_upper =
			open_handle(pruner->upper, path_under(VOLUME_WORKSPACE, base->key));

		if (base->version.mode && in_upper < 0)
			return true;
	}
	return false;
}

/* A directory that the jail made is opaque, so the host's files in it could not show through. One
 * that a process holds stays bound to the upper alone, and so has to stay opaque. */
static void clear_opaque(const struct pruner *pruner, const char *path)
{
	autoclose int dir = open_beneath(pruner->upper, path, O_RDONLY | O_DIRECTORY);
	const struct refresher *refresher = pruner->refresher;
	struct stat st;

	if (dir < 0 || fstat(dir, &st) < 0 || timespec_ns(st.st_mtim) > pruner->quiet_before_ns)
		return;
	if (hides_deletions(pruner, path) || make_transparent(dir) < 0)
		return;
	if (refresher_drop_caches(refresher) == 0 && !is_cached(refresher->root->workspace, path) &&
	    !hides_deletions(pruner, path))
		return;
	make_opaque(dir);
	refresher_drop_caches(refresher);
}

/* The files in a directory that is not opaque lose their bases as they are pruned, so the directory
 * has to be listed again if the jail deletes it. */
static void unlist_transparent_directories(struct pruner *pruner)
{
	scoped(overlay_reader_close) struct overlay_reader root = { 0 };
	const struct layers *layers = &pruner->layers;

	if (overlay_reader_open(layers->dirs, layers->count, VOLUME_WORKSPACE, &root) < 0)
		return;
	vec_each(base, &pruner->bases.list) {
		const char *path = path_under(VOLUME_WORKSPACE, base->key);
		scoped(overlay_reader_close) struct overlay_reader dir = { 0 };

		if (path && base->is_listed && S_ISDIR(base->version.mode) &&
		    enter_path(&root, path, &dir) == 0 && !dir.is_opaque)
			base->is_listed = false;
	}
	bases_write(&pruner->bases, pruner->bases_dir);
}

/* Returns a write lease on the file, if it still has the contents that were applied. F_SETLEASE
 * fails if any process has the file open or mapped, and blocks any that opens it meanwhile. */
static int lease_unchanged(const struct pruner *pruner, const struct base *base, int handle)
{
	autoclose int saved = bases_open_saved(&pruner->bases, &base->version);
	autoclose int applied = reopen_regular(saved), file = reopen_regular(handle);

	if (applied < 0 || file < 0 || fcntl(file, F_SETLEASE, F_WRLCK) < 0)
		return -1;
	return files_same_contents(applied, file) == 1 ? take_fd(&file) : -1;
}

static bool has_base_contents(const struct pruner *pruner, const struct base *base, int dir,
			      const char *path)
{
	autoclose int saved = bases_open_saved(&pruner->bases, &base->version);
	autoclose int handle = open_handle(dir, path);
	const bool is_git_index = false;

	return handles_same_contents(saved, handle, is_git_index) == 1;
}

static bool is_as_applied(const struct base *base, const struct stat *st)
{
	if (!base->version.mode)
		return S_ISCHR(st->st_mode) && !st->st_rdev;
	return st->st_mode == base->version.mode;
}

static void add_to_batch(struct pruner *pruner, const struct base *base, const char *path)
{
	int codebase = pruner->refresher->jail->mount_plan.codebase_fd;
	autofree char *parent_path = path_parent(path);
	autoclose int parent = open_beneath(pruner->upper, parent_path, O_PATH | O_DIRECTORY);
	autoclose int handle = open_handle(parent, path_name(path)), lease = -1;
	struct pruned_file *file = &pruner->batch[pruner->count];
	struct stat st;

	if (handle < 0 || fstat(handle, &st) < 0 || !is_as_applied(base, &st))
		return;
	if (base->version.mode && timespec_ns(st.st_ctim) > pruner->quiet_before_ns)
		return;
	/* A task that has the jail's side of a merged file in mind could overwrite the host's. */
	if (base->version.mode && pruner->is_working &&
	    !has_base_contents(pruner, base, codebase, path))
		return;
	if (S_ISLNK(st.st_mode) && !has_base_contents(pruner, base, pruner->upper, path))
		return;
	if (S_ISREG(st.st_mode)) {
		lease = lease_unchanged(pruner, base, handle);
		if (lease < 0)
			return;
	}
	*file = (struct pruned_file){ .base = *base, .inode = st.st_ino };
	file->base.key = xstrdup(base->key);
	file->path = path_under(VOLUME_WORKSPACE, file->base.key);
	file->parent = take_fd(&parent);
	file->lease = take_fd(&lease);
	pruner->count++;
}

/* After the remount. A name that is still cached is held, and would go on leading to the file that
 * has moved. The lease is broken if a process has tried to open it meanwhile. And in a directory
 * that is still opaque, the host's copy does not show through. */
static bool was_safe_to_move(const struct pruner *pruner, const struct pruned_file *file,
			     size_t index)
{
	int workspace = pruner->refresher->root->workspace;
	autoclose int seen = -1;
	struct stat moved;

	if (fstatat(pruner->scratch, DECIMAL(index), &moved, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (moved.st_ino != file->inode || !is_as_applied(&file->base, &moved))
		return false;
	if (is_cached(workspace, file->path))
		return false;
	seen = open_handle(workspace, file->path);
	if ((seen >= 0) != (file->base.version.mode != 0))
		return false;
	return file->lease < 0 || fcntl(file->lease, F_GETLEASE) == F_WRLCK;
}

/* The bases go first. An applied base whose file has left the upper would read as a deletion. */
static int move_batch(struct pruner *pruner)
{
	for (size_t i = 0; i < pruner->count; i++)
		bases_find(&pruner->bases, VOLUME_WORKSPACE, pruner->batch[i].path)->is_dropped =
			true;
	if (bases_write(&pruner->bases, pruner->bases_dir) < 0)
		return -1;
	for (size_t i = 0; i < pruner->count; i++) {
		struct pruned_file *file = &pruner->batch[i];

		file->has_moved = renameat(file->parent, path_name(file->path), pruner->scratch,
					   DECIMAL(i)) == 0;
	}
	return refresher_drop_caches(pruner->refresher);
}

static void prune_batch(struct pruner *pruner)
{
	bool is_remounted = move_batch(pruner) == 0;
	bool any_stays = false;

	for (size_t i = 0; i < pruner->count; i++) {
		struct pruned_file *file = &pruner->batch[i];
		bool stays = !file->has_moved;

		if (file->has_moved && !(is_remounted && was_safe_to_move(pruner, file, i)))
			stays = renameat2(pruner->scratch, DECIMAL(i), file->parent,
					  path_name(file->path), RENAME_NOREPLACE) == 0;
		if (stays)
			bases_put(&pruner->bases, VOLUME_WORKSPACE, file->path, &file->base);
		any_stays |= stays;
		unlinkat(pruner->scratch, DECIMAL(i), 0);
		close_fd(&file->lease);
		close_fd(&file->parent);
		free(file->base.key);
	}
	pruner->count = 0;
	if (!any_stays)
		return;
	bases_write(&pruner->bases, pruner->bases_dir);
	refresher_drop_caches(pruner->refresher);
}

static void prune_all(struct pruner *pruner)
{
	scoped(strings_free) strings files = { 0 };

	vec_each(base, &pruner->bases.list) {
		const char *path = applied_path(pruner, base);

		if (path && S_ISDIR(base->version.mode))
			clear_opaque(pruner, path);
		else if (path)
			strings_add(&files, path);
	}
	unlist_transparent_directories(pruner);
	vec_each(path, &files) {
		add_to_batch(pruner, bases_find(&pruner->bases, VOLUME_WORKSPACE, *path), *path);
		if (pruner->count == BATCH_MAX)
			prune_batch(pruner);
	}
	if (pruner->count)
		prune_batch(pruner);
	bases_remove_unused(&pruner->bases, pruner->bases_dir);
}

void refresher_prune_applied(const struct refresher *refresher, bool is_working)
{
	const struct jail *jail = refresher->jail;
	scoped(pruner_close) struct pruner pruner = {
		.refresher = refresher,
		.is_working = is_working,
		.quiet_before_ns = is_working ? realtime_ns() - QUIET_NS : UINT64_MAX,
		.bases_dir = -1,
		.scratch = -1,
		.upper = -1,
	};
	const struct layers *layers = &pruner.layers;

	/* A frozen jail works on its own copy, which an apply does not change. */
	if (record_is_frozen(&jail->record))
		return;
	pruner.bases_dir = jail_lock_bases(jail, LOCK_NB, &pruner.layers, &pruner.bases);
	if (pruner.bases_dir < 0)
		return;
	pruner.upper = open_dir(layers->dirs[0], VOLUME_WORKSPACE);
	pruner.scratch = open_or_make_dir(jail->dir, SCRATCH_DIR, S_IRWXU);
	if (pruner.upper < 0 || pruner.scratch < 0)
		return;
	if (overlay_reader_open(layers->dirs + 1, layers->count - 1, VOLUME_WORKSPACE,
				&pruner.lower) == 0)
		prune_all(&pruner);
	remove_tree(jail->dir, SCRATCH_DIR);
}
