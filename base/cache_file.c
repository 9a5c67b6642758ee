/* A cache file holds a checksum, the boot id, the key and the contents. */
#include "base/cache_file.h"

#include <string.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/host.h"
#include "base/process.h"

#define FILES_MAX 64
#define FILE_SIZE_MAX (256 << 20)

/* Not cryptographic. It guards against accidents, as only the user can write to the cache. */
static uint64_t hash(const char *bytes, size_t size)
{
	uint64_t sum = size;

	for (size_t at = 0; at < size; at += sizeof sum) {
		uint64_t word = 0;

		if (size - at >= sizeof word)
			memcpy(&word, bytes + at, sizeof word);
		else
			memcpy(&word, bytes + at, size - at);
		sum = (sum ^ word) * 0x9e3779b97f4a7c15;
		sum ^= sum >> 32;
	}
	return sum;
}

void cache_entry_locate(struct cache_entry *entry, int parent, const char *directory)
{
	uintmax_t name = hash(entry->key.data, entry->key.length);

	entry->parent = parent;
	entry->directory = xstrdup(directory);
	entry->path = xformat("%s/%016jx", entry->directory, name);
}

void cache_entry_free(struct cache_entry *entry)
{
	free(entry->directory);
	free(entry->path);
	buf_free(&entry->key);
}

/* Appends room for the checksum, the boot id and the key. Returns false if the boot id is unknown.
 * Timestamps in a key prove nothing across boots: a power cut can undo a change and keep its times,
 * and a machine without a real-time clock can repeat them. */
static bool add_header(const struct cache_entry *entry, struct buf *file)
{
	autofree char *boot = boot_id();

	buf_add(file, &(uint64_t){ 0 }, sizeof(uint64_t));
	buf_add(file, boot, strlen(boot) + 1);
	buf_add(file, entry->key.data, entry->key.length);
	return *boot;
}

static uint64_t checksum(const struct buf *file)
{
	return hash(file->data + sizeof(uint64_t), file->length - sizeof(uint64_t));
}

bool cache_entry_load(const struct cache_entry *entry, struct buf *out)
{
	scoped(buf_free) struct buf header = { 0 };
	scoped(buf_free) struct buf file = { 0 };
	autoclose int fd =
		openat(entry->parent, entry->path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	uint64_t sum;

	if (fd < 0)
		return false;
	if (read_all(fd, FILE_SIZE_MAX, &file) < 0)
		return false;
	if (!add_header(entry, &header))
		return false;
	if (file.length < header.length)
		return false;
	sum = checksum(&file);
	memcpy(header.data, &sum, sizeof sum);
	if (memcmp(file.data, header.data, header.length) != 0)
		return false;
	buf_add(out, file.data + header.length, file.length - header.length);
	return true;
}

/* Makes room for one more file. */
static void remove_oldest_files(int dir)
{
	scoped(strings_free) strings names = { 0 };
	uint64_t oldest_ns = UINT64_MAX;
	const char *oldest = NULL;

	if (list_names(dir, &names) < 0 || names.count < FILES_MAX)
		return;
	vec_each(name, &names) {
		struct stat st;

		if (fstatat(dir, *name, &st, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (timespec_ns(st.st_mtim) < oldest_ns) {
			oldest_ns = timespec_ns(st.st_mtim);
			oldest = *name;
		}
	}
	if (oldest && unlinkat(dir, oldest, 0) == 0)
		remove_oldest_files(dir);
}

/* It always creates a new file, so that no two writers share one. To a reader, an unfinished file
 * fails the checksum. Renaming over the old one would make ext4 start writeback (auto_da_alloc). */
void cache_entry_save(const struct cache_entry *entry, const struct buf *contents)
{
	scoped(buf_free) struct buf file = { 0 };
	autoclose int dir = open_or_make_dir(entry->parent, entry->directory, S_IRWXU);
	autoclose int fd = -1;
	uint64_t sum;

	if (dir < 0)
		return;
	if (!add_header(entry, &file))
		return;
	buf_add(&file, buf_text(contents), contents->length);
	sum = checksum(&file);
	memcpy(file.data, &sum, sizeof sum);

	if (unlinkat(entry->parent, entry->path, 0) < 0)
		remove_oldest_files(dir);
	fd = openat(entry->parent, entry->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return;
	if (write_all(fd, file.data, file.length) < 0)
		unlinkat(entry->parent, entry->path, 0);
}
