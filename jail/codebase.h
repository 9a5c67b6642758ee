/* Stored codebases: copies in the state folder that many jails share, and that no host edit
 * reaches. */
#pragma once

#include "fsview/view.h"
#include "jail/store.h"

struct codebase_info {
	char *source;
	uint64_t created_ns, files, bytes;
	bool is_private; /* the frozen copy of some jails, which goes with the last of them */
};

typedef void progress_callback(uint64_t files, uint64_t bytes);

/* Each returns the new id, or NULL. A frozen copy has no byte that the view hides. The callback may
 * be NULL. */
char *codebase_import(const struct store *store, const char *path, progress_callback *on_progress,
		      struct error *err);
char *codebase_freeze(const struct store *store, struct view *view, progress_callback *on_progress,
		      struct error *err);

/* Fails unless a jail can be made on it. */
int codebase_provide(const struct store *store, const char *id, struct error *err);
int codebase_describe(const struct store *store, const char *id, struct codebase_info *out,
		      struct error *err);
void codebase_info_free(struct codebase_info *info);
/* Tells running jails that its files have changed. */
void codebase_touch(const struct store *store, const char *id);
