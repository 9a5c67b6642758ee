#include "base/dir.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

static bool is_dot_or_dot_dot(const char *name)
{
	return name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
}

static int read_dirents(int dir, struct buf *out)
{
	char chunk[16384];
	ssize_t size;

	while ((size = getdents64(dir, chunk, sizeof chunk)) > 0)
		buf_add(out, chunk, (size_t)size);
	return (int)size;
}

/* The DT_* of an entry, or -1. Some file systems leave it out of their listings. */
static int entry_type(int dir, const struct dirent64 *record)
{
	struct stat st;

	if (record->d_type != DT_UNKNOWN)
		return record->d_type;
	if (fstatat(dir, record->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	return IFTODT(st.st_mode);
}

int list_dir(int dir, struct listing *out)
{
	if (read_dirents(dir, &out->storage) < 0)
		return -1;
	for (size_t at = 0; at < out->storage.length;) {
		const struct dirent64 *record = (const void *)(out->storage.data + at);
		struct dir_entry entry = { .name = record->d_name, .inode = record->d_ino };
		int type;

		at += record->d_reclen;
		if (is_dot_or_dot_dot(entry.name))
			continue;
		type = entry_type(dir, record);
		if (type < 0 && errno == ENOENT)
			continue;
		if (type < 0)
			return -1;
		entry.type = (unsigned char)type;
		vec_push(&out->entries, entry);
	}
	return 0;
}

int list_names(int dir, strings *names)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int fresh = open_dir(dir, ".");

	if (fresh < 0 || list_dir(fresh, &listing) < 0)
		return -1;
	vec_each(entry, &listing.entries)
		strings_add(names, entry->name);
	return 0;
}

void listing_free(struct listing *listing)
{
	vec_free(&listing->entries);
	buf_free(&listing->storage);
}

/* mkdir -p */
static int make_dirs(int dir, const char *path, mode_t mode)
{
	autofree char *prefix = xformat("%s/", path);

	for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdirat(dir, prefix, mode) < 0 && errno != EEXIST)
			return -1;
		*slash = '/';
	}
	return 0;
}

int open_or_make_dir(int dir, const char *path, mode_t mode)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0 || errno != ENOENT)
		return fd;
	if (make_dirs(dir, path, mode) < 0)
		return -1;
	return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Opens a directory, and gives its owner every right to it that it lacks. */
static int open_for_removal(int dir, const char *name)
{
	autoclose int handle = open_beneath(dir, name, O_PATH | O_DIRECTORY);
	struct stat st;

	if (handle < 0 || fstat(handle, &st) < 0)
		return -1;
	/* A failure need not matter: another user's directory may be writable already. */
	if ((st.st_mode & S_IRWXU) != S_IRWXU)
		(void)chmod(FD_PATH(handle), S_IRWXU);
	return open_dir(handle, ".");
}

/* Moves a directory that is too deep to the top of its tree, where a later pass removes it. That
 * bounds the stack and the number of open fds. */
static int move_to_top(int dir, const struct dir_entry *entry, int top)
{
	for (unsigned attempt = 0;; attempt++) {
		autofree char *name = xformat("deep-%ju-%u", (uintmax_t)entry->inode, attempt);

		if (renameat2(dir, entry->name, top, name, RENAME_NOREPLACE) == 0)
			return 0;
		if (errno != EEXIST)
			return -1;
	}
}

static int empty_dir(int dir, int top, unsigned depth);

static int remove_entry(int dir, const struct dir_entry *entry, int top, unsigned depth)
{
	bool is_dir = entry->type == DT_DIR;
	autoclose int child = -1;

	if (unlinkat(dir, entry->name, is_dir ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT)
		return 0;
	if (!is_dir)
		return -1;
	/* Before a move too: renaming a directory to another parent needs write access to it. */
	child = open_for_removal(dir, entry->name);
	if (child < 0)
		return -1;
	if (depth == TREE_DEPTH_MAX)
		return move_to_top(dir, entry, top);
	if (empty_dir(child, top, depth + 1) < 0)
		return -1;
	return unlinkat(dir, entry->name, AT_REMOVEDIR);
}

/* One pass over `dir`. Returns 1 if it had entries, 0 if it was already empty, or -1. */
static int empty_dir(int dir, int top, unsigned depth)
{
	scoped(listing_free) struct listing listing = { 0 };

	if (lseek(dir, 0, SEEK_SET) < 0)
		return -1;
	if (list_dir(dir, &listing) < 0)
		return -1;
	vec_each(entry, &listing.entries)
		if (remove_entry(dir, entry, top, depth) < 0)
			return -1;
	return listing.entries.count > 0;
}

int remove_tree(int dir, const char *name)
{
	autoclose int top = -1;
	int had_entries;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR)
		return -1;
	top = open_for_removal(dir, name);
	if (top < 0)
		return -1;
	do
		had_entries = empty_dir(top, top, 0);
	while (had_entries > 0);
	if (had_entries < 0)
		return -1;
	return unlinkat(dir, name, AT_REMOVEDIR);
}

/* An empty file still takes an inode, so it counts as one block. The names of a file with hard
 * links share its size among them. */
static uint64_t entry_usage(const struct stat *st)
{
	uint64_t blocks = st->st_blocks ? (uint64_t)st->st_blocks : 1;
	uint64_t names = S_ISDIR(st->st_mode) ? 1 : st->st_nlink;

	return blocks * 512 / names;
}

static int add_usage(int dir, const char *skipped, uint64_t *bytes, unsigned depth)
{
	scoped(listing_free) struct listing listing = { 0 };
	struct stat st;

	if (depth > TREE_DEPTH_MAX)
		return fail_with(ELOOP);
	/* The tree is in use, so entries come and go. */
	if (list_dir(dir, &listing) < 0)
		return errno == ENOENT ? 0 : -1;
	vec_each(entry, &listing.entries) {
		autoclose int child = -1;

		if (skipped && streq(entry->name, skipped))
			continue;
		if (fstatat(dir, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !st.st_nlink)
			continue;
		*bytes += entry_usage(&st);
		if (!S_ISDIR(st.st_mode))
			continue;
		child = open_dir(dir, entry->name);
		if (child >= 0 && add_usage(child, NULL, bytes, depth + 1) < 0)
			return -1;
	}
	return 0;
}

int tree_usage(int dir, uint64_t *bytes)
{
	return add_usage(dir, NULL, bytes, 0);
}

int tree_usage_except(int dir, const char *name, uint64_t *bytes)
{
	return add_usage(dir, name, bytes, 0);
}
