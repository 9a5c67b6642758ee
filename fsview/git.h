/* What we need to know of git's files, read without running git: a repository's configuration can
 * make git run anything, and the codebase is not trusted. */
#pragma once

#include "base/buf.h"

struct git_place {
	char *dir; /* holds the index */
	/* For a linked worktree: the main repository's git folder, and where the jail will seek it.
	 */
	char *common_dir, *common_dir_in_jail;
};

/* False if the codebase has no repository that we can vouch for. */
bool git_find(const char *codebase, int codebase_fd, struct git_place *out);
void git_place_free(struct git_place *place);

struct git_index {
	struct buf bytes;
	unsigned version;
	size_t hash_size, left, at;
	/* The current entry: its path, and its mode, object and flags. */
	struct buf path, content;
};

/* Reads the index file at `path` under `dir`. False if it is absent or not an index. */
bool git_index_open(int dir, const char *path, struct git_index *out);
/* Steps to the next entry. False at the end, where `left` is 0, or at one that is damaged. */
bool git_index_next(struct git_index *index);
void git_index_free(struct git_index *index);

/* Whether two index files differ only in the file times and sizes that they cache. */
bool git_index_is_refresh(int old_dir, int new_dir, const char *name);
