/* What several commands do alike. */
#pragma once

#include "cli/cli.h"
#include "jail/jail.h"

struct opened_jail {
	struct store store;
	struct jail jail;
};

#define NO_OPENED_JAIL ((struct opened_jail){ NO_STORE, NO_JAIL })

int open_named_jail(const struct spec *spec, const char *name, struct opened_jail *out,
		    struct error *err);
void opened_jail_close(struct opened_jail *opened);

/* Lets us read whatever a jail wrote, whatever its mode. Without it, most things still work. */
void reach_own_files(void);
/* Deletes what is in the store's trash, in a process that outlives us. */
void sweep_in_background(const struct store *store);

/* Whether the jail has each label, given as KEY=VALUE or as KEY alone. */
bool has_labels(const struct jail *jail, const strings *labels);

/* A path as the user gave it, from the codebase's root. NULL if it lies outside. */
char *codebase_relative(const char *codebase, const char *given, struct error *err);
