/* `update -C`: points a jail at a codebase that has been moved or copied. */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "config/digest.h"
#include "config/keys.h"
#include "config/only_config.h"
#include "fsview/git/repository.h"
#include "jail/audit/reach.h"
#include "jail/ops/internal.h"
#include "jail/review/interrupted_apply.h"
#include "jail/review/prune_applied.h"
#include "jail/store/layer_merge.h"
#include "jail/store/snapshots.h"

/* The directories that the jail is to apply to. */
struct new_roots {
	int codebase; /* borrowed; -1 if only its id is known */
	struct directory_id workspace;
	struct directory_id git; /* a linked worktree's main git directory; or zero */
};

static struct directory_id id_at(const char *path)
{
	autoclose int dir = open_dir(AT_FDCWD, path);

	return directory_id_of(dir);
}

/* The directory that these bases are of. Zero if that is not known, as for the first release. */
static struct directory_id workspace_id(const struct jail *jail, const struct bases *bases)
{
	const struct base *root = bases_find(bases, VOLUME_WORKSPACE, "");
	autofree char *path = NULL;
	autoclose int copy = -1;

	if (root)
		return root->id;
	if (!record_is_frozen(&jail->record))
		return (struct directory_id){ 0 };
	path = stored_tree_path(jail->store->path, jail->record.stored);
	copy = open_dir(AT_FDCWD, path);
	return directory_origin(copy);
}

static bool needs_new_ids(const struct jail *jail, const struct bases *bases,
			  const struct new_roots *roots)
{
	const struct base *git = bases_find(bases, VOLUME_GIT, "");

	/* A live jail with no layers gets its bases from whichever directory it first writes to. */
	if (!bases->layer_count && !record_is_frozen(&jail->record))
		return false;
	if (git && roots->git.inode && !directory_id_equal(git->id, roots->git))
		return true;
	return !directory_id_equal(workspace_id(jail, bases), roots->workspace);
}

static void put_root(struct bases *bases, const char *volume, struct directory_id id)
{
	bases_put(bases, volume, "", &(struct base){ .version.mode = S_IFDIR, .id = id });
}

static struct directory_id id_beneath(int root, const char *path, size_t length)
{
	autofree char *start = xstrndup(path, length);
	autoclose int dir = open_beneath(root, start, O_PATH | O_DIRECTORY);

	return directory_id_of(dir);
}

/* So that it is again a conflict if the host replaces one of these directories. */
static void learn_directory_ids(struct bases *bases, int codebase)
{
	struct base *end;

	for (struct base *base = bases_beneath(bases, VOLUME_WORKSPACE, "", &end); base != end;
	     base++) {
		const char *path = path_under(VOLUME_WORKSPACE, base->key);

		base->parent.id = id_beneath(codebase, path, base->parent.length);
		if (S_ISDIR(base->version.mode))
			base->id = id_beneath(codebase, path, strlen(path));
	}
}

/* The directories of a copy have other ids. A base for the root also switches off the ids in a
 * frozen copy: see base_lookup.c. */
static int write_with_new_ids(struct bases *bases, const struct new_roots *roots, int dir)
{
	bases_forget_directory_ids(bases);
	if (roots->codebase >= 0)
		learn_directory_ids(bases, roots->codebase);
	if (bases_find(bases, VOLUME_GIT, ""))
		put_root(bases, VOLUME_GIT, roots->git);
	put_root(bases, VOLUME_WORKSPACE, roots->workspace);
	return bases_write(bases, dir);
}

struct opened_bases {
	struct layers layers;
	struct bases bases;
	const struct new_roots *roots;
};

static void opened_bases_close(struct opened_bases *opened)
{
	bases_free(&opened->bases);
	layers_close(&opened->layers);
}

/* `list` is a snapshot's, or NULL for the jail as it is. */
static int read_bases(const struct jail *jail, const struct layer_list *list,
		      struct opened_bases *out, struct error *err)
{
	if (list && layer_list_open(list, jail->store, &out->layers, err) < 0)
		return -1;
	if (!list && jail_open_layers(jail, &out->layers, err) < 0)
		return -1;
	if (bases_read(out->layers.dirs, out->layers.count, &out->bases) < 0)
		return fail_errno(err, "read the base versions of %s", jail->name);
	return 0;
}

static int rebind_jail(const struct jail *jail, const struct new_roots *roots, struct error *err)
{
	scoped(opened_bases_close) struct opened_bases seen = { 0 }, locked = { 0 };
	autoclose int dir = -1;

	if (read_bases(jail, NULL, &seen, err) < 0)
		return -1;
	if (!needs_new_ids(jail, &seen.bases, roots))
		return 0;
	dir = jail_lock_bases(jail, 0, &locked.layers, &locked.bases);
	if (dir < 0)
		return fail_errno(err, "lock the base versions of %s", jail->name);
	if (write_with_new_ids(&locked.bases, roots, dir) < 0)
		return fail_errno(err, "write the base versions of %s", jail->name);
	return 0;
}

static int fill_with_bases(int layer, void *context, struct error *err)
{
	struct opened_bases *opened = context;
	autoclose int dir = bases_lock(layer, 0);

	if (dir < 0)
		return fail_errno(err, "lock its base versions");
	if (write_with_new_ids(&opened->bases, opened->roots, dir) < 0)
		return fail_errno(err, "write its base versions");
	return 0;
}

/* A snapshot's layers never change, and forks may share them. So it gets one more, which holds only
 * the index of its bases. */
static int rebind_snapshot(const struct jail *jail, const char *label,
			   const struct new_roots *roots, struct error *err)
{
	scoped(opened_bases_close) struct opened_bases opened = { .roots = roots };
	struct snapshot snapshot;

	if (snapshot_read_checked(jail, label, &snapshot, err) < 0)
		return -1;
	if (read_bases(jail, &snapshot.layer_list, &opened, err) < 0)
		return -1;
	if (!needs_new_ids(jail, &opened.bases, roots))
		return 0;
	if (layer_list_make_room(&snapshot.layer_list, jail->store, err) < 0)
		return -1;
	if (layer_list_add_layer(&snapshot.layer_list, jail->store, fill_with_bases, &opened, err) <
	    0)
		return -1;
	return snapshot_save(jail, label, &snapshot, err);
}

/* A snapshot that is left as it was can only cause conflicts, so it does not stop the rest. */
static int rebind_snapshots(const struct jail *jail, const struct new_roots *roots,
			    struct notices *notices, struct error *err)
{
	scoped(strings_free) strings labels = { 0 };
	autoclose int store_lock = store_hold(jail->store);

	if (store_lock < 0)
		return fail_errno(err, "lock the state directory");
	if (snapshot_list(jail, &labels, err) < 0)
		return -1;
	vec_each(label, &labels)
		if (rebind_snapshot(jail, *label, roots, err) < 0)
			notice_add(notices, "the snapshot %s still expects the old directory: %s",
				   *label, error_message(err));
	return 0;
}

static bool has_written_to_git_volume(const struct jail *jail)
{
	scoped(layers_close) struct layers layers = { 0 };
	scoped(overlay_reader_close) struct overlay_reader reader = { 0 };
	scoped(strings_free) strings names = { 0 };
	struct error ignored;

	if (jail_open_layers(jail, &layers, &ignored) < 0)
		return false;
	if (overlay_reader_open(layers.dirs, layers.count, VOLUME_GIT, &reader) < 0)
		return false;
	overlay_reader_add_names(&reader, &names);
	return names.count > 0;
}

static int find_roots(const struct jail *jail, const char *path, struct new_roots *out,
		      struct error *err)
{
	scoped(git_place_free) struct git_place git = { 0 };

	out->workspace = directory_id_of(out->codebase);
	if (git_find(path, out->codebase, &git) && git.common_dir)
		out->git = id_at(git.common_dir);
	if (out->git.inode || !has_written_to_git_volume(jail))
		return 0;
	/* Otherwise the jail's commits would drop out of its changes unseen. */
	error_set(err, 0,
		  "the jail %s worked in a linked worktree, and no repository lists %s as one",
		  jail->name, path);
	return fail_hint(err, "Run `git worktree repair` there first");
}

static bool is_codebase(const struct setting *setting, const void *context)
{
	(void)context;
	return setting->key == key_find("jail", "codebase");
}

/* Makes the checks of a `create` in that directory. */
static int check_as_new(const struct jail *jail, const char *path, struct error *err)
{
	scoped(spec_free) struct spec spec = { 0 };
	scoped(mount_plan_free) struct mount_plan plan = { 0 };
	const struct flag flag = { .key = key_find("jail", "codebase"), .value = path };
	const bool must_narrow = false;

	if (only_config_check_codebase(&jail->spec, path, err) < 0)
		return -1;
	if (record_copy_settings(&jail->spec, is_codebase, NULL, &spec, err) < 0)
		return -1;
	if (spec_add_flag(&spec, &flag, "/", must_narrow, err) < 0)
		return -1;
	if (audit_check_reach(jail->store, &spec, path, err) < 0)
		return -1;
	return mount_plan_open(&plan, &spec, err);
}

static int stop_or_refuse(struct jail *jail, struct error *err)
{
	int is_busy = jail_stop_if_idle(jail, err);

	if (is_busy <= 0)
		return is_busy;
	return fail_about(err, ERR_JAIL_BUSY, jail->name,
			  "the jail %s has processes, which are using its present codebase",
			  jail->name);
}

static int relocate(struct jail *jail, const char *directory, struct notices *notices,
		    struct error *err)
{
	autofree char *real = path_resolve(directory);
	autoclose int codebase = real ? open_dir(AT_FDCWD, real) : -1;
	struct new_roots roots = { .codebase = codebase };

	if (codebase < 0) {
		error_set(err, real ? errno : ELOOP, "cannot use %s as the codebase", directory);
		return fail_hint(err, "Name a directory that exists");
	}
	if (jail_lock_and_reload(jail, err) < 0)
		return -1;
	if (!jail->record.codebase)
		return fail_about(err, ERR_CANNOT_APPLY, jail->name,
				  "the jail %s works on a stored or empty codebase, and not on a "
				  "directory that can move",
				  jail->name);
	if (find_roots(jail, real, &roots, err) < 0)
		return -1;
	if (check_as_new(jail, real, err) < 0)
		return -1;
	if (stop_or_refuse(jail, err) < 0)
		return -1;
	enter_userns_for_layers();
	jail_recover_apply(jail);
	str_replace(&jail->record.known_as, streq(real, directory) ? NULL : xstrdup(directory));
	str_replace(&jail->record.codebase, take(real));
	if (jail_save(jail, err) < 0)
		return -1;
	if (jail_load(jail, err) < 0)
		return -1;
	/* Until this is done every change conflicts, so a kill before it loses nothing. */
	if (rebind_jail(jail, &roots, err) < 0)
		return fail_hint(err, "Run the update again to finish it");
	return rebind_snapshots(jail, &roots, notices, err);
}

int jail_relocate(struct jail *jail, const char *directory, struct notices *notices,
		  struct error *err)
{
	scoped(audit_close) struct audit audit = NO_AUDIT;
	autofree char *setting = xformat("jail.codebase=%s", directory);
	json_t *details = json_pack("{s[o]}", "settings", json_text(setting));

	if (audit_begin(&audit, jail, "update", details, err) < 0)
		return -1;
	if (relocate(jail, directory, notices, err) < 0)
		return audit_end(&audit, -1);
	audit_add(&audit, "policy", json_text(spec_digest(&jail->spec).text));
	return audit_end(&audit, 0);
}

struct directory_id jail_relocated_id(const struct jail *jail)
{
	scoped(opened_bases_close) struct opened_bases opened = { 0 };
	const struct base *root = NULL;
	struct error ignored;

	if (record_is_frozen(&jail->record) && read_bases(jail, NULL, &opened, &ignored) == 0)
		root = bases_find(&opened.bases, VOLUME_WORKSPACE, "");
	return root ? root->id : (struct directory_id){ 0 };
}

int jail_restore_relocated_id(const struct jail *jail, struct directory_id id, struct error *err)
{
	const struct new_roots roots = { .codebase = -1, .workspace = id };

	return id.inode ? rebind_jail(jail, &roots, err) : 0;
}
