/* A jail as it lies in the store, and what can be done with one from outside. */
#pragma once

#include "fsview/changes.h"
#include "fsview/view.h"
#include "jail/record.h"
#include "jail/store.h"

struct jail {
	const struct store *store;
	char *name;
	int dir; /* its flock is the jail's lock, which the keeper holds for as long as it lives */
	struct record record;
	struct spec spec; /* empty in a jail that was just made: its maker has one */
};

#define NO_JAIL ((struct jail){ .dir = -1 })

/* Makes a jail of a view, and leaves it locked. With no name it gets one. */
int jail_create(const struct store *store, const char *name, const struct view *view,
		struct jail *out, struct error *err);
/* jail_find does not read the record, so it serves for a damaged jail too. */
int jail_find(const struct store *store, const char *name, struct jail *out, struct error *err);
int jail_load(struct jail *jail, struct error *err);
int jail_open(const struct store *store, const char *name, struct jail *out, struct error *err);
void jail_close(struct jail *jail);

/* False once it has been removed. */
bool jail_exists(const struct jail *jail);
bool jail_is_running(const struct jail *jail);
/* Ends its processes, if it has any, and takes its lock. ENOENT if it is gone by then. */
int jail_stop_and_lock(struct jail *jail, struct error *err);

/* The caller is in a user namespace. */
int jail_changes(const struct jail *jail, changes *out, struct error *err);
/* The same for rules that already have their aliases. */
int jail_changes_under(const struct jail *jail, const struct rules *rules, changes *out,
		       struct error *err);

/* For a locked jail. Each takes effect at once, and leaves the deleting to store_sweep. */
int jail_reset(struct jail *jail, struct error *err);
int jail_discard(struct jail *jail, struct error *err);

/* Stops and discards it, unless it has changes and `force` is not set. It need not be loaded. */
int jail_remove(struct jail *jail, bool force, struct error *err);
