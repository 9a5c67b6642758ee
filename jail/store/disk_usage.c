#include "jail/store/disk_usage.h"

#include <sys/param.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/text.h"
#include "fsview/changes/bases.h"
#include "fsview/root/upper.h"
#include "jail/store/snapshots.h"

#define BLOCK_SIZE 512
#define KIB 1024ull
#define MIB (1024 * KIB)

struct linked_file {
	ino_t inode;
	uint64_t bytes;
};

/* Merging layers makes hard links, and the other links of a file may lie in another jail's layers.
 * So such files are told apart by inode, rather than shared out by their link count. */
struct sum {
	uint64_t bytes;
	VEC(struct linked_file) linked;
};

static int compare_inodes(const void *left, const void *right)
{
	const struct linked_file *a = left, *b = right;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Returns the total, counting each hard-linked file once, and frees the sum. */
static uint64_t sum_finish(struct sum *sum)
{
	vec_sort(&sum->linked, compare_inodes);
	vec_each(file, &sum->linked)
		if (file == sum->linked.at || file->inode != file[-1].inode)
			sum->bytes += file->bytes;
	vec_free(&sum->linked);
	return sum->bytes;
}

/* Adds the entries of `dir`. Its subdirectories are appended to `pending`, after a ".." that leads
 * out of `dir` again. */
static void add_entries(struct sum *sum, int dir, strings *pending)
{
	scoped(strings_free) strings names = { 0 };
	struct stat st;
	bool is_top = !pending->count;

	strings_add(pending, "..");
	list_names(dir, &names);
	vec_each(name, &names) {
		uint64_t bytes;

		/* Base versions are the host's files, and have limits of their own. */
		if (is_top && streq(*name, BASES_DIR))
			continue;
		if (fstatat(dir, *name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		/* An empty file still takes an inode. */
		bytes = (uint64_t)(st.st_blocks ? st.st_blocks : 1) * BLOCK_SIZE;
		if (!S_ISDIR(st.st_mode) && st.st_nlink > 1)
			vec_push(&sum->linked,
				 (struct linked_file){ .inode = st.st_ino, .bytes = bytes });
		else
			sum->bytes += bytes;
		if (S_ISDIR(st.st_mode) && faccessat(dir, *name, R_OK | X_OK, AT_EACCESS) == 0)
			strings_add(pending, *name);
	}
}

/* Nothing moves within a lower layer, so ".." leads back, and one file descriptor serves for a
 * tree of any depth. Takes `top`, which may be -1. */
static void add_tree(struct sum *sum, int top)
{
	scoped(strings_free) strings pending = { 0 };
	autoclose int dir = top;

	if (dir >= 0)
		add_entries(sum, dir, &pending);
	while (dir >= 0 && pending.count > 1) {
		autofree char *name = take(pending.at[pending.count - 1]);
		autoclose int previous = take_fd(&dir);

		pending.count--;
		dir = open_dir(previous, name);
		if (dir >= 0 && !streq(name, ".."))
			add_entries(sum, dir, &pending);
	}
}

static void add_ids(const struct layer_list *layer_list, strings *ids)
{
	for (size_t i = 0; layer_list && i < layer_list->count; i++)
		strings_add(ids, layer_list->layers[i].id);
}

static uint64_t measure_lowers(const struct jail *jail, const struct layer_list *extra)
{
	scoped(strings_free) strings labels = { 0 }, ids = { 0 };
	struct snapshot snapshot;
	struct sum sum = { 0 };
	struct error ignored;

	add_ids(&jail->record.layer_list, &ids);
	add_ids(extra, &ids);
	snapshot_list(jail, &labels, &ignored);
	vec_each(label, &labels)
		if (snapshot_read(jail, *label, &snapshot, &ignored) == 0)
			add_ids(&snapshot.layer_list, &ids);
	strings_sort_unique(&ids);
	vec_each(id, &ids)
		add_tree(&sum, store_open_item(jail->store, STORE_LAYERS, *id));
	add_tree(&sum, open_dir(jail->dir, SNAPSHOTS_DIR));
	return sum_finish(&sum);
}

uint64_t disk_usage_of_lowers(const struct jail *jail)
{
	return measure_lowers(jail, NULL);
}

int disk_usage_add_upper(const struct jail *jail, uint64_t *bytes)
{
	autoclose int upper = open_dir(jail->dir, LAYER_UPPER);

	if (upper < 0)
		return -1;
	return tree_usage_except(upper, BASES_DIR, bytes);
}

uint64_t disk_usage_of_upper(const struct jail *jail)
{
	uint64_t bytes = 0;

	disk_usage_add_upper(jail, &bytes);
	return bytes;
}

uint64_t disk_usage(const struct jail *jail)
{
	return disk_usage_of_upper(jail) + disk_usage_of_lowers(jail);
}

int disk_check_room(const struct jail *jail, const struct layer_list *layer_list, uint64_t more,
		    const char *what, struct error *err)
{
	uint64_t limit = jail->spec.limits.of[LIMIT_DISK], total;
	autofree char *needed = NULL, *allowed = NULL;

	if (!limit)
		return 0;
	total = disk_usage_of_upper(jail) + measure_lowers(jail, layer_list) + more;
	if (total <= limit)
		return 0;
	needed = limit_format(LIMIT_DISK, roundup(total, total < 16 * MIB ? KIB : MIB));
	allowed = limit_format(LIMIT_DISK, limit);
	return fail_about(err, ERR_OVER_DISK_LIMIT, jail->name,
			  "with %s, the jail %s would store %s, which is over its disk limit of %s",
			  what, jail->name, needed, allowed);
}
