#include "jail/review/prune_applied.h"

#include "base/dir.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/apply/partial_layer.h"
#include "fsview/root/upper.h"
#include "jail/review/changeset.h"
#include "jail/review/git_review.h"
#include "jail/store/layer_merge.h"

#define NEEDS_PRUNE_FILE "unsettled"

int jail_lock_bases(const struct jail *jail, int how, struct layers *layers, struct bases *bases)
{
	autoclose int upper = open_or_make_dir(jail->dir, LAYER_UPPER, S_IRWXU);
	autoclose int dir = upper < 0 ? -1 : bases_lock(upper, how);
	struct error err;

	if (dir < 0)
		return -1;
	if (jail_open_layers(jail, layers, &err) < 0)
		return fail_with(err.errnum ? err.errnum : ENOENT);
	if (bases_read(layers->dirs, layers->count, bases) < 0)
		return -1;
	return take_fd(&dir);
}

/* A frozen copy never gets what was applied, so the layers have to keep that. */
int jail_mark_needs_prune(const struct jail *jail)
{
	if (record_is_frozen(&jail->record))
		return 0;
	return create_file(jail->dir, NEEDS_PRUNE_FILE, 0600, "");
}

bool jail_needs_prune(const struct jail *jail)
{
	return faccessat(jail->dir, NEEDS_PRUNE_FILE, F_OK, 0) == 0;
}

static bool is_apply_target(const struct changeset *changeset, const char *volume)
{
	changeset_each(target, changeset)
		if (streq(target->volume, volume))
			return true;
	return false;
}

static int keep_other_volumes(const struct changeset *changeset, int layer, struct error *err)
{
	scoped(strings_free) strings volumes = { 0 };

	if (layers_list_volumes(&changeset->layers, &volumes) < 0)
		return fail_errno(err, "read the jail's layers");
	vec_each(volume, &volumes) {
		if (is_apply_target(changeset, *volume))
			continue;
		if (layers_merge_volume(&changeset->layers, *volume, layer) < 0)
			return fail_errno(err, "keep the jail's %s", *volume);
	}
	return 0;
}

static int keep_repositories(struct partial_layer *layer, const struct apply_target *target,
			     struct error *err)
{
	scoped(strings_free) strings paths = { 0 };

	list_changed_repositories(target, &paths);
	vec_each(path, &paths)
		if (partial_layer_keep_repository(layer, target, *path) < 0)
			return fail_errno(err, "keep the jail's %.500s", *path);
	return 0;
}

static int fill_with_unapplied(int dir, void *context, struct error *err)
{
	const struct changeset *changeset = context;
	scoped(partial_layer_close) struct partial_layer layer = NO_PARTIAL_LAYER;
	const bool copies = false;

	if (keep_other_volumes(changeset, dir, err) < 0)
		return -1;
	if (partial_layer_open(dir, copies, &layer) < 0)
		return fail_errno(err, "keep the jail's base versions");
	changeset_each(target, changeset)
		if (keep_repositories(&layer, target, err) < 0)
			return -1;
	changeset_each(target, changeset)
		vec_each(change, &target->list)
			if (partial_layer_add(&layer, target, change) < 0)
				return fail_errno(err, "keep the jail's %.500s", change->path);
	if (partial_layer_finish(&layer) < 0)
		return fail_errno(err, "keep the jail's base versions");
	return 0;
}

static int rebuild_layers(struct jail *jail, const struct rules *scanned, struct error *err)
{
	scoped(changeset_close) struct changeset changeset = { 0 };
	struct layer_list list = { .baseline_ns = jail->record.layer_list.baseline_ns };
	autoclose int store_lock = store_hold(jail->store);

	if (store_lock < 0)
		return fail_errno(err, "lock the state directory");
	if (jail_commit_upper(jail, err) < 0)
		return -1;
	if (changeset_open(jail, &(struct changeset_options){ .scanned = scanned }, &changeset,
			   err) < 0)
		return -1;
	if (!changeset_count(&changeset, false))
		list.baseline_ns = realtime_ns();
	if (layer_list_add_layer(&list, jail->store, fill_with_unapplied, &changeset, err) < 0)
		return -1;
	jail->record.layer_list = list;
	return jail_save(jail, err);
}

/* The bases keep diff and apply right without it, so a failure does not stop the jail. */
void jail_prune_applied(struct jail *jail, const struct rules *scanned, strings *notices)
{
	struct error err;

	if (!jail_needs_prune(jail))
		return;
	/* The first release marked frozen jails too. */
	if (!record_is_frozen(&jail->record) && rebuild_layers(jail, scanned, &err) < 0) {
		strings_take(notices, xformat("the jail keeps its own copies of what was applied, "
					      "and will not see the host's edits to them: %s",
					      error_message(&err)));
		/* The next start may find room. */
		if (is_out_of_space(err.errnum))
			return;
	}
	unlinkat(jail->dir, NEEDS_PRUNE_FILE, 0);
}
