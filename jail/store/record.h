/* A jail's record: the file that holds its times, codebase, layer list and settings. It is only
 * ever replaced whole, by a rename. docs/internals/state-format.md lists its lines. */
#pragma once

#include "fsview/rules/rules.h"
#include "jail/store/layer_list.h"

#define RECORD_FILE "record"

/* What becomes of a jail that `run` made, once that command has ended. */
enum retention {
	KEEP_ALWAYS,
	KEEP_IF_CHANGED,
	KEEP_NEVER
};

/* A period whose writes were still unsynced at a reboot. until_ns is 0 if there is none. */
struct unsynced_window {
	uint64_t from_ns, until_ns;
	bool is_unreported; /* the user has not been told yet */
};

struct record {
	uint64_t created_ns;
	uint64_t expires_ns; /* 0 for never */
	uint64_t lease_ns; /* it also expires if it is not renewed for this long. 0 for no lease */
	enum retention retention;
	char *codebase; /* the real path of the directory that `apply` writes to, or NULL */
	char *known_as; /* the path by which it was named, if that has a symlink in it */
	char *stored;	/* the stored codebase that the jail works on in its place, or NULL */
	char *image;	/* the id of the image that is its root, or NULL */
	struct layer_list layer_list;
	uint64_t synced_ns; /* the time of the last jail_sync(). 0 for never */
	struct unsynced_window unsynced_window;
	bool has_boot_id; /* in the file as it was read. The first release wrote none */
};

enum codebase_kind {
	CODEBASE_LIVE,	 /* a directory on the host, seen as it changes */
	CODEBASE_FROZEN, /* a private copy of such a directory */
	CODEBASE_STORED, /* a copy in the store that many jails share */
	CODEBASE_EMPTY,
};

enum codebase_kind record_codebase_kind(const struct record *record);

static inline bool record_is_frozen(const struct record *record)
{
	return record_codebase_kind(record) == CODEBASE_FROZEN;
}

/* The settings are stored with the preset's rules spelt out, so a jail's rules never change.
 * Every change to a jail's settings passes through here, so this is what refuses one that exceeds
 * the --only-config file that the jail was made under. */
int record_write(int jail_dir, const struct record *record, const struct spec *spec,
		 struct error *err);
/* With no `spec`, the settings are skipped. */
int record_read(int jail_dir, const struct store *store, struct record *record, struct spec *spec,
		struct error *err);
/* The same, from the file's text. */
int record_parse(const char *text, const struct store *store, struct record *record,
		 struct spec *spec, struct error *err);
/* Gives `spec` the settings of `from` but those that `drops` picks. */
int record_copy_settings(const struct spec *from,
			 bool (*drops)(const struct setting *, const void *), const void *context,
			 struct spec *spec, struct error *err);
void record_free(struct record *record);
