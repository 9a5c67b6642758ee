/* The name of an entry's file depends only on the part of its key that seldom changes. */
#include "fsview/mask/scan_cache.h"

#include <string.h>
#include <sys/file.h>

#include "base/cache_file.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "fsview/mask/dirwalk.h"

/* Raise it when indexes, or the meaning of rules, change within a release. */
#define FORMAT 1
/* A smaller codebase is listed as quickly as a file is read. */
#define DIRECTORIES_MIN 8

/* Appends each argument as a uint64_t. */
#define add_numbers(key, ...)                                                                      \
	buf_add(key, (uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

static void add_string(struct buf *key, const char *text)
{
	buf_add(key, text, strlen(text) + 1);
}

static void add_matcher(struct buf *key, const struct rules *rules, const struct matcher *matcher)
{
	const struct rule *rule = matcher->rule;
	const struct derived_rule *derived_rule = matcher->derived_rule;

	add_numbers(key, !rule, rule == &built_in_secret, derived_rule != NULL,
		    matcher->pattern.is_exact, matcher->pattern.segments.count);
	vec_each(segment, &matcher->pattern.segments)
		add_string(key, segment->any_depth ? "" : segment->glob.text);
	if (derived_rule)
		add_numbers(key, derived_rule->binding, derived_rule->rest);
	if (rule && rule != &built_in_secret)
		add_numbers(key, rule - rules->spec->rules.at, rule->kind, rule->level,
			    rule->condition, rule->is_server_policy, is_exclusion(rule),
			    rule->rank.from_preset, rule->rank.has_priority, rule->rank.priority);
}

/* `subject` is the codebase's directory, or the file that a note is about. */
static void find_entry(const char *state, const struct stat *subject, const struct rules *rules,
		       uint64_t stamp, struct cache_entry *out)
{
	autofree char *directory = path_join(state, SCAN_CACHE_DIR);

	add_string(&out->key, STOCKADE_VERSION);
	add_numbers(&out->key, FORMAT, subject->st_dev, subject->st_ino, getegid(), stamp != 0,
		    rules->matchers.count);
	vec_each(matcher, &rules->matchers)
		add_matcher(&out->key, rules, matcher);
	cache_entry_locate(out, AT_FDCWD, directory);
	add_numbers(&out->key, stamp);
}

static bool load(const struct cache_entry *entry, struct dir_index *out)
{
	scoped(buf_free) struct buf encoded = { 0 };

	if (!cache_entry_load(entry, &encoded))
		return false;
	return dir_index_decode(encoded.data, encoded.length, out);
}

static void save(const struct cache_entry *entry, const struct dir_index *index)
{
	scoped(buf_free) struct buf encoded = { 0 };

	dir_index_encode(index, &encoded);
	cache_entry_save(entry, &encoded);
}

/* The ctime is left out, as each hard link to a frozen copy's file changes it. */
static void find_note(const struct scan_cache *cache, const struct note_key *key,
		      struct cache_entry *out)
{
	add_string(&out->key, key->directory);
	find_entry(cache->state, &key->file, key->rules, timespec_ns(key->file.st_mtim), out);
	add_numbers(&out->key, key->file.st_size);
	buf_add(&out->key, key->tail, sizeof key->tail);
}

bool scan_cache_load_note(const struct scan_cache *cache, const struct note_key *key,
			  struct buf *out)
{
	scoped(cache_entry_free) struct cache_entry entry = { 0 };

	find_note(cache, key, &entry);
	return cache_entry_load(&entry, out);
}

void scan_cache_save_note(const struct scan_cache *cache, const struct note_key *key,
			  const struct buf *note)
{
	scoped(cache_entry_free) struct cache_entry entry = { 0 };

	find_note(cache, key, &entry);
	cache_entry_save(&entry, note);
}

/* Whoever changes a stored codebase holds a shared flock on its parent directory, and first updates
 * that directory's mtime. So if the lock is free, the tree stays as it is for as long as the mtime
 * does. Returns the mtime, or 0 if it proves nothing. */
static uint64_t stored_tree_stamp(int codebase)
{
	autoclose int dir = open_dir(codebase, "..");
	struct stat st;

	if (dir < 0)
		return 0;
	if (flock(dir, LOCK_EX | LOCK_NB) < 0)
		return 0;
	if (fstat(dir, &st) < 0)
		return 0;
	/* Whole seconds suggest a file system that keeps nothing finer. */
	if (!st.st_mtim.tv_nsec)
		return 0;
	return timespec_ns(st.st_mtim);
}

/* With a stamp, a cached index is valid as a whole, and so is saved pruned. Without one, dirwalk()
 * checks the ctime of every directory, and so needs them all. */
void dir_index_obtain(const struct scan_cache *cache, int codebase, const struct rules *rules,
		      struct dir_index *out)
{
	scoped(cache_entry_free) struct cache_entry entry = { 0 };
	uint64_t racy_cutoff_ns = 0, stamp = 0;
	struct dirwalk_result walked;
	bool is_worth_saving;
	struct stat st;

	if (cache->state)
		racy_cutoff_ns = dirwalk_racy_cutoff_ns(codebase);
	if (racy_cutoff_ns && fstat(codebase, &st) == 0) {
		bool is_loaded;

		/* An image that is removed leaves its inode numbers to the next. */
		if (cache->is_immutable)
			stamp = timespec_ns(st.st_ctim);
		else if (cache->is_stored)
			stamp = stored_tree_stamp(codebase);
		find_entry(cache->state, &st, rules, stamp, &entry);
		is_loaded = load(&entry, out);
		if (is_loaded && stamp)
			return;
	}

	walked = dirwalk(codebase, rules, racy_cutoff_ns, out);
	is_worth_saving = entry.path && walked.directories >= DIRECTORIES_MIN;
	if (is_worth_saving && !stamp && walked.newly_cacheable)
		save(&entry, out);
	dir_index_prune(out);
	if (is_worth_saving && stamp)
		save(&entry, out);
}
