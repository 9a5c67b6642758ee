#include "jail/store/durability.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "jail/store/snapshots.h"

int jail_sync(struct jail *jail, struct error *err)
{
	/* Read before the sync, which may miss what is written while it runs. */
	uint64_t now = realtime_ns();

	/* Before the save, or the record could vouch for files that a power cut then loses. */
	if (store_sync(jail->store, err) < 0)
		return -1;
	jail->record.synced_ns = now;
	return jail_save(jail, err);
}

bool jail_overlaps_unsynced_window(const struct jail *jail, uint64_t earliest_ns,
				   uint64_t latest_ns)
{
	return latest_ns > jail->record.unsynced_window.from_ns &&
	       earliest_ns < jail->record.unsynced_window.until_ns;
}

static bool has_unsynced_layer(const struct jail *jail)
{
	const struct layer_list *list = &jail->record.layer_list;
	autoclose int newest = -1;
	struct stat st;

	if (!list->count)
		return false;
	newest = store_open_item(jail->store, STORE_LAYERS, list->layers[0].id);
	if (newest < 0 || fstat(newest, &st) < 0)
		return true;
	return timespec_ns(st.st_ctim) > jail->record.synced_ns;
}

static bool has_unsynced_snapshot(const struct jail *jail)
{
	scoped(strings_free) strings labels = { 0 };
	struct snapshot snapshot;
	struct error ignored;

	snapshot_list(jail, &labels, &ignored);
	vec_each(label, &labels) {
		if (snapshot_read(jail, *label, &snapshot, &ignored) < 0)
			return true;
		if (!snapshot.is_synced && snapshot.created_ns > jail->record.synced_ns)
			return true;
	}
	return false;
}

/* Words the notice for the user. False if the jail had nothing unsynced. */
static bool describe_reboot(const struct jail *jail, struct error *out)
{
	const struct record *record = &jail->record;
	bool has_unsynced_copy = record_is_frozen(record) && !record->synced_ns;
	bool in_snapshots = has_unsynced_snapshot(jail);

	if (!has_unsynced_copy && !in_snapshots && !has_unsynced_layer(jail) &&
	    !jail_has_upper(jail))
		return false;
	error_set(out, 0,
		  "the machine has restarted, and the jail %s was not synced. If that was a "
		  "power cut or a crash, its newest files may be missing or cut short",
		  jail->name);
	error_set_kind(out, in_snapshots ? ERR_SNAPSHOTS_NOT_SYNCED : ERR_NOT_SYNCED, jail->name);
	return true;
}

static void report_under_lock(struct jail *jail, struct notices *notices)
{
	struct error notice, ignored;

	if (!jail->record.unsynced_window.is_unreported)
		return;
	if (describe_reboot(jail, &notice)) {
		autoclose int log = log_open(jail->dir);

		log_write(log, LOG_NOTICE, "restart", "", notice.text);
		notice_add_error(notices, &notice);
	}
	/* After the log entry, so that a kill repeats the notice rather than loses it. */
	jail->record.unsynced_window.is_unreported = false;
	jail_save(jail, &ignored);
}

void jail_report_reboot(struct jail *jail, struct notices *notices)
{
	struct error ignored;

	if (!jail->record.unsynced_window.is_unreported)
		return;
	if (jail->operation_lock >= 0) {
		report_under_lock(jail, notices);
		return;
	}
	if (jail_lock_and_reload(jail, &ignored) == 0)
		report_under_lock(jail, notices);
	jail_unlock(jail);
}
