/* Saved states of a jail's files. Each operation takes the jail's turn; the caller is in a user
 * namespace. */
#pragma once

#include "jail/jail.h"

struct snapshot {
	uint64_t created_ns;
	struct chain chain;
};

int snapshot_read(const struct jail *jail, const char *label, struct snapshot *out,
		  struct error *err);
/* Sorted by name. */
int snapshot_list(const struct jail *jail, strings *labels, struct error *err);
int snapshot_remove(struct jail *jail, const char *label, struct error *err);

/* What the owner should know of how it was taken is added to `notices`. */
int jail_snapshot(struct jail *jail, const char *label, strings *notices, struct error *err);
/* A NULL label is the untouched codebase for a reset, and the present for a fork. */
int jail_reset(struct jail *jail, const char *label, struct error *err);
int jail_fork(struct jail *jail, const char *label, const char *name, strings *notices,
	      struct error *err);

/* For a stopped jail whose turn and directory are ours, with the layers held. */
int jail_freeze_upper(struct jail *jail, struct error *err);
/* Puts a new layer on top of all that the jail has, which is stopped for it. */
int jail_add_layer(struct jail *jail, layer_filler *fill, void *context, struct error *err);
