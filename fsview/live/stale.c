/* Tells whether a directory of the overlay still leads into the host's directory at its path. No
 * syscall reports a directory's lower layers, so this goes by what can be seen through it. */
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "fsview/live/live_overlay.h"

#define REREAD_NAME ".stockade-reread"
#define CACHED_LOOKUP_ATTEMPTS 64

/* One path, in the overlay and in each of its layers. A layer that lacks it has -1. */
struct layer_dirs {
	int overlay, mask, host;
	struct overlay_reader own;
};

static void layer_dirs_close(struct layer_dirs *dirs)
{
	close_fd(&dirs->overlay);
	close_fd(&dirs->mask);
	close_fd(&dirs->host);
	overlay_reader_close(&dirs->own);
}

int enter_path(const struct overlay_reader *parent, const char *path, struct overlay_reader *out)
{
	scoped(overlay_reader_close) struct overlay_reader child = { 0 };
	const char *slash = strchr(path, '/');
	autofree char *name = NULL;

	if (!slash)
		return overlay_reader_enter(parent, path, out);
	name = xstrndup(path, (size_t)(slash - path));
	if (overlay_reader_enter(parent, name, &child) < 0)
		return -1;
	return enter_path(&child, slash + 1, out);
}

/* RESOLVE_CACHED gives EAGAIN for a name that is not cached, but also when any process on the
 * machine mounts or unmounts during the lookup. A jail that starts or stops elsewhere can spoil a
 * dozen attempts in a row. */
bool is_cached(int dir, const char *path)
{
	struct open_how how = {
		.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
		.resolve = RESOLVE_CACHED | RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};

	for (int attempt = 0; attempt < CACHED_LOOKUP_ATTEMPTS; attempt++) {
		autoclose int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);

		/* A path that is too long to check has to be taken for cached. */
		if (fd >= 0 || errno == ENAMETOOLONG)
			return true;
		if (errno != EAGAIN)
			return false;
	}
	return false;
}

/* All open files of a merged directory share one cached listing, which only a change made through
 * the overlay invalidates. */
int directory_reread(int dir)
{
	if (mknodat(dir, REREAD_NAME, S_IFREG, 0) < 0)
		return -1;
	return unlinkat(dir, REREAD_NAME, 0);
}

/* A directory has the inode number of its top lower layer, or of its upper if it has no other. It
 * has no host directory if the jail's is opaque, or if it has more than one link: overlayfs reports
 * 1 for a directory that merges layers. */
static bool has_current_inode(const struct layer_dirs *dirs)
{
	struct stat seen, layer;

	if (fstat(dirs->overlay, &seen) < 0)
		return false;
	if (fstat(dirs->host, &layer) == 0 && seen.st_ino == layer.st_ino)
		return true;
	for (unsigned i = 0; i < dirs->own.count; i++)
		if (fstat(dirs->own.dirs[i].fd, &layer) == 0 && seen.st_ino == layer.st_ino)
			return dirs->own.is_opaque || seen.st_nlink > 1;
	return false;
}

/* Whether an uncached lookup of `name` through the overlay finds the host's inode. If that inode
 * has no other name, the lookup must have gone through the host's directory. */
static bool lookup_reaches_host(const struct layer_dirs *dirs, const char *name)
{
	struct stat seen, on_host;

	if (is_cached(dirs->overlay, name))
		return false;
	if (fstatat(dirs->overlay, name, &seen, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (fstatat(dirs->host, name, &on_host, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	if (!is_same_inode(seen.st_ino, on_host.st_ino) || seen.st_mode != on_host.st_mode)
		return false;
	return S_ISDIR(on_host.st_mode) || on_host.st_nlink == 1;
}

static bool reaches_host_entry(const struct layer_dirs *dirs)
{
	scoped(strings_free) strings names = { 0 };

	list_names(dirs->host, &names);
	vec_each(name, &names)
		if (lookup_reaches_host(dirs, *name))
			return true;
	return false;
}

static bool has_directory(int dir, const char *name)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(st.st_mode);
}

static bool has_inode(int dir, const char *name, ino_t inode)
{
	struct stat st;

	return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 && is_same_inode(inode, st.st_ino);
}

static bool is_in_own_layers(const struct overlay_reader *own, const char *name)
{
	struct overlay_entry found;

	return overlay_reader_look(own, name, &found) == 0 && found.st.st_mode;
}

static bool is_in_a_layer(const struct layer_dirs *dirs, const char *name, const struct stat *seen)
{
	if (is_in_own_layers(&dirs->own, name))
		return true;
	if (S_ISDIR(seen->st_mode))
		return has_directory(dirs->host, name) || has_directory(dirs->mask, name);
	return has_inode(dirs->host, name, seen->st_ino) ||
	       has_inode(dirs->mask, name, seen->st_ino);
}

/* The jail and the host go on removing and renaming during the inspection. */
static bool is_still_there(int dir, const char *name, const struct stat *seen)
{
	struct stat now;

	if (fstatat(dir, name, &now, AT_SYMLINK_NOFOLLOW) < 0 || now.st_nlink == 0)
		return false;
	return now.st_ino == seen->st_ino && timespec_ns(now.st_ctim) == timespec_ns(seen->st_ctim);
}

/* Whether an entry, or one beneath it, comes from none of the layers that its path has now. */
static bool is_misplaced(const struct live_overlay *live, const struct layer_dirs *dirs,
			 const char *parent, const char *name)
{
	autoclose int entry = openat(dirs->overlay, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	autofree char *path = path_join(parent, name);
	struct stat seen;

	/* The lookup has reached a directory that a process holds by another name. */
	if (entry < 0 && errno == ESTALE)
		return !is_in_a_layer(dirs, name, &(struct stat){ .st_mode = S_IFDIR });
	if (entry < 0 || fstat(entry, &seen) < 0)
		return errno != ENOENT && errno != ESTALE;
	if (is_in_a_layer(dirs, name, &seen)) {
		if (!S_ISDIR(seen.st_mode))
			return false;
		if (directory_inspect(live, entry, path) != DIRECTORY_STALE)
			return false;
	}
	return is_still_there(dirs->overlay, name, &seen);
}

enum directory_state directory_inspect(const struct live_overlay *live, int dir, const char *path)
{
	scoped(listing_free) struct listing listing = { 0 };
	scoped(layer_dirs_close) struct layer_dirs dirs = {
		.mask = open_beneath(live->mask, path, O_PATH | O_DIRECTORY),
		.host = open_beneath(live->mount_plan->codebase_fd, path, O_PATH | O_DIRECTORY),
		.overlay = -1,
	};

	dirs.overlay = open_dir(dir, ".");
	/* EACCES: another user's directory. The scan hides it if a rule could apply in it. */
	if (dirs.overlay < 0)
		return errno == EACCES ? DIRECTORY_UNPROVEN : DIRECTORY_STALE;
	if (enter_path(&live->layers, path, &dirs.own) < 0)
		return DIRECTORY_STALE;
	if (has_current_inode(&dirs))
		return DIRECTORY_CURRENT;
	if (reaches_host_entry(&dirs))
		return DIRECTORY_CURRENT;
	/* getdents gives ENOENT in a removed directory, and overlayfs passes that on. */
	if (list_dir(dirs.overlay, &listing) < 0)
		return errno == ENOENT ? DIRECTORY_REMOVED : DIRECTORY_STALE;
	vec_each(entry, &listing.entries)
		if (is_misplaced(live, &dirs, path, entry->name))
			return DIRECTORY_STALE;
	return DIRECTORY_UNPROVEN;
}

/* It is sparse, so a file of the host's that passes for one has nothing to read. */
static bool is_placeholder(const struct stat *st)
{
	return st->st_mode == S_IFREG && st->st_blocks == 0;
}

/* `own` is the same directory in the jail's own layers. */
static bool has_host_file(int dir, const struct overlay_reader *own, unsigned depth);

static bool is_or_has_host_file(int dir, const struct overlay_reader *own, const char *name,
				unsigned depth)
{
	scoped(overlay_reader_close) struct overlay_reader own_child = { 0 };
	autoclose int entry = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat seen;

	if (entry < 0 || fstat(entry, &seen) < 0)
		return errno != ENOENT;
	if (!S_ISDIR(seen.st_mode))
		return !is_placeholder(&seen) && !is_in_own_layers(own, name);
	if (depth > TREE_DEPTH_MAX || overlay_reader_enter(own, name, &own_child) < 0)
		return true;
	return has_host_file(entry, &own_child, depth + 1);
}

static bool has_host_file(int dir, const struct overlay_reader *own, unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int readable = open_dir(dir, ".");

	if (readable < 0 || list_names(readable, &names) < 0)
		return errno != ENOENT && errno != EACCES;
	vec_each(name, &names)
		if (is_or_has_host_file(readable, own, *name, depth))
			return true;
	return false;
}

bool directory_shows_host_file(const struct live_overlay *live, int dir, const char *path)
{
	scoped(overlay_reader_close) struct overlay_reader own = { 0 };

	if (enter_path(&live->layers, path, &own) < 0)
		return true;
	return has_host_file(dir, &own, 0);
}
