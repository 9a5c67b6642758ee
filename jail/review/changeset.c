#include "jail/review/changeset.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "config/keys.h"
#include "fsview/git/repository.h"
#include "fsview/root/mnt.h"
#include "jail/review/interrupted_apply.h"
#include "jail/review/verdicts.h"

/* A comparison is repeated only if the scan after it finds a new link to a hidden file. */
#define COMPARISONS_MAX 8
#define STATE_REASON "Stockade's state directory"

static const struct spec *spec_of(const struct jail *jail)
{
	return jail->mount_plan.spec ?: &jail->spec;
}

/* A frozen jail whose directory is gone is compared with its copy. */
char *jail_host_path(const struct jail *jail)
{
	const struct record *record = &jail->record;
	autofree char *tree = NULL;

	if (record->codebase && (!record_is_frozen(record) || access(record->codebase, F_OK) == 0))
		return xstrdup(record->codebase);
	if (spec_of(jail)->image_codebase)
		return image_tree_host_path(spec_of(jail), spec_of(jail)->image_codebase);
	tree = stored_tree_path(jail->store->path, record->stored);
	return path_resolve(tree) ?: take(tree);
}

int jail_open_host(const struct jail *jail, const char *path)
{
	/* A client of the server may be able to swap a symlink into a directory above its codebase.
	 */
	if (spec_of(jail)->request)
		return open_real(path, O_RDONLY | O_DIRECTORY);
	return open_dir(AT_FDCWD, path);
}

int jail_fail_without_codebase(const struct jail *jail, const char *path, struct error *err)
{
	bool is_gone = errno == ENOENT && jail->record.codebase;

	error_set(err, errno, "cannot open the codebase %s", path);
	return is_gone ? fail_for(jail, ERR_CODEBASE_MOVED, err) : -1;
}

/* `target` has its volume, prefix, rules and host path, which this takes over. Its `host` is -1 if
 * that cannot be opened, with the cause in errno. */
static int add_target(const struct jail *jail, const struct changeset_options *options,
		      struct changeset *changeset, struct apply_target target, struct error *err)
{
	struct apply_target *added = &changeset->targets[changeset->count++];
	const struct layers *earlier = &changeset->earlier, *layers = &changeset->layers;
	const struct layer_list *list = options->at ?: &jail->record.layer_list;

	*added = target;
	added->host = -1;
	added->frozen_copy = -1;
	added->bases = &changeset->bases;
	added->notes = &changeset->notes;
	added->half_applied = &changeset->half_applied;
	added->baseline_ns = list->baseline_ns;
	added->conceals_links = options->conceals_links;
	if (overlay_reader_open(earlier->dirs, earlier->count, target.volume, &added->old) < 0 ||
	    overlay_reader_open(layers->dirs, layers->count, target.volume, &added->new) < 0)
		return fail_errno(err, "open the jail's layers");
	added->host = jail_open_host(jail, added->host_path);
	return 0;
}

static int add_workspace(const struct jail *jail, const struct changeset_options *options,
			 struct changeset *changeset, struct error *err)
{
	struct apply_target *workspace = changeset->targets;
	const struct apply_target wanted = {
		.volume = VOLUME_WORKSPACE,
		.prefix = "",
		.host_path = jail_host_path(jail),
		.rules = &changeset->rules,
	};
	bool can_do_without = options->allows_missing_codebase && changeset->bases.list.count;
	const char *live = jail->record.codebase;
	autofree char *copy = NULL;

	if (add_target(jail, options, changeset, wanted, err) < 0)
		return -1;
	if (workspace->host < 0 && !(errno == ENOENT && can_do_without))
		return jail_fail_without_codebase(jail, workspace->host_path, err);
	/* An image never changes, so it is its own frozen copy. */
	if (spec_of(jail)->image_codebase)
		copy = xstrdup(workspace->host_path);
	else if (live && record_is_frozen(&jail->record) && streq(workspace->host_path, live))
		copy = stored_tree_path(jail->store->path, jail->record.stored);
	else
		return 0;
	workspace->frozen_copy = open_dir(AT_FDCWD, copy);
	return workspace->frozen_copy < 0 ? fail_errno(err, "open the jail's frozen copy") : 0;
}

static int add_git_directory(const struct jail *jail, const struct changeset_options *options,
			     struct changeset *changeset, struct error *err)
{
	const struct apply_target *workspace = changeset->targets;
	const struct assignment write_all = {
		.key = key_find("paths", "write"),
		.value = "**",
		.origin = "git",
		.base = "/",
	};
	scoped(git_place_free) struct git_place git = { 0 };
	struct rules *rules = &changeset->git_rules;
	struct apply_target wanted = { .volume = VOLUME_GIT, .prefix = ".git", .rules = rules };

	if (!jail->record.codebase || workspace->host < 0)
		return 0;
	if (!git_find(workspace->host_path, workspace->host, &git) || !git.common_dir)
		return 0;
	if (spec_assign(&changeset->ruleless_spec, &write_all, err) < 0)
		return -1;
	rules_init(rules, &changeset->ruleless_spec);
	/* A bare repository often holds its worktrees. The jail sees neither of these through it.
	 */
	verdicts_hide_inside(rules, git.common_dir, workspace->host_path, "the codebase");
	verdicts_hide_inside(rules, git.common_dir, jail->store->path, STATE_REASON);
	wanted.host_path = take(git.common_dir);
	if (add_target(jail, options, changeset, wanted, err) < 0)
		return -1;
	return changeset->targets[1].host < 0 ? fail_errno(err, "open %s", wanted.host_path) : 0;
}

/* With empty layers, a comparison looks at nothing of the host's and needs no verdict. */
static bool is_untouched(const struct apply_target *workspace)
{
	scoped(strings_free) strings names = { 0 };

	return !workspace->list.count && overlay_reader_add_names(&workspace->old, &names) == 0 &&
	       overlay_reader_add_names(&workspace->new, &names) == 0 && !names.count;
}

/* The scan comes after the comparison, so that it vouches for the very files that the list
 * describes. A failed comparison counts only if the scan finds nothing new: it may have failed on
 * a file that is hidden. */
static int compare_workspace(const struct jail *jail, struct changeset *changeset,
			     struct error *err)
{
	struct apply_target *workspace = changeset->targets;

	verdicts_hide_inside(&changeset->rules, workspace->host_path, jail->store->path,
			     STATE_REASON);
	for (int attempt = 0; attempt < COMPARISONS_MAX; attempt++) {
		int compared = apply_target_compare(workspace, err);
		int found;

		if (workspace->host < 0 || (compared == 0 && is_untouched(workspace)))
			return compared;
		found = verdicts_refresh(jail, workspace->host, workspace->host_path,
					 &changeset->rules, err);
		if (found <= 0)
			return found < 0 ? -1 : compared;
	}
	error_set(err, 0, "the host keeps making links to hidden files in %s",
		  workspace->host_path);
	return fail_hint(err, "Try again");
}

static int compare_with_rules(const struct rules *scanned, struct changeset *changeset,
			      struct error *err)
{
	vec_each(matcher, &scanned->matchers)
		if (matcher->derived_rule)
			rules_add_derived_rule(&changeset->rules, matcher->derived_rule);
	return apply_target_compare(changeset->targets, err);
}

int changeset_open_layers(const struct jail *jail, const struct changeset_options *options,
			  struct changeset *out, struct error *err)
{
	struct layers *layers = &out->layers;

	if (options->at && layer_list_open(options->at, jail->store, layers, err) < 0)
		return -1;
	if (!options->at && jail_open_layers(jail, layers, err) < 0)
		return -1;
	if (options->from && layer_list_open(options->from, jail->store, &out->earlier, err) < 0)
		return -1;
	if (bases_read(layers->dirs, layers->count, &out->bases) < 0 ||
	    notes_read(layers->dirs, layers->count, &out->notes) < 0)
		return fail_errno(err, "read the base versions of %s", jail->name);
	return 0;
}

static void map_git_directories(const struct jail *jail, struct apply_target *target)
{
	bool is_git_dir = streq(target->volume, VOLUME_GIT);

	if (is_git_dir)
		target->git.codebase = path_resolve(jail->record.codebase);
	git_map_build(target->host, target->host_path, is_git_dir, &target->list, &target->git);
	/* A stored codebase is no checkout of the owner's, and a client may have uploaded it: its
	 * includes must not probe the host's files. */
	if (jail->record.codebase)
		git_map_read_config(&target->git);
}

int changeset_open(const struct jail *jail, const struct changeset_options *options,
		   struct changeset *out, struct error *err)
{
	rules_init(&out->rules, spec_of(jail));
	out->is_owners = jail->record.codebase && !spec_of(jail)->request;
	if (changeset_open_layers(jail, options, out, err) < 0)
		return -1;
	jail_read_half_applied(jail, &out->half_applied);
	if (verdicts_add_recorded(jail, &out->rules, err) < 0)
		return -1;
	if (add_workspace(jail, options, out, err) < 0)
		return -1;
	if (add_git_directory(jail, options, out, err) < 0)
		return -1;
	if (options->skip_comparing)
		return 0;
	if (options->scanned) {
		if (compare_with_rules(options->scanned, out, err) < 0)
			return -1;
	} else if (compare_workspace(jail, out, err) < 0) {
		return -1;
	}
	if (out->count > 1 && apply_target_compare(&out->targets[1], err) < 0)
		return -1;
	changeset_each(target, out)
		map_git_directories(jail, target);
	apply_target_screen(out->targets, out->is_owners);
	return 0;
}

void changeset_close(struct changeset *changeset)
{
	changeset_each(target, changeset)
		apply_target_close(target);
	layers_close(&changeset->layers);
	layers_close(&changeset->earlier);
	bases_free(&changeset->bases);
	notes_free(&changeset->notes);
	strings_free(&changeset->half_applied);
	rules_free(&changeset->rules);
	rules_free(&changeset->git_rules);
	spec_free(&changeset->ruleless_spec);
	*changeset = (struct changeset){ 0 };
}

size_t changeset_count(const struct changeset *changeset, bool files_only)
{
	size_t all = 0, files = 0, files_of_git = 0;

	changeset_each(target, changeset) {
		all += target->list.count;
		vec_each(change, &target->list) {
			if (change_is_directory(change))
				continue;
			if (git_path_is_inside(target->volume, change->path))
				files_of_git++;
			else
				files++;
		}
	}
	if (!files_only)
		return all;
	return files ? files : files_of_git;
}

bool changeset_touches(const struct changeset *changeset, const char *path)
{
	changeset_each(target, changeset)
		vec_each(change, &target->list) {
			autofree char *shown = apply_target_shown_path(target, change->path);

			if (path_under(path, shown))
				return true;
		}
	return false;
}
