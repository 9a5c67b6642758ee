#include <stdio.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/output.h"
#include "fsview/ignore.h"
#include "fsview/patch.h"
#include "jail/review.h"
#include "jail/snapshot.h"

#define WARNINGS_MAX 40

struct differ {
	const struct selection *selection;
	enum {
		AS_PATCH,
		AS_STAT,
		AS_NAMES,
		AS_JSON
	} form;
	bool shows_all, for_terminal, coloured;
	const struct territory *territory;
	struct ignores *ignores;
	json_t *json;
	strings cells; /* for --stat */
	struct patch_stat total;
	VEC(struct summary {
		char *folder;
		size_t files;
	})
	summaries;
	size_t warnings;
};

static void differ_free(struct differ *differ)
{
	ignores_free(&differ->ignores);
	json_decref(differ->json);
	strings_free(&differ->cells);
	vec_each(summary, &differ->summaries)
		free(summary->folder);
	vec_free(&differ->summaries);
}

/* The codebase's own ignore files count, not the jail's: it could use those to hide its work. */
static int open_ignore_file(void *context, const char *path)
{
	return open_regular(((const struct territory *)context)->host, path);
}

static bool is_named(const struct differ *differ, const char *path, size_t folder_length)
{
	vec_each(chosen, &differ->selection->paths)
		if (path_under(*chosen, path) && strlen(*chosen) >= folder_length)
			return true;
	return false;
}

/* A list of names is short enough with the ignored folders, and a build's products are in them. */
static bool sum_up(struct differ *differ, const char *path)
{
	size_t length = git_folder_length(path);

	if (!length && differ->form <= AS_STAT)
		length = ignored_folder_length(differ->ignores, path);
	if (!length || differ->shows_all || is_named(differ, path, length))
		return false;
	for (size_t i = differ->summaries.count; i--;) {
		struct summary *summary = &differ->summaries.at[i];

		if (strlen(summary->folder) == length && memcmp(summary->folder, path, length) == 0)
			return ++summary->files;
	}
	vec_push(&differ->summaries, (struct summary){ xstrndup(path, length), 1 });
	return true;
}

struct opened_side {
	struct patch_side side;
	char *target;
};

static void side_close(struct opened_side *opened)
{
	close_fd(&opened->side.fd);
	free(opened->target);
}

static int side_open(const struct differ *differ, const struct stack *stack, const char *path,
		     const struct version *version, struct opened_side *out)
{
	int root = version->mode ? version_root(stack, differ->territory->host, version) : -1;
	autoclose int link = -1;

	out->side.mode = version->mode;
	if (S_ISREG(version->mode))
		return out->side.fd = open_regular(root, path);
	if (!S_ISLNK(version->mode))
		return 0;
	link = open_beneath(root, path, O_PATH | O_NOFOLLOW);
	out->side.link_target = out->target = link < 0 ? NULL : read_link(link, "");
	return out->target ? 0 : -1;
}

static void add_stat(struct differ *differ, const char *path, struct patch_stat counted)
{
	struct buf quoted = { 0 };

	add_git_quoted(&quoted, path);
	strings_take(&differ->cells, buf_take(&quoted));
	strings_take(&differ->cells,
		     counted.is_binary ? xstrdup("| binary")
				       : xformat("| +%zu -%zu", counted.added, counted.removed));
	differ->total.added += counted.added;
	differ->total.removed += counted.removed;
}

static int show_contents(struct differ *differ, const struct change *change, const char *path,
			 struct error *err)
{
	scoped(side_close) struct opened_side old = { .side.fd = -1 }, new = { .side.fd = -1 };
	struct patch_stat counted;
	struct file_patch patch;

	if (side_open(differ, &differ->territory->old, change->path, &change->old, &old) < 0 ||
	    side_open(differ, &differ->territory->new, change->path, &change->new, &new) < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "read %s", path);
	patch = (struct file_patch){ path, old.side, new.side };
	if (differ->form == AS_PATCH)
		return patch_write(stdout, &patch, differ->for_terminal, differ->coloured, err);
	if (patch_measure(&patch, &counted, err) < 0)
		return -1;
	add_stat(differ, path, counted);
	return 0;
}

static int show_change(struct differ *differ, const struct change *change, struct error *err)
{
	autofree char *path = territory_shown_path(differ->territory, change->path),
		      *objection = NULL;

	if (change_is_directory(change) || !selection_includes(differ->selection, path))
		return 0;
	objection = is_special(change->new.mode)
			    ? xstrdup("it is not a file, a folder or a link")
			    : territory_objection(differ->territory, change, false);
	if (objection && differ->form != AS_JSON && differ->warnings++ < WARNINGS_MAX)
		say("held back by apply: %s: %s", path, objection);
	if (!(objection && differ->form == AS_JSON) && sum_up(differ, path))
		return 0;
	if (differ->form == AS_JSON) {
		json_t *entry = change_json(change, path);

		json_object_set_new(entry, "held_back", json_text(objection));
		return json_array_append_new(differ->json, entry);
	}
	if (differ->form != AS_NAMES)
		return show_contents(differ, change, path, err);
	print_name_status(change, path);
	return 0;
}

static void finish(struct differ *differ)
{
	autofree char *files = count_of(differ->cells.count / 2, "file");

	if (differ->form == AS_JSON)
		print_json(take(differ->json));
	print_table(&differ->cells, 2);
	if (differ->cells.count)
		printf("%s changed, %zu lines added, %zu removed\n", files, differ->total.added,
		       differ->total.removed);
	if (differ->warnings > WARNINGS_MAX)
		say("held back by apply: %zu more. List them with --json",
		    differ->warnings - WARNINGS_MAX);
	vec_each(summary, &differ->summaries) {
		autofree char *count = count_of(summary->files, "file");

		say("not shown: %s changed in %s. Show them with --all", count, summary->folder);
	}
}

static int choose_form(const struct args *args, struct differ *differ, struct error *err)
{
	bool stat = option_value(args, "--stat"), names = option_value(args, "--name-status");

	if (stat && (names || option_value(args, "--json")))
		return misuse(err, "--stat goes with neither --name-status nor --json");
	differ->form = option_value(args, "--json") ? AS_JSON
		       : names			    ? AS_NAMES
		       : stat			    ? AS_STAT
						    : AS_PATCH;
	differ->json = json_array();
	differ->shows_all = option_value(args, "--all");
	differ->for_terminal = isatty(STDOUT_FILENO) || option_value(args, "--color");
	differ->coloured = option_value(args, "--color") ||
			   (differ->for_terminal && !*(getenv("NO_COLOR") ?: ""));
	return 0;
}

static int diff(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(selection_free) struct selection selection = { 0 };
	scoped(review_close) struct review review = { 0 };
	scoped(differ_free) struct differ differ = { &selection };
	const char *from = option_value(args, "--from"), *at;
	struct snapshot earlier, later;

	reach_own_files();
	if (choose_form(args, &differ, err) < 0 ||
	    open_jail_at(spec, args->operands.at[0], &opened, &at, err) < 0 ||
	    read_selection(args, &opened.jail, &selection, err) < 0 ||
	    jail_take_turn(&opened.jail, err) < 0 ||
	    (from && snapshot_read(&opened.jail, from, &earlier, err) < 0) ||
	    (at && snapshot_read(&opened.jail, at, &later, err) < 0) ||
	    review_open(&opened.jail,
			&(struct review_order){ at ? &later.chain : NULL,
						from ? &earlier.chain : NULL },
			&review, err) < 0)
		return -1;
	/* A pager may keep us for long. */
	jail_end_turn(&opened.jail);
	differ.ignores = ignores_new(open_ignore_file, review.territories);
	review_each(territory, &review)
	{
		differ.territory = territory;
		vec_each(change, &territory->list)
			if (show_change(&differ, change, err) < 0)
				return -1;
	}
	finish(&differ);
	return 0;
}

const struct subcommand diff_command = {
	.name = "diff",
	.usage = "[OPTIONS] NAME[@LABEL] [PATH...]",
	.summary = "show what a jail changed",
	.details = "Prints a patch that `git apply` accepts. Changes in .git and in folders that "
		   "git ignores\n"
		   "are summed up on stderr, and so is what `apply` would hold back.",
	.options =
		(const struct option[]){
			{ "--name-status", NULL,
			  "A, M, D or T, a tab and the path, for each file" },
			{ "--stat", NULL, "lines added and removed, for each file" },
			{ "--all", NULL, "sum nothing up" },
			{ "--from", "LABEL", "compare with a snapshot, not with the codebase" },
			OPTION_EXCLUDE,
			{ "--color", NULL, "write as for a terminal, such as to a pager" },
			OPTION_JSON,
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = diff,
};
