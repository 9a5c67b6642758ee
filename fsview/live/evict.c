/* Evicts a held name from the overlay's dentry cache, so that it is looked up afresh.
 *
 * The only way to make overlayfs drop a name that a process holds is to delete it through the
 * overlay. That leaves a whiteout in the upper, which is then removed directly. The process keeps
 * the old file, or is left in a deleted directory. */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "fsview/live/eviction_journal.h"
#include "fsview/live/live_overlay.h"

static int stat_beneath(int root, const char *path, struct stat *st)
{
	autoclose int handle = open_beneath(root, path, O_PATH | O_NOFOLLOW);

	if (handle < 0)
		return -1;
	return fstat(handle, st);
}

static int upper_of(const struct live_overlay *live)
{
	return live->layers.dirs[0].fd;
}

bool is_changed_by_jail(const struct live_overlay *live, const char *path)
{
	struct overlay_entry found;

	if (overlay_reader_look_path(&live->layers, path, &found) < 0)
		return true;
	return found.is_removed || (found.st.st_mode && !S_ISDIR(found.st.st_mode));
}

/* overlayfs marks a directory as opaque when it is made through the overlay. */
static bool is_made_by_jail(const struct live_overlay *live, const char *path)
{
	scoped(overlay_reader_close) struct overlay_reader reader = { 0 };

	if (enter_path(&live->layers, path, &reader) < 0)
		return true;
	return reader.is_opaque;
}

/* Whether the upper has more there than the directories that copy-up made. True if unknown. */
static bool has_writes(const struct live_overlay *live, const char *path, unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int dir = open_beneath(upper_of(live), path, O_PATH | O_DIRECTORY);

	if (dir < 0)
		return errno != ENOENT;
	if (depth > TREE_DEPTH_MAX)
		return true;
	if (is_changed_by_jail(live, path) || is_made_by_jail(live, path))
		return true;
	if (list_names(dir, &names) < 0)
		return true;
	vec_each(name, &names) {
		autofree char *child = path_join(path, *name);

		if (has_writes(live, child, depth + 1))
			return true;
	}
	return false;
}

/* Deletes through the overlay. A file that a process has just written is in the upper; it is left
 * alone, and so its directory stays too. */
static void delete_tree(const struct live_overlay *live, const char *path, unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autofree char *parent_path = path_parent(path);
	autoclose int parent = open_beneath(live->mount, parent_path, O_PATH);
	autoclose int dir = open_beneath(parent, path_name(path), O_PATH | O_DIRECTORY);

	if (dir < 0) {
		struct stat st;
		bool is_in_upper = stat_beneath(upper_of(live), path, &st) == 0;

		if (!is_in_upper)
			unlinkat(parent, path_name(path), 0);
		return;
	}
	if (depth > TREE_DEPTH_MAX)
		return;
	list_names(dir, &names);
	vec_each(name, &names) {
		autofree char *child = path_join(path, *name);

		delete_tree(live, child, depth + 1);
	}
	unlinkat(parent, path_name(path), AT_REMOVEDIR);
}

bool is_outdated_file(const struct live_overlay *live, const char *path, struct stat *seen)
{
	struct stat on_host;

	if (stat_beneath(live->mount, path, seen) < 0 || S_ISDIR(seen->st_mode))
		return false;
	/* A placeholder for a `view` file has mode 000, and is never the host's. */
	if (!(seen->st_mode & ALLPERMS))
		return false;
	if (is_changed_by_jail(live, path))
		return false;
	if (stat_beneath(live->mount_plan->codebase_fd, path, &on_host) < 0)
		return true;
	return !is_same_inode(seen->st_ino, on_host.st_ino);
}

bool evict_file(const struct live_overlay *live, const char *path, ino_t inode)
{
	struct stat seen;

	if (!is_outdated_file(live, path, &seen) || !is_same_inode(seen.st_ino, inode))
		return false;
	if (eviction_begin(live->jail_dir, path) < 0)
		return false;
	delete_tree(live, path, 0);
	return eviction_finish(live->jail_dir) == 0;
}

/* Children go first: one whose parent is removed can no longer be reached, except by its holder. */
void evict_directory(const struct live_overlay *live, const char *path, const strings *known)
{
	if (has_writes(live, path, 0))
		return;
	if (eviction_begin(live->jail_dir, path) < 0)
		return;
	for (size_t i = known->count; i--;)
		if (path_under(path, known->at[i]) && !streq(path, known->at[i]))
			delete_tree(live, known->at[i], 0);
	delete_tree(live, path, 0);
	eviction_finish(live->jail_dir);
}
