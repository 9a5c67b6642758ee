#include "base/dir.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"

static bool is_dots(const char *name)
{
	return name[0] == '.' && (!name[1] || (name[1] == '.' && !name[2]));
}

static int read_records(int dir, struct buf *out)
{
	char chunk[16384];
	ssize_t size;

	while ((size = getdents64(dir, chunk, sizeof chunk)) > 0)
		buf_add(out, chunk, (size_t)size);
	return (int)size;
}

int list_dir(int dir, struct listing *out)
{
	const struct dirent64 *record;
	struct stat st;

	if (read_records(dir, &out->storage) < 0)
		return -1;
	for (size_t at = 0; at < out->storage.length; at += record->d_reclen) {
		unsigned char type;

		record = (const void *)(out->storage.data + at);
		type = record->d_type;
		if (is_dots(record->d_name))
			continue;
		if (type == DT_UNKNOWN) {
			if (fstatat(dir, record->d_name, &st, AT_SYMLINK_NOFOLLOW) == 0)
				type = IFTODT(st.st_mode);
			else if (errno == ENOENT)
				continue;
			else
				return -1;
		}
		vec_push(&out->entries, (struct dir_entry){ record->d_name, record->d_ino, type });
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

int open_or_make_dir(int dir, const char *path, mode_t mode)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	autofree char *prefix = NULL;

	if (fd >= 0 || errno != ENOENT)
		return fd;
	prefix = xformat("%s/", path);
	for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdirat(dir, prefix, mode) < 0 && errno != EEXIST)
			return -1;
	}
	return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int open_to_empty(int dir, const char *name)
{
	autoclose int handle = open_beneath(dir, name, O_PATH | O_DIRECTORY);

	if (handle < 0)
		return -1;
	/* It may not be ours to change, and yet be ours to empty. */
	(void)chmod(FD_PATH(handle), S_IRWXU);
	return open_dir(handle, ".");
}

/* Moves a directory that lies too deep to the top of its tree, where a later pass meets it. */
static int hoist(int dir, const struct dir_entry *entry, int top)
{
	for (unsigned attempt = 0;; attempt++) {
		autofree char *name = xformat("deep-%ju-%u", (uintmax_t)entry->inode, attempt);

		if (renameat2(dir, entry->name, top, name, RENAME_NOREPLACE) == 0)
			return 0;
		if (errno != EEXIST)
			return -1;
	}
}

/* Returns how many entries it met, or -1. */
static int empty_dir(int dir, int top, unsigned depth)
{
	scoped(listing_free) struct listing listing = { 0 };

	if (lseek(dir, 0, SEEK_SET) < 0 || list_dir(dir, &listing) < 0)
		return -1;
	vec_each(entry, &listing.entries) {
		autoclose int child = -1;

		if (unlinkat(dir, entry->name, entry->type == DT_DIR ? AT_REMOVEDIR : 0) == 0 ||
		    errno == ENOENT)
			continue;
		if (entry->type != DT_DIR || (child = open_to_empty(dir, entry->name)) < 0)
			return -1;
		if (depth == TREE_DEPTH_MAX) {
			if (hoist(dir, entry, top) < 0)
				return -1;
		} else if (empty_dir(child, top, depth + 1) < 0 ||
			   unlinkat(dir, entry->name, AT_REMOVEDIR) < 0) {
			return -1;
		}
	}
	return listing.entries.count > 0;
}

int remove_tree(int dir, const char *name)
{
	autoclose int top = -1;
	int met;

	if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || (top = open_to_empty(dir, name)) < 0)
		return -1;
	do
		met = empty_dir(top, top, 0);
	while (met > 0);
	return met < 0 ? -1 : unlinkat(dir, name, AT_REMOVEDIR);
}

static int add_usage(int dir, uint64_t *bytes, unsigned depth)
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

		if (fstatat(dir, entry->name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !st.st_nlink)
			continue;
		/* An empty file takes an inode. */
		*bytes += ((uint64_t)st.st_blocks ?: 1) * 512 /
			  (S_ISDIR(st.st_mode) ? 1 : st.st_nlink);
		if (S_ISDIR(st.st_mode) && (child = open_dir(dir, entry->name)) >= 0 &&
		    add_usage(child, bytes, depth + 1) < 0)
			return -1;
	}
	return 0;
}

int tree_usage(int dir, uint64_t *bytes)
{
	return add_usage(dir, bytes, 0);
}
