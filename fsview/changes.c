#include "fsview/changes.h"

#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "fsview/git.h"

struct comparison {
	struct buf path;
	changes *out;
	struct error *err;
};

/* One directory on both sides. Either descriptor is -1 where that side has none. */
struct pair {
	int upper, lower;
	bool opaque; /* the lower's entries do not show through */
	const struct cursor *cursor;
	unsigned depth;
};

char change_status(const struct change *change)
{
	if (!change->old_mode || !change->new_mode)
		return change->old_mode ? 'D' : 'A';
	return (change->old_mode ^ change->new_mode) & S_IFMT ? 'T' : 'M';
}

size_t git_folder_length(const char *path)
{
	for (const char *name = path; name; name = strchr(name, '/')) {
		name += *name == '/';
		if (strncasecmp(name, ".git", 4) == 0 && (!name[4] || name[4] == '/'))
			return (size_t)(name + 4 - path);
	}
	return 0;
}

static void note(struct comparison *comparison, mode_t old_mode, mode_t new_mode)
{
	vec_push(comparison->out,
		 (struct change){ xstrdup(comparison->path.data), old_mode, new_mode });
}

/* 1 or 0, or -1 with errno. */
static int same_contents(int a, int b)
{
	char left[32768], right[sizeof left];

	for (;;) {
		ssize_t size = read_full(a, left, sizeof left),
			other = read_full(b, right, sizeof right);

		if (size < 0 || other < 0)
			return -1;
		if (size != other || memcmp(left, right, (size_t)size) != 0)
			return 0;
		if (!size)
			return 1;
	}
}

static int same_file(const struct pair *pair, const char *name)
{
	autoclose int old = open_regular(pair->lower, name), new = open_regular(pair->upper, name);

	return old < 0 || new < 0 ? -1 : same_contents(old, new);
}

static bool same_link(const struct pair *pair, const char *name)
{
	autofree char *old = read_link(pair->lower, name), *new = read_link(pair->upper, name);

	return old && new &&streq(old, new);
}

static int is_unchanged(struct comparison *comparison, const struct pair *pair, const char *name,
			const struct stat *old, const struct stat *new)
{
	if (S_ISREG(old->st_mode) && S_ISREG(new->st_mode) && streq(name, "index") &&
	    git_folder_length(comparison->path.data) &&
	    git_index_is_refresh(pair->lower, pair->upper, name))
		return 1;
	if (old->st_mode != new->st_mode || old->st_size != new->st_size)
		return 0;
	if (S_ISLNK(new->st_mode))
		return same_link(pair, name);
	return S_ISREG(new->st_mode) ? same_file(pair, name) : 1;
}

/* Leaves st_mode 0 if there is no such entry. */
static int look(int dir, const char *name, struct stat *st)
{
	if (dir >= 0 && fstatat(dir, name, st, AT_SYMLINK_NOFOLLOW) == 0)
		return 0;
	*st = (struct stat){ 0 };
	return dir < 0 || errno == ENOENT ? 0 : -1;
}

static bool is_opaque(int dir)
{
	char value;

	return fgetxattr(dir, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

static int compare_entries(struct comparison *comparison, const struct pair *pair);

static int compare_directory(struct comparison *comparison, const struct pair *parent,
			     const char *name, const struct cursor *cursor, mode_t old, mode_t new)
{
	autoclose int lower = S_ISDIR(old) ? open_dir(parent->lower, name) : -1;
	autoclose int upper = S_ISDIR(new) ? open_dir(parent->upper, name) : -1;
	bool hidden = is_absent(cursor->verdict);

	if ((S_ISDIR(old) && lower < 0 && !hidden) || (S_ISDIR(new) && upper < 0))
		return -1;
	if (old && new && (S_ISDIR(old) != S_ISDIR(new))) {
		if (!hidden)
			note(comparison, old, 0);
		note(comparison, 0, new);
	} else if (old != new && !(old && hidden)) {
		note(comparison, old, new);
	}
	return compare_entries(comparison,
			       &(struct pair){ upper, lower,
					       parent->opaque || upper < 0 || is_opaque(upper),
					       cursor, parent->depth + 1 });
}

static int compare_entry(struct comparison *comparison, const struct pair *pair, const char *name)
{
	scoped(cursor_free) struct cursor cursor = { 0 };
	struct stat old, new;
	int unchanged;

	cursor_step(pair->cursor, name, &cursor);
	if (look(cursor.verdict.rule == &built_in_secret ? -1 : pair->lower, name, &old) < 0 ||
	    look(pair->upper, name, &new) < 0)
		return -1;
	if (S_ISCHR(new.st_mode) && !new.st_rdev)
		new.st_mode = 0;
	/* What the jail could not see, it has not changed or deleted. */
	if (is_hidden(cursor.verdict) && !S_ISDIR(old.st_mode))
		old.st_mode = 0;
	if (S_ISDIR(old.st_mode) || S_ISDIR(new.st_mode))
		return compare_directory(comparison, pair, name, &cursor, old.st_mode, new.st_mode);
	if (!old.st_mode && !new.st_mode)
		return 0;
	unchanged = is_unchanged(comparison, pair, name, &old, &new);
	if (!unchanged)
		note(comparison, old.st_mode, new.st_mode);
	return unchanged < 0 ? -1 : 0;
}

static int add_names(int dir, strings *names)
{
	scoped(listing_free) struct listing listing = { 0 };

	if (dir >= 0 && list_dir(dir, &listing) < 0)
		return -1;
	vec_each(entry, &listing.entries)
		strings_add(names, entry->name);
	return 0;
}

static int compare_entries(struct comparison *comparison, const struct pair *pair)
{
	scoped(strings_free) strings names = { 0 };

	if (pair->depth > TREE_DEPTH_MAX)
		return fail_with(ENAMETOOLONG);
	if (add_names(pair->upper, &names) < 0 ||
	    (pair->opaque && add_names(pair->lower, &names) < 0))
		return -1;
	strings_sort(&names);
	vec_each(name, &names) {
		size_t length = path_push(&comparison->path, *name);

		if ((name == names.at || !streq(name[-1], *name)) &&
		    compare_entry(comparison, pair, *name) < 0)
			return -1;
		buf_resize(&comparison->path, length);
	}
	return 0;
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return strcmp(a->path, b->path) ?: !!a->new_mode - !!b->new_mode;
}

int changes_find(int upper, int codebase, const struct rules *rules, changes *out,
		 struct error *err)
{
	struct comparison comparison = { .out = out, .err = err };
	scoped(cursor_free) struct cursor root;
	int result;

	cursor_at(&root, rules, "");
	result = compare_entries(&comparison, &(struct pair){ upper, codebase, false, &root, 0 });
	if (result < 0)
		error_set(err, errno, "cannot compare %s", buf_text(&comparison.path));
	buf_free(&comparison.path);
	vec_sort(out, compare_changes);
	return result;
}

void changes_free(changes *list)
{
	vec_each(change, list)
		free(change->path);
	vec_free(list);
}
