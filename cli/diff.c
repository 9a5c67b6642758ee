#include <stdio.h>

#include "base/path.h"
#include "base/text.h"
#include "cli/common.h"
#include "cli/output.h"

static bool is_selected(const struct change *change, const strings *paths)
{
	vec_each(path, paths)
		if (path_under(*path, change->path))
			return true;
	return !paths->count;
}

static void print_name_status(const struct change *change)
{
	scoped(buf_free) struct buf path = { 0 };

	add_git_quoted(&path, change->path);
	printf("%c\t%s\n", change_status(change), path.data);
}

static int diff(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(strings_free) strings paths = { 0 };
	scoped(changes_free) changes list = { 0 };
	json_auto_t *json = option_value(args, "--json") ? json_array() : NULL;
	size_t in_git = 0;

	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0)
		return -1;
	for (size_t i = 1; i < args->operands.count; i++) {
		char *path =
			codebase_relative(opened.jail.record.codebase, args->operands.at[i], err);

		if (!path)
			return -1;
		strings_take(&paths, path);
	}
	reach_own_files();
	if (jail_changes(&opened.jail, &list, err) < 0)
		return -1;
	vec_each(change, &list) {
		if (change_is_directory(change) || !is_selected(change, &paths))
			continue;
		if (git_folder_length(change->path) && !paths.count && !option_value(args, "--all"))
			in_git++;
		else if (json)
			json_array_append_new(json, json_pack("{ss# so}", "status",
							      &(char){ change_status(change) }, 1,
							      "path", json_text(change->path)));
		else
			print_name_status(change);
	}
	if (json)
		print_json(take(json));
	if (in_git)
		say("%zu more changed in .git. List them with --all", in_git);
	return 0;
}

const struct subcommand diff_command = {
	.name = "diff",
	.usage = "[OPTIONS] NAME [PATH...]",
	.summary = "show what a jail changed",
	.details = "Lists the files that the jail added (A), modified (M), deleted (D) or gave "
		   "another\n"
		   "type (T). Changes in .git are summed up on stderr.",
	.options =
		(const struct option[]){
			{ "--name-status", NULL, "a letter, a tab and the path, for each file" },
			{ "--all", NULL, "sum nothing up" },
			OPTION_JSON,
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = diff,
};
