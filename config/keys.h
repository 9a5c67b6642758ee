/* The one table of what can be configured. INI files, flags, help and `config` all read it. */
#pragma once

#include "config/spec.h"

struct key {
	const char *section, *name;
	const char *flag;     /* NULL if only a file can set it */
	const char *argument; /* for help. NULL if the flag takes none, and means "yes" */
	const char *help;
	const char *fallback; /* the default, as it would be written */
	bool is_list;
	bool is_ceiling, is_exact; /* as in struct rule and struct pattern */
	bool is_synonym;	   /* only another flag for the key above it */
	enum {
		FORM_TEXT,
		FORM_NAME,
		FORM_PAIR
	} form;	     /* NAME: a path or pattern. PAIR: KEY=VALUE */
	int variant; /* tells apart the keys that share their functions */

	/* Makes a value independent of where it was written. Optional. */
	char *(*expand)(const char *value, const char *base, struct error *err);
	int (*set)(struct spec *spec, const struct setting *setting, struct error *err);
	/* Whether the setting certainly gives the jail nothing new. Without it, none does. */
	bool (*narrows)(const struct spec *spec, const struct setting *setting);
};

/* Grouped by section, and ended by a zeroed entry. */
extern const struct key keys[];

/* In [languages], it stands for any name, and the value is NAME=COMMAND. */
#define ANY_NAME "*"

/* False for those that are the server's own. */
bool key_is_for_jails(const struct key *key);

/* Letter case does not matter, nor does `_` for `-`. It also finds the keys that only the server
 * sets, and only a jail's record holds. */
const struct key *key_find(const char *section, const char *name);
