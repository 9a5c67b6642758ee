/* What is stored of a jail besides its files. */
#pragma once

#include "fsview/rules.h"

struct record {
	uint64_t created_ns;
	uint64_t baseline_ns; /* since when the jail's changes have been piling up */
	char *codebase;	      /* its real path */
	char *known_as;	      /* the path by which it was named, if that has a link in it */
};

/* The settings are stored with the preset's rules spelt out, so a jail's rules never change. */
int record_write(int jail_dir, const struct record *record, const struct spec *spec,
		 struct error *err);
/* `state` is the path of the state folder. */
int record_read(int jail_dir, const char *state, struct record *record, struct spec *spec,
		struct error *err);
void record_free(struct record *record);

/* The aliases of the last scan, so that what was hidden is known without another. */
int aliases_write(int jail_dir, const struct rules *rules, struct error *err);
int aliases_read(int jail_dir, struct rules *rules, struct error *err);
