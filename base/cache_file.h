/* A directory of results that are slow to compute, each in a file with the key that spells out all
 * that it depends on. A file is used only if its checksum, the boot id and the whole key match, so
 * one can be lost or damaged at any time, at no cost but the computation. The directory keeps the
 * latest 64. */
#pragma once

#include "base/buf.h"

struct cache_entry {
	int parent; /* not owned; the two paths start from it */
	char *directory, *path;
	struct buf key;
};

/* Names the entry's file after its key so far. What is added to the key later must match too, but
 * a new value of it replaces the file. */
void cache_entry_locate(struct cache_entry *entry, int parent, const char *directory);
void cache_entry_free(struct cache_entry *entry);

/* Appends the saved contents, if there are any for this key. */
bool cache_entry_load(const struct cache_entry *entry, struct buf *out);
void cache_entry_save(const struct cache_entry *entry, const struct buf *contents);
