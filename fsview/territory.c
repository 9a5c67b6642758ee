#include "fsview/territory.h"

#include "base/copy.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

#define FNV_BASIS 0xcbf29ce484222325ull
#define FNV_PRIME 0x100000001b3ull

static uint64_t nanoseconds(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static const struct note *note_of(const struct territory *territory, const char *path)
{
	return notes_find(territory->notes, territory->part, path);
}

static int compare_paths(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

bool territory_copy_has(const struct territory *territory, const char *path)
{
	autoclose int copy = territory->copy_path ? open_dir(AT_FDCWD, territory->copy_path) : -1;
	autoclose int there = copy < 0 ? -1 : open_beneath(copy, path, O_PATH | O_NOFOLLOW);

	return there >= 0;
}

static bool host_once_had(const struct territory *territory, const char *path)
{
	const struct note *note = note_of(territory, path);

	return note && (note->applied_ns || note_says_existed(note))
		       ? note_says_existed(note)
		       : territory_copy_has(territory, path);
}

uint64_t territory_digest(const struct territory *territory, const char *path,
			  const struct version *version)
{
	autoclose int file =
		S_ISREG(version->mode)
			? open_regular(version_root(&territory->new, -1, version), path)
			: -1;
	uint64_t digest = FNV_BASIS;
	unsigned char bytes[32768];

	for (ssize_t size; file >= 0 && (size = read_full(file, bytes, sizeof bytes)) > 0;)
		for (ssize_t i = 0; i < size; i++)
			digest = (digest ^ bytes[i]) * FNV_PRIME;
	return digest;
}

static bool is_settled(const struct territory *territory, const struct change *change)
{
	const struct change *next = change + 1, *end = territory->list.at + territory->list.count;
	const struct version *ours =
		next < end && streq(change->path, next->path) ? &next->new : &change->new;
	const struct note *note = note_of(territory, change->path);

	/* The jail cannot have deleted what it never had. */
	if (!ours->mode && (change->is_unseen || territory->copy_path) &&
	    !host_once_had(territory, change->path))
		return true;
	if (!note || (!note->applied_ns && !(S_ISDIR(change->old.mode) && S_ISDIR(ours->mode))) ||
	    !note_covers(note, ours))
		return false;
	/* Tools such as tar set the same size and time on other contents. */
	return !S_ISREG(ours->mode) || nanoseconds(ours->ctime) < note->applied_ns ||
	       note_has_digest(note, territory_digest(territory, change->path, ours));
}

static void keep_with_parents(const changes *list, const struct change *change, bool *is_kept)
{
	autofree char *path = path_parent(change->path);
	const struct change *parent = bsearch(&(struct change){ path }, list->at, list->count,
					      sizeof *list->at, compare_paths);

	is_kept[change - list->at] = true;
	if (parent && change->new.mode && !parent->old.mode && !is_kept[parent - list->at])
		keep_with_parents(list, parent, is_kept);
}

/* What was applied and has stayed in the layers is the host's to change again, and so is the mode
 * of a folder that the jail has left as it was. */
static void drop_settled(struct territory *territory)
{
	changes *list = &territory->list;
	autofree bool *is_kept = xcalloc(list->count, sizeof *is_kept);
	size_t kept = 0;

	vec_each(change, list)
		if (!is_settled(territory, change))
			keep_with_parents(list, change, is_kept);
	for (size_t i = 0; i < list->count; i++)
		if (is_kept[i])
			list->at[kept++] = list->at[i];
		else
			free(list->at[i].path);
	list->count = kept;
}

int territory_compare(struct territory *territory, struct error *err)
{
	if (changes_find(&(struct comparison){ &territory->old, &territory->new, territory->host,
					       territory->rules },
			 &territory->list, err) < 0)
		return -1;
	if (!territory->old.count)
		drop_settled(territory);
	return 0;
}

void territory_close(struct territory *territory)
{
	str_replace(&territory->host_path, NULL);
	str_replace(&territory->copy_path, NULL);
	close_fd(&territory->host);
	stack_close(&territory->old);
	stack_close(&territory->new);
	changes_free(&territory->list);
}

char *territory_shown_path(const struct territory *territory, const char *path)
{
	return path_join(territory->prefix, path);
}

/* The next name of the path, from `at` on, that is `name`; or NULL. */
static const char *find_name(const char *at, const char *name)
{
	size_t length = strlen(name);

	for (; at; at = strchr(at, '/')) {
		at += *at == '/';
		if (strncasecmp(at, name, length) == 0 && (!at[length] || at[length] == '/'))
			return at;
	}
	return NULL;
}

static bool jail_has(const struct territory *territory, const char *path)
{
	struct stacked found;

	return stack_look_path(&territory->new, path, &found) < 0 || found.st.st_mode ||
	       (!found.is_removed &&
		faccessat(territory->host, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
}

/* git takes a folder with a HEAD for a repository, whatever it is called. */
static bool is_in_bare_repository(const struct territory *territory, const char *path)
{
	static const char *const names[] = { "config", "config.worktree", "commondir", "hooks" };

	array_each(name, names) {
		autofree char *beside =
			streq(path_name(path), "HEAD")
				? xformat("%.*s%s", (int)(path_name(path) - path), path, *name)
				: NULL;

		if (beside && jail_has(territory, beside))
			return true;
		for (const char *at = path; (at = find_name(at, *name)); at = strchr(at, '/')) {
			autofree char *head = xformat("%.*sHEAD", (int)(at - path), path);

			if (jail_has(territory, head))
				return true;
		}
	}
	return false;
}

/* All that can make the owner's next git command run a program, or read another folder. */
static const char *git_danger(const struct territory *territory, const struct change *change)
{
	static const char *const settings[] = { "config",	   "config.worktree",
						"commondir",	   "gitdir",
						"alternates",	   "attributes",
						"git-rebase-todo", "todo" };
	autofree char *path = territory_shown_path(territory, change->path);
	const char *inside = path + git_folder_length(path);

	if (change_is_directory(change))
		return NULL;
	if (inside == path)
		return is_in_bare_repository(territory, path)
			       ? "it configures a bare git repository"
			       : NULL;
	if (strcasecmp(path_name(path), ".git") == 0 || S_ISLNK(change->new.mode))
		return "it points git to another place";
	/* A branch may have any name. */
	if ((after_prefix(inside, "/refs/") || after_prefix(inside, "/logs/")) &&
	    !git_folder_length(inside))
		return NULL;
	if (find_name(inside, "hooks"))
		return "it is a git hook";
	array_each(name, settings)
		if (strcasecmp(path_name(path), *name) == 0)
			return "it is git configuration";
	return NULL;
}

char *territory_objection(const struct territory *territory, const struct change *change,
			  bool is_named)
{
	struct verdict verdict = rules_judge(territory->rules, change->path);
	const char *danger = is_named ? NULL : git_danger(territory, change);
	autofree char *reason = NULL;

	if (verdict.level == LEVEL_WRITE && !verdict.secret)
		return danger ? xformat("%s. Name the path to apply it", danger) : NULL;
	reason = verdict_reason(verdict);
	return xformat("%s: %s",
		       verdict.secret ? "it is never applied" : "the rules do not allow it",
		       reason);
}

static bool is_past_baseline(const struct territory *territory, const char *path,
			     struct timespec ctime)
{
	const struct note *note = note_of(territory, path);

	return nanoseconds(ctime) >
	       (note && note->applied_ns ? note->applied_ns : territory->baseline_ns);
}

/* A name made in a folder moves both of its times. Renaming the folder, or a chmod, moves only one.
 */
static bool folder_itself_changed(const struct territory *territory, const char *path,
				  const struct version *folder)
{
	return is_past_baseline(territory, path, folder->ctime) &&
	       nanoseconds(folder->ctime) != nanoseconds(folder->mtime);
}

/* The files in a folder that the host has moved here keep their old times. A folder that was seen
 * here before, by its inode, has not come that way. */
static bool may_have_been_moved_here(const struct territory *territory, const char *path)
{
	autofree char *parent = path_parent(path);
	struct stat st;
	ino_t inode;

	if (!*parent || fstatat(territory->host, parent, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return false;
	inode = note_folder_inode(note_of(territory, parent));
	return (inode ? inode != st.st_ino
		      : folder_itself_changed(
				territory, parent,
				(struct version[]){ version_of(&st, IN_CODEBASE) })) ||
	       may_have_been_moved_here(territory, parent);
}

bool territory_has_conflict(const struct territory *territory, const struct change *change)
{
	/* The host has deleted what the jail has edited. */
	if (!change->old.mode)
		return !S_ISDIR(change->new.mode) && host_once_had(territory, change->path);
	/* What is in a folder has its own turn. */
	if (S_ISDIR(change->old.mode))
		return change->new.mode &&folder_itself_changed(territory, change->path,
								&change->old);
	return is_past_baseline(territory, change->path, change->old.ctime) ||
	       may_have_been_moved_here(territory, change->path);
}

/* Makes the folders above `path` in the new layer, each like the one that the jail has. */
static int open_parent(const struct territory *territory, const char *path, int to)
{
	autofree char *parent = path_parent(path);
	int dir = open_beneath(to, parent, O_RDONLY | O_DIRECTORY);
	autoclose int above = -1;
	struct stacked found;

	if (dir >= 0 || errno != ENOENT)
		return dir;
	if ((above = open_parent(territory, parent, to)) < 0 ||
	    stack_look_path(&territory->new, parent, &found) < 0)
		return -1;
	if (!S_ISDIR(found.st.st_mode))
		return fail_with(ENOTDIR);
	if (mkdirat(above, path_name(parent), S_IRWXU) < 0 ||
	    (dir = open_dir(above, path_name(parent))) < 0)
		return -1;
	copy_attributes(&found.st, dir);
	return dir;
}

static int write_change(const struct territory *territory, const struct change *change, int to)
{
	autofree char *child = path_join(change->path, "."),
		      *parent_path = path_parent(change->path);
	autoclose int parent =
		open_parent(territory, S_ISDIR(change->new.mode) ? child : change->path, to);
	autoclose int source = -1;
	struct stacked found;

	/* What lay in a folder that is gone needs no whiteout of its own. */
	if (parent < 0)
		return errno == ENOTDIR || errno == ELOOP ? 0 : -1;
	if (S_ISDIR(change->new.mode))
		return 0;
	if (!change->new.mode) {
		if (stack_look_path(&territory->new, change->path, &found) < 0)
			return -1;
		return found.st.st_mode ? 0 : make_whiteout(parent, path_name(change->path));
	}
	source = open_beneath(version_root(&territory->new, -1, &change->new), parent_path, O_PATH);
	return source < 0 ? -1
			  : linkat(source, path_name(change->path), parent, path_name(change->path),
				   0);
}

int territory_write_layer(const struct territory *territory, const changes *kept, int to)
{
	struct stat root;

	vec_each(change, kept)
		if (write_change(territory, change, to) < 0)
			return -1;
	return fstat(territory->new.dirs[0].fd, &root) < 0 ? -1 : copy_attributes(&root, to);
}

struct witness {
	const struct territory *territory;
	struct buf path;
	struct buf *text;
};

static int witness_directory(struct witness *witness, const struct stack *stack, int host,
			     unsigned depth);

static int witness_entry(struct witness *witness, const struct stack *stack, int host,
			 const char *name, unsigned depth)
{
	const struct territory *territory = witness->territory;
	scoped(stack_close) struct stack child = { 0 };
	autoclose int dir = -1;
	struct stacked ours;
	struct stat theirs;

	if (fstatat(host, name, &theirs, AT_SYMLINK_NOFOLLOW) < 0 ||
	    stack_look(stack, name, &ours) < 0 || !ours.st.st_mode)
		return 0;
	if (!note_of(territory, witness->path.data)) {
		if (!S_ISDIR(theirs.st_mode))
			note_existed(witness->text, territory->part, witness->path.data);
		else if (theirs.st_mode == ours.st.st_mode &&
			 !folder_itself_changed(
				 territory, witness->path.data,
				 (struct version[]){ version_of(&theirs, IN_CODEBASE) }))
			note_folder(witness->text, territory->part, witness->path.data, &theirs);
	}
	if (!S_ISDIR(ours.st.st_mode) || depth == TREE_DEPTH_MAX ||
	    (dir = open_dir(host, name)) < 0)
		return 0;
	return stack_enter(stack, name, &child) < 0
		       ? -1
		       : witness_directory(witness, &child, dir, depth + 1);
}

static int witness_directory(struct witness *witness, const struct stack *stack, int host,
			     unsigned depth)
{
	scoped(strings_free) strings names = { 0 };

	if (stack_add_names(stack, &names) < 0)
		return -1;
	strings_sort_unique(&names);
	vec_each(name, &names) {
		size_t length = path_push(&witness->path, *name);

		if (witness_entry(witness, stack, host, *name, depth) < 0)
			return -1;
		buf_resize(&witness->path, length);
	}
	return 0;
}

int territory_witness(const struct territory *territory, struct buf *text)
{
	struct witness witness = { territory, .text = text };
	int result = witness_directory(&witness, &territory->new, territory->host, 0);

	buf_free(&witness.path);
	return result;
}
