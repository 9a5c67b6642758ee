/* What a jail changed: its layer, compared with what it could see of the codebase. */
#pragma once

#include "fsview/rules.h"

struct change {
	char *path;
	mode_t old_mode, new_mode; /* with the type. 0 where there is nothing */
};

/* Sorted by path. A file that became a directory, or the reverse, is a deletion and an addition. */
typedef VEC(struct change) changes;

/* The caller is in a user namespace, as a jail can leave files that its owner may not open. */
int changes_find(int upper, int codebase, const struct rules *rules, changes *out,
		 struct error *err);
void changes_free(changes *list);

/* A, D, M or T, as git has them. */
char change_status(const struct change *change);

static inline bool change_is_directory(const struct change *change)
{
	return S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode);
}

/* The length of the start of `path` that ends with a name .git, or 0. */
size_t git_folder_length(const char *path);
