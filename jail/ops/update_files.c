/* The part of `update` that adds path rules and mounts. Both are fixed when a jail's root is
 * mounted, so the jail has to stop. Both are only ever appended: stored derived rules name a rule
 * by its index, and the layers name an overlay's volume by the index of its mount. */
#include <sys/file.h>

#include "base/fd.h"
#include "base/text.h"
#include "config/keys.h"
#include "fsview/changes/version.h"
#include "jail/ops/internal.h"
#include "jail/review/changeset.h"
#include "jail/store/derived_rules.h"

#define PATHS_SHOWN 3

bool key_adds_rule_or_mount(const struct key *key)
{
	/* A new tmpfs would cover what the jail has stored there. */
	if (key == key_find("mounts", "tmpfs"))
		return false;
	return key->is_list && (streq(key->section, "mounts") || streq(key->section, "paths"));
}

static int check_destinations(const struct jail *jail, const struct spec *spec, struct error *err)
{
	for (size_t i = jail->spec.mounts.count; i < spec->mounts.count; i++) {
		const struct mount_spec *added = &spec->mounts.at[i];

		vec_each(mount, &jail->spec.mounts) {
			if (!streq(mount->destination, added->destination))
				continue;
			error_set(err, 0, "%s: the jail %s already has a mount at %s",
				  added->origin, jail->name, added->destination);
			return fail_hint(err, "Give another mount point, as PATH:/DEST");
		}
	}
	return 0;
}

/* Plans the mounts and the mask of `spec`, on the stored tree `stored`, or if that is NULL on the
 * host directory. `copy` receives the spec that the plan refers to, and owns nothing. */
static int plan_on(const struct jail *jail, const struct spec *spec, const char *stored,
		   struct spec *copy, struct mount_plan *out, struct error *err)
{
	*copy = *spec;
	copy->stored = stored;
	copy->codebase_known_as = jail->record.known_as;
	if (mount_plan_open(out, copy, err) < 0)
		return -1;
	return mount_plan_scan(out, err);
}

static int check_as_at_start(const struct jail *jail, const struct spec *spec, struct error *err)
{
	struct spec copy;
	scoped(mount_plan_free) struct mount_plan plan = { 0 };

	if (check_destinations(jail, spec, err) < 0)
		return -1;
	return plan_on(jail, spec, jail->record.stored, &copy, &plan, err);
}

/* Such as "a, b, c and 2 more". */
static char *describe_paths(const strings *paths)
{
	struct buf text = { 0 };

	for (size_t i = 0; i < paths->count && i < PATHS_SHOWN; i++)
		buf_printf(&text, "%s%.200s", i ? ", " : "", paths->at[i]);
	if (paths->count > PATHS_SHOWN)
		buf_printf(&text, " and %zu more", paths->count - PATHS_SHOWN);
	return buf_take(&text);
}

/* `path` is hidden by the mask `before`. A placeholder in a copy has no permission bits. */
static bool is_shown_but_missing(const char *path, const struct mask_node *before,
				 const struct mask_node *after, int copy)
{
	const struct mask_node *now = mask_find(after, path);
	struct version version;

	if (now && (now->kind == MASK_WHITEOUT || now->kind == mask_find(before, path)->kind))
		return false;
	version_at(copy, path, IN_FROZEN_COPY, &version);
	return !(version.mode & ACCESSPERMS);
}

static void warn_of_what_the_copy_lacks(const struct jail *jail, const struct spec *spec,
					struct notices *notices)
{
	struct spec old_spec, new_spec;
	scoped(mount_plan_free) struct mount_plan before = { 0 }, after = { 0 };
	scoped(strings_free) strings hidden = { 0 }, missing = { 0 };
	autoclose int copy = codebase_open(jail->store, jail->record.stored);
	const char *const on_host = NULL;
	autofree char *paths = NULL;
	struct error ignored;

	/* A frozen jail outlives its directory, and then nothing tells what was left out. */
	if (plan_on(jail, &jail->spec, on_host, &old_spec, &before, &ignored) < 0)
		return;
	if (plan_on(jail, spec, on_host, &new_spec, &after, &ignored) < 0)
		return;
	mask_list_hidden(&before.scan.mask, "", &hidden);
	vec_each(path, &hidden)
		if (is_shown_but_missing(*path, &before.scan.mask, &after.scan.mask, copy))
			strings_add(&missing, *path);
	if (!missing.count)
		return;
	paths = describe_paths(&missing);
	notice_add(notices,
		   "the frozen copy was made without %s, and no rule can show what it lacks. "
		   "Copy that in with `stockade cp`, or make a new jail",
		   paths);
}

/* The layers lie above the mask, so no rule hides a file that the jail wrote. */
static void warn_of_own_files(const struct jail *jail, const struct spec *spec,
			      struct notices *notices)
{
	scoped(changeset_close) struct changeset changeset = { 0 };
	scoped(rules_free) struct rules before = { 0 };
	scoped(strings_free) strings kept = { 0 };
	struct jail updated = *jail;
	autofree char *paths = NULL;
	struct error ignored;

	updated.spec = *spec;
	updated.mount_plan = (struct mount_plan){ 0 };
	if (changeset_open(&updated, &(struct changeset_options){ 0 }, &changeset, &ignored) < 0)
		return;
	rules_init(&before, &jail->spec);
	vec_each(change, &changeset.targets[0].list)
		if (change->new.mode && !S_ISDIR(change->new.mode) &&
		    is_hidden(rules_judge(&changeset.rules, change->path)) &&
		    !is_hidden(rules_judge(&before, change->path)))
			strings_add(&kept, change->path);
	if (!kept.count)
		return;
	paths = describe_paths(&kept);
	notice_add(notices,
		   "the jail %s has written its own %s, which the new rules do not take from it. "
		   "`diff` shows such a file as added, and `apply` holds it back",
		   jail->name, paths);
}

static int stop_or_refuse(struct jail *jail, struct error *err)
{
	int is_busy = jail_stop_if_idle(jail, err);

	if (is_busy <= 0)
		return is_busy;
	return fail_about(err, ERR_JAIL_BUSY, jail->name,
			  "the jail %s has processes, and takes new rules and mounts only when it "
			  "has none",
			  jail->name);
}

/* Starting a jail reloads it. This goes through a second handle, which borrows the operation lock,
 * so that `jail` keeps its old settings. */
static int try_start(const struct jail *jail, struct error *err)
{
	scoped(jail_close) struct jail trial = NO_JAIL;
	scoped(client_close) struct client client = NEW_CLIENT(NULL);
	bool stays_running = jail_restarts_on_demand(jail);
	struct error ignored;
	int result;

	if (jail_open(jail->store, jail->name, &trial, err) < 0)
		return -1;
	flock(jail->dir, LOCK_UN);
	trial.operation_lock = jail->operation_lock;
	trial.credential_values = jail->credential_values;
	result = jail_request_locked(&trial, REQUEST(REQ_HEARTBEAT), &client, err);
	if (result == 0)
		client_await(&client, CLIENT_ANSWERED, &ignored);
	if (result == 0 && !stays_running)
		jail_end_keeper(&trial, REQ_STOP, &ignored);
	trial.operation_lock = -1;
	return result;
}

/* Only a start shows whether a mount point can be made, and a mount cannot be removed later. If the
 * start fails, this puts back the record, and the derived rules that the start has replaced. */
static int write_and_start(struct jail *jail, const struct record *record, const struct spec *spec,
			   struct error *err)
{
	scoped(rules_free) struct rules before = { 0 };
	struct error ignored;

	rules_init(&before, &jail->spec);
	if (derived_rules_read(jail->dir, &before, err) < 0)
		return -1;
	if (jail_save_as(jail, record, spec, err) < 0)
		return -1;
	if (try_start(jail, err) == 0)
		return 0;
	derived_rules_write(jail->dir, &before, &ignored);
	jail_save(jail, &ignored);
	return fail_in(err, "nothing was changed, as the jail would not start");
}

int update_rules_and_mounts(struct jail *jail, const struct record *record, const struct spec *spec,
			    struct notices *notices, struct error *err)
{
	int result;

	if (check_as_at_start(jail, spec, err) < 0)
		return -1;
	if (stop_or_refuse(jail, err) < 0)
		return -1;
	if (spec->mounts.count > jail->spec.mounts.count)
		result = write_and_start(jail, record, spec, err);
	else
		result = jail_save_as(jail, record, spec, err);
	if (result < 0)
		return -1;
	if (spec->rules.count == jail->spec.rules.count)
		return 0;
	enter_userns_for_layers();
	if (record_is_frozen(record))
		warn_of_what_the_copy_lacks(jail, spec, notices);
	warn_of_own_files(jail, spec, notices);
	return 0;
}
