/* snapshot, snapshots, reset and fork. */
#include "jail/snapshot.h"

#include "cli/common.h"
#include "cli/output.h"

static int snapshot(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(strings_free) strings notices = { 0 };

	reach_own_files();
	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0 ||
	    jail_snapshot(&opened.jail, args->operands.at[1], &notices, err) < 0)
		return -1;
	say_each(&notices);
	return 0;
}

const struct subcommand snapshot_command = {
	.name = "snapshot",
	.usage = "NAME LABEL",
	.summary = "save a jail's files under a label",
	.details =
		"Saves the jail's workspace, home and /tmp. Its sessions and jobs go on running.",
	.min_operands = 2,
	.max_operands = 2,
	.run = snapshot,
};

struct dated_label {
	uint64_t created_ns;
	const char *label;
};

static int compare_dates(const void *left, const void *right)
{
	const struct dated_label *a = left, *b = right;

	return (a->created_ns > b->created_ns) - (a->created_ns < b->created_ns);
}

static int snapshots(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(strings_free) strings labels = { 0 }, cells = { 0 };
	VEC(struct dated_label) dated = { 0 };
	struct snapshot saved;

	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0 ||
	    snapshot_list(&opened.jail, &labels, err) < 0)
		return -1;
	vec_each(label, &labels)
		if (snapshot_read(&opened.jail, *label, &saved, err) == 0)
			vec_push(&dated, (struct dated_label){ saved.created_ns, *label });
		else
			say_text(err->text);
	vec_sort(&dated, compare_dates);
	vec_each(entry, &dated) {
		strings_add(&cells, entry->label);
		strings_take(&cells, format_time(entry->created_ns));
	}
	vec_free(&dated);
	print_rows(args, (const char *[]){ "label", "created", NULL }, &cells, false);
	return 0;
}

const struct subcommand snapshots_command = {
	.name = "snapshots",
	.usage = "[OPTIONS] NAME",
	.summary = "list a jail's snapshots",
	.details = "Prints each label and its time, oldest first.",
	.options = (const struct option[]){ OPTION_JSON, { 0 } },
	.min_operands = 1,
	.max_operands = 1,
	.run = snapshots,
};

static int reset(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;

	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0 ||
	    jail_reset(&opened.jail, args->operands.at[1], err) < 0)
		return -1;
	collect_in_background(&opened.store);
	return 0;
}

const struct subcommand reset_command = {
	.name = "reset",
	.usage = "NAME [LABEL]",
	.summary = "go back to a snapshot, or undo everything",
	.details = "Ends the jail's processes, and returns its workspace, home and /tmp to LABEL, "
		   "or to the\n"
		   "untouched codebase. Other labels stay.",
	.min_operands = 1,
	.max_operands = 2,
	.run = reset,
};

static int fork_jail(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(strings_free) strings notices = { 0 };
	const char *label;

	reach_own_files();
	if (open_jail_at(spec, args->operands.at[0], &opened, &label, err) < 0 ||
	    jail_fork(&opened.jail, label, args->operands.at[1], &notices, err) < 0)
		return -1;
	say_each(&notices);
	return 0;
}

const struct subcommand fork_command = {
	.name = "fork",
	.usage = "NAME[@LABEL] NEW",
	.summary = "make a new jail from a jail's state",
	.details = "Makes a jail with the same rules and files, which outlives its parent.",
	.min_operands = 2,
	.max_operands = 2,
	.run = fork_jail,
};
