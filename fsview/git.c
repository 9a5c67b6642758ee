#include "fsview/git.h"

#include <endian.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "fsview/view.h"

#define POINTER_MAX 8192
#define INDEX_MAX (512 << 20)

#define SHA1_SIZE 20
#define SHA256_SIZE 32
#define HEADER_SIZE 12
#define STAT_SIZE 40
#define MODE_OFFSET 24
#define FLAG_EXTENDED 0x40 /* in the first byte of the flags */

/* The one line of a small file, or NULL. */
static char *read_pointer(int dir, const char *path)
{
	autoclose int fd = open_regular(dir, path);
	scoped(buf_free) struct buf text = { 0 };

	if (fd < 0 || read_all(fd, POINTER_MAX, &text) < 0)
		return NULL;
	return xstrndup(buf_text(&text), strcspn(buf_text(&text), "\r\n"));
}

/* Any codebase can claim to be a worktree of any repository. Only the repository can confirm it. */
static bool points_back(const char *git_dir, const char *codebase)
{
	autoclose int dir = open(git_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	autofree char *back = read_pointer(dir, "gitdir");
	autofree char *file = back ? path_clean(git_dir, back) : NULL;
	autofree char *tree = file ? path_parent(file) : NULL;
	autofree char *real = tree ? realpath(tree, NULL) : NULL;

	return real && streq(real, codebase) && !path_under(codebase, git_dir);
}

static bool find_worktree(const char *codebase, const char *pointer, struct git_place *out)
{
	autofree char *given = path_clean(codebase, pointer), *dir = realpath(given, NULL);
	autofree char *in_jail = path_clean(WORKSPACE, pointer);
	autofree char *worktrees = dir ? path_parent(dir) : NULL;

	if (!dir || !streq(path_name(worktrees), "worktrees") || !points_back(dir, codebase))
		return false;
	*out = (struct git_place){ take(dir), path_parent(worktrees),
				   path_clean(in_jail, "../..") };
	return !streq(out->common_dir_in_jail, "/");
}

bool git_find(const char *codebase, int codebase_fd, struct git_place *out)
{
	autofree char *line = read_pointer(codebase_fd, ".git");
	const char *pointer = line ? after_prefix(line, "gitdir: ") : NULL;

	if (!line && errno == EISDIR) {
		*out = (struct git_place){ .dir = path_join(codebase, ".git") };
		return true;
	}
	return pointer && find_worktree(codebase, pointer, out);
}

void git_place_free(struct git_place *place)
{
	free(place->dir);
	free(place->common_dir);
	free(place->common_dir_in_jail);
}

static uint32_t number_at(const struct git_index *index, size_t offset)
{
	uint32_t number;

	memcpy(&number, index->bytes.data + offset, sizeof number);
	return be32toh(number);
}

/* Version 4 gives each path as the number of bytes to cut from the last one, then what to add. */
static bool cut_path(struct git_index *index, size_t *at)
{
	size_t cut = 0;

	if (index->version < 4) {
		buf_resize(&index->path, 0);
		return true;
	}
	for (; *at < index->bytes.length && cut <= index->path.length; cut++) {
		unsigned char byte = (unsigned char)index->bytes.data[(*at)++];

		cut = cut << 7 | (byte & 0x7f);
		if (!(byte & 0x80) && cut <= index->path.length) {
			buf_resize(&index->path, index->path.length - cut);
			return true;
		}
	}
	return false;
}

bool git_index_next(struct git_index *index)
{
	const char *data = index->bytes.data;
	size_t start = index->at, flags = start + STAT_SIZE + index->hash_size, at = flags + 2;
	size_t stated;

	if (!index->left || at + 2 > index->bytes.length)
		return false;
	at += data[flags] & FLAG_EXTENDED ? 2 : 0;
	buf_resize(&index->content, 0);
	buf_add(&index->content, data + start + MODE_OFFSET, 4);
	buf_add(&index->content, data + start + STAT_SIZE, at - start - STAT_SIZE);
	if (!cut_path(index, &at))
		return false;
	buf_add_text(&index->path, data + at);
	at += strlen(data + at) + 1;
	stated = number_at(index, flags - 2) & 0xfff;
	if (stated != (index->path.length < 0xfff ? index->path.length : 0xfff))
		return false;
	index->at = index->version < 4 ? start + ((at - start + 7) & ~(size_t)7) : at;
	index->left--;
	return true;
}

static void rewind_index(struct git_index *index, size_t hash_size)
{
	index->hash_size = hash_size;
	index->left = number_at(index, 8);
	index->at = HEADER_SIZE;
	buf_resize(&index->path, 0);
}

bool git_index_open(int dir, const char *path, struct git_index *out)
{
	autoclose int fd = open_regular(dir, path);
	bool is_sha1;

	if (fd < 0 || read_all(fd, INDEX_MAX, &out->bytes) < 0 || out->bytes.length < HEADER_SIZE ||
	    memcmp(out->bytes.data, "DIRC", 4) != 0)
		return false;
	out->version = number_at(out, 4);
	/* The index does not name its hash. With the wrong one, no path has its stated length. */
	rewind_index(out, SHA1_SIZE);
	is_sha1 = git_index_next(out);
	rewind_index(out, is_sha1 ? SHA1_SIZE : SHA256_SIZE);
	return out->version >= 2 && out->version <= 4;
}

void git_index_free(struct git_index *index)
{
	buf_free(&index->bytes);
	buf_free(&index->path);
	buf_free(&index->content);
}

static bool same_bytes(const struct buf *a, const struct buf *b)
{
	return a->length == b->length && memcmp(a->data, b->data, a->length) == 0;
}

bool git_index_is_refresh(int old_dir, int new_dir, const char *name)
{
	scoped(git_index_free) struct git_index old = { 0 }, new = { 0 };

	if (!git_index_open(old_dir, name, &old) || !git_index_open(new_dir, name, &new))
		return false;
	while (git_index_next(&old))
		if (!git_index_next(&new) || !same_bytes(&old.path, &new.path) ||
		    !same_bytes(&old.content, &new.content))
			return false;
	return !old.left && !new.left;
}
