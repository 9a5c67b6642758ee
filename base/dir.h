/* Lists directories, and removes and measures whole trees. No symlink inside a tree is followed.
 * These report by errno. */
#pragma once

#include <dirent.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/buf.h"

/* The deepest tree that is walked. A walk holds a few fds for each level. */
#define TREE_DEPTH_MAX 256

struct dir_entry {
	const char *name;
	ino_t inode;
	unsigned char type; /* DT_*, never DT_UNKNOWN */
};

struct listing {
	VEC(struct dir_entry) entries; /* without "." and ".." */
	struct buf storage;
};

/* Lists `dir` from its present offset. */
int list_dir(int dir, struct listing *out);
/* Appends the names in `dir`, which may be an O_PATH fd. Its offset is left alone. */
int list_names(int dir, strings *names);
void listing_free(struct listing *listing);

/* Opens a directory for listing, making it and its parents if need be. Follows symlinks. */
int open_or_make_dir(int dir, const char *path, mode_t mode);

/* Removes a tree of any depth, whatever modes its owner gave it. A missing one is no error. */
int remove_tree(int dir, const char *name);

struct owner {
	uid_t uid;
	gid_t gid;
};

/* Adds the space that the entries under `dir` take to *bytes. ELOOP past TREE_DEPTH_MAX. */
int tree_usage(int dir, uint64_t *bytes);
/* The same, without the entry `name` of `dir` itself. */
int tree_usage_except(int dir, const char *name, uint64_t *bytes);
