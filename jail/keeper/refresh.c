#include "jail/keeper/refresh.h"

#include <malloc.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/mount_calls.h"
#include "jail/deliver.h"

/* A command that is over by then never pays for the lookout. */
#define WATCH_AFTER_NS (20 * NS_PER_MS)
/* Nor does one wait at its end while a large codebase's is set up. */
#define WATCH_SLICE_NS NS_PER_MS
#define BLIND_INTERVAL_NS (500 * NS_PER_MS)
#define BLIND_REST_FACTOR 10

static uint64_t stamp_of(const struct view *view)
{
	struct stat st = { 0 };

	fstatat(view->codebase_fd, "..", &st, 0);
	return timespec_ns(st.st_mtim);
}

void refresher_init(struct refresher *refresher, struct jail *jail, const struct root *root)
{
	bool is_stored = jail->view.spec->stored;

	*refresher = (struct refresher){ jail, root, -1, { .fd = -1 }, UINT64_MAX };
	if (is_stored)
		refresher->stamp = stamp_of(&jail->view);
}

void refresher_begin(struct refresher *refresher)
{
	if (!refresher->jail->view.spec->stored)
		refresher->due_ns = monotonic_ns() + WATCH_AFTER_NS;
}

static int reconfigure(int overlay, bool read_only)
{
	autoclose int context = fspick(overlay, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

	if (context < 0 || (read_only && fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0))
		return -1;
	return fsconfig(context, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0);
}

/* A remount that changes nothing drops each cached name that is not in use. It has to come from
 * inside the jail's namespaces. */
static int drop_caches_of(const struct refresher *refresher, int overlay)
{
	int status;
	pid_t child = fork();

	if (child == 0) {
		if (setns(refresher->init_pidfd, CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
		    (reconfigure(overlay, false) == 0 ||
		     (errno == EROFS && reconfigure(overlay, true) == 0)))
			_exit(0);
		_exit(errno);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return -1;
	return status ? fail_with(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR) : 0;
}

int refresher_drop_caches(const struct refresher *refresher)
{
	return drop_caches_of(refresher, refresher->root->workspace);
}

/* A linked worktree's git folder is not watched, and has few names in use, so it is always stale.
 */
static void refresh_git_folder(const struct refresher *refresher)
{
	vec_each(attachment, &refresher->jail->view.attachments) {
		autoclose int overlay = attachment->part && streq(attachment->part, PART_GIT)
						? open_in_root(refresher->root->root,
							       attachment->destination, O_PATH)
						: -1;

		if (overlay >= 0)
			drop_caches_of(refresher, overlay);
	}
}

/* A folder that a process stands in keeps the layers that it had, and may not have had the mask.
 * What still shows there is deleted through the overlay, as a whiteout in the upper hides it as
 * well. It is noted like a deletion that was applied: no change, and gone at the next start. */
static int hide_by_deleting(const struct refresher *refresher, const char *path, struct buf *text,
			    unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autofree char *parent_path = path_parent(path);
	autoclose int parent = open_beneath(refresher->root->workspace, parent_path, O_PATH),
		      host = -1;
	const char *name = path_name(path);
	struct stat seen, theirs;
	bool is_folder;

	if (parent < 0 || fstatat(parent, name, &seen, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (host = open_beneath(refresher->jail->view.codebase_fd, path, O_PATH | O_NOFOLLOW)) <
		    0 ||
	    fstat(host, &theirs) < 0)
		return 0;
	is_folder = S_ISDIR(theirs.st_mode) && S_ISDIR(seen.st_mode);
	if (!is_folder &&
	    ((uint32_t)seen.st_ino != (uint32_t)theirs.st_ino || seen.st_mode != theirs.st_mode))
		return 0;
	if (is_folder && (depth > TREE_DEPTH_MAX || list_names(host, &names) < 0))
		return -1;
	vec_each(child, &names) {
		autofree char *child_path = path_join(path, *child);

		if (hide_by_deleting(refresher, child_path, text, depth + 1) < 0)
			return -1;
	}
	if (unlinkat(parent, name, is_folder ? AT_REMOVEDIR : 0) < 0)
		return is_folder || errno == ENOENT ? 0 : -1;
	note_applied(text, PART_WORKSPACE, path, &(struct version){ 0 }, 0);
	return 0;
}

static int hide_what_still_shows(const struct refresher *refresher, const strings *paths,
				 struct error *err)
{
	scoped(buf_free) struct buf text = { 0 };
	int result = 0;

	vec_each(path, paths)
		if (hide_by_deleting(refresher, *path, &text, 0) < 0)
			result = fail_errno(err, "hide %s, which the host has added", *path);
	if (text.length && jail_note_applied(refresher->jail, &text) < 0)
		return fail_errno(err, "note what the host has added");
	return result;
}

/* Returns whether the mask changed, or -1. */
static int rescan(struct refresher *refresher, strings *newly_hidden, struct error *err)
{
	struct view *view = &refresher->jail->view;
	size_t matchers = view->rules.matchers.count;
	int changed;

	if (view_scan(view, err) < 0)
		return -1;
	changed = mask_update(&view->scan.mask, refresher->root->mask, view->codebase_fd,
			      newly_hidden, err);
	scan_free(&view->scan);
	malloc_trim(0);
	if (view->rules.matchers.count == matchers || changed < 0)
		return changed;
	refresher->has_new_aliases = true;
	return aliases_write(refresher->jail->dir, &view->rules, err) ?: changed;
}

static void look_for_changes(struct refresher *refresher, uint64_t until_ns)
{
	const struct view *view = &refresher->jail->view;
	struct lookout *lookout = &refresher->lookout;
	uint64_t stamp;

	if (view->spec->stored) {
		stamp = stamp_of(view);
		lookout->is_stale |= stamp != refresher->stamp;
		lookout->needs_scan |= stamp != refresher->stamp;
		refresher->stamp = stamp;
	} else {
		lookout_set_up(lookout, view, until_ns);
		lookout_read(lookout, view);
		refresher_note_deletions(refresher);
	}
}

int refresh(struct refresher *refresher, bool for_command, struct error *err)
{
	scoped(strings_free) strings newly_hidden = { 0 };
	struct lookout *lookout = &refresher->lookout;
	uint64_t started = monotonic_ns(), took;
	int changed = 0;

	look_for_changes(refresher, for_command ? UINT64_MAX : started + WATCH_SLICE_NS);
	if (lookout->unwatched.count) {
		refresher->due_ns = started;
		return 0;
	}
	if (for_command)
		refresh_git_folder(refresher);
	refresher->due_ns = UINT64_MAX;
	if (lookout->needs_scan && !for_command && started < refresher->rest_until_ns) {
		refresher->due_ns = refresher->rest_until_ns;
		return 0;
	}
	if (lookout->needs_scan) {
		if ((changed = rescan(refresher, &newly_hidden, err)) < 0)
			return -1;
		took = monotonic_ns() - started;
		refresher->rest_until_ns = started + 2 * took;
		if (lookout->has_started && lookout->fd < 0)
			refresher->due_ns =
				started + MAX(BLIND_INTERVAL_NS, BLIND_REST_FACTOR * took);
		lookout->needs_scan = false;
	}
	if (changed || (for_command && (lookout->is_stale || lookout->replaced.count))) {
		if (refresher_drop_caches(refresher) < 0 || refresher_evict_stale(refresher) < 0)
			return fail_errno(err, "refresh the workspace");
		lookout->is_stale = false;
	}
	return hide_what_still_shows(refresher, &newly_hidden, err);
}

void refresher_note_deletions(struct refresher *refresher)
{
	scoped(layers_close) struct layers layers = { 0 };
	scoped(stack_close) struct stack stack = { 0 };
	scoped(buf_free) struct buf text = { 0 };
	struct stacked found;
	struct error ignored;

	if (refresher->lookout.deleted.count &&
	    jail_open_layers(refresher->jail, &layers, &ignored) == 0 &&
	    stack_open(layers.dirs, layers.count, PART_WORKSPACE, &stack) == 0) {
		vec_each(path, &refresher->lookout.deleted)
			if (stack_look_path(&stack, *path, &found) == 0 && found.st.st_mode)
				note_existed(&text, PART_WORKSPACE, *path);
		notes_append(layers.dirs[0], &text);
	}
	strings_free(&refresher->lookout.deleted);
}

void refresher_witness(const struct refresher *refresher)
{
	scoped(review_close) struct review review = { 0 };
	struct error ignored;

	if ((refresher->lookout.fd < 0 || refresher->lookout.unwatched.count) &&
	    !refresher->jail->record.stored &&
	    review_open(refresher->jail, &(struct review_order){ .skip_comparing = true }, &review,
			&ignored) == 0)
		review_witness(&review);
}
