/* `reset`: returns a jail's files to a snapshot, or to the untouched codebase. */
#include "base/dir.h"
#include "base/fd.h"
#include "base/process.h"
#include "fsview/root/upper.h"
#include "jail/ops/internal.h"
#include "jail/review/interrupted_apply.h"
#include "jail/review/return_undone.h"
#include "jail/store/runtime_files.h"

/* On a full disk, what was discarded makes room. The mounts hold on to it until they are gone. */
static int save_making_room(struct jail *jail, const char *discarded, struct error *err)
{
	if (jail_save(jail, err) == 0)
		return 0;
	if (!is_out_of_space(err->errnum))
		return -1;
	if (runtime_await_mounts(jail->dir, err) < 0)
		return -1;
	remove_tree(jail->dir, LAYER_WORK);
	if (discarded)
		remove_tree(jail->store->trash, discarded);
	return jail_save(jail, err);
}

/* The upper and the layer list cannot both change in one atomic step. So if the list is to change,
 * the upper joins it first, and the new record drops both. If the disk has no room for that, the
 * upper is discarded at once. */
static int return_to(struct jail *jail, const struct layer_list *target, struct error *err)
{
	struct layer_list *layers = &jail->record.layer_list;
	bool has_same_layers = layer_list_has_same_layers(layers, target);
	autofree char *discarded = NULL;

	if (!has_same_layers && jail_has_upper(jail))
		jail_move_upper_to_layers(jail, err);
	discarded = store_discard(jail->store, jail->dir, LAYER_UPPER);
	if (!discarded && errno != ENOENT)
		return fail_errno(err, "reset the jail %s", jail->name);
	if (!has_same_layers || layers->baseline_ns != target->baseline_ns) {
		*layers = *target;
		if (save_making_room(jail, discarded, err) < 0)
			return fail_hint(err, "Run the reset again to finish it");
	}
	/* The upper has gone, so the next start need not wait for the old mounts. */
	runtime_forget(jail->dir);
	return 0;
}

static int read_target(const struct jail *jail, const char *label, struct snapshot *out,
		       struct error *err)
{
	if (label)
		return snapshot_read_checked(jail, label, out, err);
	/* A frozen copy is as old as the jail, whatever is reset. */
	if (record_is_frozen(&jail->record))
		out->layer_list.baseline_ns = jail->record.layer_list.baseline_ns;
	return 0;
}

static int reset(struct jail *jail, const char *label, struct error *err)
{
	struct snapshot target = { .layer_list.baseline_ns = realtime_ns() };
	autoclose int store_lock = -1;
	struct directory_id relocated_id;

	if (jail_lock_and_reload(jail, err) < 0)
		return -1;
	if (read_target(jail, label, &target, err) < 0)
		return -1;
	if (jail_stop_for_restart(jail, err) < 0)
		return -1;
	jail_recover_apply(jail);
	jail_forget_half_applied(jail);
	jail_note_reset(jail);
	store_lock = store_hold(jail->store);
	if (store_lock < 0)
		return fail_errno(err, "lock the state directory");
	relocated_id = jail_relocated_id(jail);
	if (return_to(jail, &target.layer_list, err) < 0)
		return -1;
	if (jail_restore_relocated_id(jail, relocated_id, err) < 0)
		return -1;
	close_fd(&store_lock);
	gc_in_background(jail->store);
	return 0;
}

int jail_reset(struct jail *jail, const char *label, struct error *err)
{
	scoped(audit_close) struct audit audit = NO_AUDIT;

	if (audit_begin(&audit, jail, "reset", audit_field("label", label), err) < 0)
		return -1;
	return audit_end(&audit, reset(jail, label, err));
}
