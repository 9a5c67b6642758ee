/* Turns the differences between a jail and the host into what the jail did, by comparing each side
 * with the base. Files are compared by their contents, and directories by their identity. */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "fsview/apply/apply_target.h"
#include "fsview/apply/git_role.h"
#include "fsview/git/repository.h"
#include "fsview/patch/blob.h"
#include "fsview/patch/line_diff.h"

/* The one or two changes at a path. Where a file and a directory swap, there are two. */
struct path_changes {
	struct change *first, *last;
	const struct version *host, *jail;
};

static bool same_contents(const struct apply_target *target, const char *path, int a, int b)
{
	if (a < 0 || b < 0)
		return false;
	return handles_same_contents(a, b, git_path_is_index(target->volume, path)) == 1;
}

static bool has_contents(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

static bool jail_has_base(const struct apply_target *target, const struct path_changes *at,
			  const struct base *base)
{
	mode_t mode = base->version.mode;
	autoclose int original = -1, ours = -1;

	if (base->certainty == BASE_UNKNOWN)
		return false;
	/* If both sides have made a directory here, it keeps the host's mode, unless the host's is
	 * from an apply that was killed before it set that. */
	if (S_ISDIR(at->host->mode) && S_ISDIR(at->jail->mode) && !S_ISDIR(mode))
		return !apply_target_is_half_applied(target, at->last->path);
	if (mode != at->jail->mode && mode != applied_mode(at->jail->mode))
		return false;
	if (!has_contents(mode))
		return true;
	original = apply_target_open_old(target, at->last->path, &base->version);
	ours = apply_target_open_new(target, at->last);
	return same_contents(target, at->last->path, original, ours);
}

static bool was_applied_by_first_release(const struct apply_target *target,
					 const struct path_changes *at, const struct base *base)
{
	const struct note *note = notes_find(target->notes, target->volume, at->last->path);
	autoclose int ours = -1;

	if (!note || base->is_applied)
		return false;
	if (S_ISREG(at->jail->mode))
		ours = apply_target_open_new(target, at->last);
	return note_says_applied(note, at->jail, ours);
}

static bool host_has_base(const struct apply_target *target, const struct path_changes *at,
			  const struct version *base)
{
	const char *path = at->first->path;
	autoclose int original = -1, theirs = -1;

	/* A directory's mode matters only if the jail keeps the directory. */
	if (S_ISDIR(base->mode) && S_ISDIR(at->host->mode) && !S_ISDIR(at->jail->mode))
		return true;
	if (base->mode != at->host->mode)
		return false;
	if (!has_contents(base->mode))
		return true;
	original = apply_target_open_old(target, path, base);
	if (original < 0)
		return version_is_same_file(base, at->host) && base->ctime_ns == at->host->ctime_ns;
	theirs = open_handle(target->host, path);
	return same_contents(target, path, original, theirs);
}

/* If the jail's file has every line of the host's, it has overwritten nothing. */
static bool only_adds_lines(const struct apply_target *target, const struct path_changes *at,
			    const struct version *base)
{
	scoped(buf_free) struct buf before = { 0 }, after = { 0 };
	scoped(line_diff_free) struct line_diff diff = { 0 };
	autoclose int original = -1, ours = -1;

	if (!S_ISREG(base->mode) || !S_ISREG(at->jail->mode))
		return false;
	original = apply_target_open_old(target, at->last->path, base);
	ours = apply_target_open_new(target, at->last);
	if (read_handle(original, BLOB_HELD_MAX, &before) < 0)
		return false;
	if (read_handle(ours, BLOB_HELD_MAX, &after) < 0)
		return false;
	if (!line_diff_find(&before, &after, &diff))
		return false;
	for (int i = 0; i < diff.old.count; i++)
		if (diff.old.at[i].changed)
			return false;
	return true;
}

static enum conflict conflict_at(const struct apply_target *target, const struct path_changes *at,
				 const struct base *base)
{
	/* A directory that the host lacks is judged by the files that the jail has in it. */
	if (!at->host->mode && S_ISDIR(at->jail->mode))
		return CONFLICT_NONE;
	if (base->certainty == BASE_UNKNOWN)
		return at->host->mode ? CONFLICT_UNKNOWN_BASE : CONFLICT_DELETED;
	if (!at->host->mode)
		return base->version.mode ? CONFLICT_DELETED : CONFLICT_NONE;
	if (!base->version.mode)
		return CONFLICT_ADDED;
	/* git reads a ref or the index under a lock before it writes it. */
	if (base->certainty == BASE_UNCONFIRMED &&
	    !git_path_is_inside(target->volume, at->first->path) &&
	    !only_adds_lines(target, at, &base->version))
		return CONFLICT_UNREAD;
	return host_has_base(target, at, &base->version) ? CONFLICT_NONE : CONFLICT_EDITED;
}

static struct version shown_base(const struct apply_target *target, const struct path_changes *at,
				 const struct base *base)
{
	autoclose int original = -1;

	if (base->certainty == BASE_UNKNOWN)
		return *at->host;
	if (!has_contents(base->version.mode))
		return base->version;
	original = apply_target_open_old(target, at->first->path, &base->version);
	return original >= 0 ? base->version : *at->host;
}

static void annotate(const struct apply_target *target, const struct path_changes *at,
		     const struct base *base)
{
	const char *path = at->first->path;
	struct version shown = shown_base(target, at, base);
	bool has_host = target->host >= 0;
	enum conflict conflict = has_host ? conflict_at(target, at, base) : CONFLICT_NONE;
	/* This comes before the check of the base's parent. A move between the two then fails that
	 * check, and a later one fails the transaction's. */
	struct ancestor host_parent = ancestor_nearest(target->host, path);
	bool has_moved = has_host && !ancestor_is_in_place(target->host, path, &base->parent);

	for (struct change *change = at->first; change <= at->last; change++) {
		bool is_new_directory = S_ISDIR(change->new.mode) && !change->old.mode;
		mode_t own_side = change->new.mode ? change->new.mode : change->old.mode;
		bool has_base = at->first == at->last || S_ISDIR(own_side) == S_ISDIR(shown.mode);

		change->base = has_base ? shown : (struct version){ 0 };
		change->record = *base;
		change->conflict = conflict;
		change->host_parent = host_parent;
		change->has_moved_parent = has_moved && !is_new_directory;
	}
}

struct sifting {
	const struct apply_target *target;
	bool *is_kept; /* for each change */
};

static bool *kept_flag(const struct sifting *sifting, const struct change *change)
{
	return &sifting->is_kept[change - sifting->target->list.at];
}

/* A file cannot be applied without its directories, even if the jail has left those alone. */
static void keep_parents(const struct sifting *sifting, const char *path)
{
	const changes *list = &sifting->target->list;
	autofree char *parent = path_parent(path);
	const bool is_deletion = true;
	const struct change *making = changes_lookup(list, parent, !is_deletion);
	const struct change *removal = changes_lookup(list, parent, is_deletion);

	if (!making || making->old.mode || *kept_flag(sifting, making))
		return;
	*kept_flag(sifting, making) = true;
	if (removal)
		*kept_flag(sifting, removal) = true;
	keep_parents(sifting, parent);
}

static bool is_in_deleted_directory(const struct sifting *sifting, const char *path)
{
	autofree char *parent = path_parent(path);
	const bool is_deletion = true;
	const struct change *removal = changes_lookup(&sifting->target->list, parent, is_deletion);

	return removal && *kept_flag(sifting, removal);
}

static void sift(const struct sifting *sifting, const struct path_changes *at)
{
	const struct apply_target *target = sifting->target;
	const char *path = at->first->path;
	struct base base = apply_target_base(target, path);
	bool is_kept;

	/* A base may have been saved before a link came to hide its path. */
	if (!S_ISDIR(base.version.mode) && is_hidden(rules_judge(target->rules, path)))
		base = (struct base){ .parent = base.parent };
	annotate(target, at, &base);
	is_kept = !jail_has_base(target, at, &base) &&
		  !was_applied_by_first_release(target, at, &base);
	if (!base.version.mode && !at->jail->mode && is_in_deleted_directory(sifting, path)) {
		at->first->conflict = CONFLICT_ADDED_BENEATH;
		is_kept = true;
	}
	if (!is_kept && !at->last->is_too_deep)
		return;
	*kept_flag(sifting, at->first) = true;
	*kept_flag(sifting, at->last) = true;
	if (at->jail->mode)
		keep_parents(sifting, path);
}

/* A running jail can delete a file after the comparison has found it. That deletion is left for the
 * next apply, as two changes at one path would read as a file and a directory that swap. */
static void add_deletion(const struct apply_target *target, const char *path,
			 const struct version *old, changes *out)
{
	const bool is_deletion = true;

	if (changes_lookup(&target->list, path, !is_deletion))
		return;
	vec_push(out, (struct change){ .path = xstrdup(path), .old = *old });
}

/* overlayfs makes a whiteout only if it finds the name in a lower layer. A frozen copy never gets
 * what was applied, and nor does a directory that has been in use since before the host had it. So
 * there, deleting an applied file leaves no trace but its base. */
static void add_if_withdrawn(const struct apply_target *target, const char *path, changes *out)
{
	struct version on_host, in_copy = { 0 };
	struct overlay_entry ours;

	if (is_hidden(rules_judge(target->rules, path)))
		return;
	if (overlay_reader_look_path(&target->new, path, &ours) < 0)
		return;
	if (ours.st.st_mode || ours.is_removed)
		return;
	if (target->frozen_copy >= 0)
		version_at(target->frozen_copy, path, IN_FROZEN_COPY, &in_copy);
	version_at(target->host, path, IN_CODEBASE, &on_host);
	if (on_host.mode && !in_copy.mode)
		add_deletion(target, path, &on_host, out);
}

/* Without the host's directory, only the bases can tell what the jail has deleted. */
static void add_if_deleted(const struct apply_target *target, const char *path,
			   const struct base *base, changes *out)
{
	struct overlay_entry ours;

	if (is_hidden(rules_judge(target->rules, path)))
		return;
	if (overlay_reader_look_path(&target->new, path, &ours) == 0 && ours.is_removed)
		add_deletion(target, path, &base->version, out);
}

static void add_unmarked_deletions(struct apply_target *target)
{
	changes deletions = { 0 };
	struct base *end;
	const struct base *base = bases_beneath(target->bases, target->volume, "", &end);

	for (; base != end; base++) {
		const char *path = path_under(target->volume, base->key);

		if (base->version.mode && target->host < 0)
			add_if_deleted(target, path, base, &deletions);
		else if (base->version.mode && base->is_applied)
			add_if_withdrawn(target, path, &deletions);
	}
	vec_each(note, target->notes) {
		const char *path = path_under(target->volume, note->key);

		if (!path || target->frozen_copy < 0 || !note->applied_ns)
			continue;
		if (note_says_existed(note) && !bases_find(target->bases, target->volume, path))
			add_if_withdrawn(target, path, &deletions);
	}
	vec_each(deletion, &deletions)
		vec_push(&target->list, *deletion);
	vec_free(&deletions);
	changes_sort(&target->list);
}

void apply_target_find_conflicts(struct apply_target *target)
{
	changes *list = &target->list;
	autofree bool *is_kept = NULL;
	size_t kept = 0;

	add_unmarked_deletions(target);
	is_kept = xcalloc(list->count, sizeof *is_kept);
	for (size_t i = 0; i < list->count; i++) {
		struct path_changes at = { .first = &list->at[i] };

		if (i + 1 < list->count && streq(list->at[i].path, list->at[i + 1].path))
			i++;
		at.last = &list->at[i];
		at.host = &at.first->old;
		at.jail = &at.last->new;
		sift(&(struct sifting){ .target = target, .is_kept = is_kept }, &at);
	}
	for (size_t i = 0; i < list->count; i++) {
		if (is_kept[i])
			list->at[kept++] = list->at[i];
		else
			free(list->at[i].path);
	}
	list->count = kept;
}

static char *moved_parent_reason(const struct apply_target *target, const struct change *change)
{
	autofree char *parent = xstrndup(change->path, change->record.parent.length);
	autofree char *shown = apply_target_shown_path(target, parent);

	if (!*shown)
		return xstrdup("the host has replaced the codebase with another directory");
	return xformat("the host has moved, removed or replaced the directory %s", shown);
}

char *apply_target_conflict_reason(const struct apply_target *target, const struct change *change)
{
	static const char *const reasons[] = {
		[CONFLICT_EDITED] = "the host has changed it too",
		[CONFLICT_DELETED] = "the host has deleted it",
		[CONFLICT_ADDED] = "the host has added it too",
		[CONFLICT_ADDED_BENEATH] =
			"the host has added it to a directory that the jail deleted",
		[CONFLICT_UNREAD] = "the host changed it while a command was running, and the jail "
				    "may not have read that before changing it",
		[CONFLICT_UNKNOWN_BASE] = "the host has changed it too, and the version that the "
					  "jail started from is not known",
	};

	enum git_role role = git_role_of(&target->git, change).role;

	if (role == GIT_ROLE_STATE || role == GIT_ROLE_DROPPED || role == GIT_ROLE_SCRATCH)
		return NULL;
	if (change->conflict)
		return xstrdup(reasons[change->conflict]);
	return change->has_moved_parent ? moved_parent_reason(target, change) : NULL;
}
