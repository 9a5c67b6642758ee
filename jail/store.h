/* The state folder. docs/state.md describes its format. */
#pragma once

#include "base/error.h"

#define STORE_FORMAT 1
#define NAME_LENGTH_MAX 64

struct store {
	char *path;
	int dir;
	int jails; /* -1, like the others, if the store does not exist and was not to be made */
	int trash; /* what is half made or half removed */
};

#define NO_STORE ((struct store){ NULL, -1, -1, -1 })

enum store_access {
	STORE_EXISTING,
	STORE_CREATE
};

int store_open(const char *path, enum store_access access, struct store *out, struct error *err);
void store_close(struct store *store);

/* Sorted. */
int store_list(const struct store *store, strings *names, struct error *err);

/* Makes a directory in the trash, to be filled and then renamed into place. Returns it, locked. */
int store_draft(const struct store *store, char **name, struct error *err);
/* Moves an entry to the trash, and returns its name there; or NULL, with errno. */
char *store_discard(const struct store *store, int dir, const char *name);
/* Removes all in the trash that no one has locked. */
void store_sweep(const struct store *store);

/* For the names of jails and the like, which become file names. `what` is for the error. */
int check_name(const char *name, const char *what, struct error *err);
