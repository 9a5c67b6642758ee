#include "jail/jail.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/layer.h"
#include "jail/presence.h"
#include "jail/protocol.h"

#define LOCK_WAIT_MS 60000
#define LOCK_STEP_MS 2

static int publish(struct jail *jail, const char *draft, const char *name, struct error *err)
{
	for (;;) {
		autofree char *id = random_hex(6);

		str_replace(&jail->name, name ? xstrdup(name) : xformat("run-%s", id));
		if (renameat2(jail->store->trash, draft, jail->store->jails, jail->name,
			      RENAME_NOREPLACE) == 0)
			return 0;
		if (errno != EEXIST)
			return fail_errno(err, "make a jail in %s", jail->store->path);
		if (name)
			return fail(
				err,
				"a jail named %s exists. Choose another name, or remove it with: "
				"stockade rm %s",
				name, name);
	}
}

static char *linked_path(const struct view *view)
{
	vec_each(path, &view->codebase_paths) {
		autofree char *real = realpath(*path, NULL);

		if (real && !streq(real, *path))
			return xstrdup(*path);
	}
	return NULL;
}

int jail_create(const struct store *store, const char *name, const struct view *view,
		struct jail *out, struct error *err)
{
	autofree char *draft = NULL;
	uint64_t now = realtime_ns();

	*out = (struct jail){
		store, NULL, -1, { now, now, xstrdup(view->codebase), linked_path(view) }
	};
	if ((name && check_name(name, "jail", err) < 0) ||
	    (out->dir = store_draft(store, &draft, err)) < 0)
		return -1;
	if (record_write(out->dir, &out->record, view->spec, err) < 0 ||
	    publish(out, draft, name, err) < 0) {
		remove_tree(store->trash, draft);
		return -1;
	}
	return 0;
}

static int no_such_jail(const struct store *store, const char *name, struct error *err)
{
	scoped(strings_free) strings names = { 0 };
	struct nearest nearest = { .word = name };

	store_list(store, &names, err);
	vec_each(known, &names)
		nearest_offer(&nearest, *known);
	error_set(err, 0, "there is no jail named %s", name);
	err->code = ENOENT;
	if (nearest.best && nearest.distance <= 2)
		return fail_cure(err, "Did you mean %s?", nearest.best);
	return fail_cure(err, "List them with: stockade ls");
}

int jail_find(const struct store *store, const char *name, struct jail *out, struct error *err)
{
	*out = (struct jail){ store, xstrdup(name), -1 };
	if (check_name(name, "jail", err) < 0)
		return -1;
	if (store->jails >= 0 && (out->dir = open_dir(store->jails, name)) < 0 && errno != ENOENT)
		return fail_errno(err, "open the jail %s", name);
	return out->dir < 0 ? no_such_jail(store, name, err) : 0;
}

int jail_load(struct jail *jail, struct error *err)
{
	spec_free(&jail->spec);
	record_free(&jail->record);
	if (record_read(jail->dir, jail->store->path, &jail->record, &jail->spec, err) < 0)
		return fail_in(err, "jail %s", jail->name);
	return 0;
}

int jail_open(const struct store *store, const char *name, struct jail *out, struct error *err)
{
	return jail_find(store, name, out, err) < 0 ? -1 : jail_load(out, err);
}

void jail_close(struct jail *jail)
{
	str_replace(&jail->name, NULL);
	close_fd(&jail->dir);
	spec_free(&jail->spec);
	record_free(&jail->record);
}

bool jail_is_running(const struct jail *jail)
{
	autoclose int keeper = presence_connect(jail->dir);

	return keeper >= 0;
}

bool jail_exists(const struct jail *jail)
{
	struct stat ours, named;

	return fstat(jail->dir, &ours) == 0 &&
	       fstatat(jail->store->jails, jail->name, &named, 0) == 0 &&
	       ours.st_ino == named.st_ino;
}

int jail_stop_and_lock(struct jail *jail, struct error *err)
{
	/* The holder may be a keeper that is not listening yet, or no longer, or another client. */
	for (int waited = 0; flock(jail->dir, LOCK_EX | LOCK_NB) < 0; waited += LOCK_STEP_MS) {
		autoclose int keeper = presence_connect(jail->dir);

		if (waited >= LOCK_WAIT_MS)
			return fail(err, "the jail %s is still busy after %d seconds. Try again",
				    jail->name, LOCK_WAIT_MS / 1000);
		if (keeper >= 0)
			send_bare(keeper, ASK_STOP);
		sleep_ms(LOCK_STEP_MS);
	}
	if (!jail_exists(jail))
		return no_such_jail(jail->store, jail->name, err);
	return presence_clear_remains(jail->dir, err);
}

int jail_changes_under(const struct jail *jail, const struct rules *rules, changes *out,
		       struct error *err)
{
	autoclose int upper = open_dir(jail->dir, LAYER_UPPER "/" PART_WORKSPACE);
	autoclose int codebase = -1;

	if (upper < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "open the layer of %s", jail->name);
	if ((codebase = open_dir(AT_FDCWD, jail->record.codebase)) < 0)
		return fail_errno(err, "open the codebase %s", jail->record.codebase);
	return changes_find(upper, codebase, rules, out, err);
}

int jail_changes(const struct jail *jail, changes *out, struct error *err)
{
	scoped(rules_free) struct rules rules;

	rules_init(&rules, &jail->spec);
	return aliases_read(jail->dir, &rules, err) < 0
		       ? -1
		       : jail_changes_under(jail, &rules, out, err);
}

int jail_reset(struct jail *jail, struct error *err)
{
	autofree char *discarded = store_discard(jail->store, jail->dir, LAYER_UPPER);

	if (!discarded && errno != ENOENT)
		return fail_errno(err, "reset the jail %s", jail->name);
	jail->record.baseline_ns = realtime_ns();
	return record_write(jail->dir, &jail->record, &jail->spec, err);
}

int jail_discard(struct jail *jail, struct error *err)
{
	autofree char *discarded = store_discard(jail->store, jail->store->jails, jail->name);

	return discarded ? 0 : fail_errno(err, "remove the jail %s", jail->name);
}

static int check_unchanged(struct jail *jail, struct error *err)
{
	scoped(changes_free) changes list = { 0 };

	if (jail_load(jail, err) < 0 || jail_changes(jail, &list, err) < 0)
		return fail_cure(err, "To remove it all the same: stockade rm --force %s",
				 jail->name);
	if (list.count)
		return fail(
			err,
			"the jail %s has changes that are not applied. Review them with: stockade "
			"diff %s. Drop them with: stockade rm --force %s",
			jail->name, jail->name, jail->name);
	return 0;
}

int jail_remove(struct jail *jail, bool force, struct error *err)
{
	/* Once before the stop, so that a refusal disturbs nothing; and again when it is certain.
	 */
	if (!force && jail_is_running(jail) && check_unchanged(jail, err) < 0)
		return -1;
	if (jail_stop_and_lock(jail, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	if (!force && check_unchanged(jail, err) < 0)
		return -1;
	return jail_discard(jail, err);
}
