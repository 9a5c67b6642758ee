#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "cli/relay.h"
#include "jail/environment.h"
#include "jail/keeper.h"
#include "jail/report.h"

static void plan_command(const struct args *args, const struct view *view, struct command *command)
{
	vec_each(word, &args->operands)
		strings_add(&command->argv, *word);
	command->workdir = xstrdup(view->spec->workdir ?: WORKSPACE);
	environment_build(view, command->workdir, &command->env);
	umask(command->umask = umask(0));
}

/* Opened before the command runs: a bad path runs nothing, and the jail cannot swap it for a link.
 */
static int open_report(const char *path, int *fd, struct error *err)
{
	if (path && (*fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) < 0)
		return fail_errno(err, "write the report %s", path);
	return 0;
}

static int write_report(int fd, const struct jail *jail, const struct outcome *outcome,
			struct error *err)
{
	json_auto_t *report = report_json(outcome);

	json_object_set_new(report, "jail", json_text(outcome->jail_kept ? jail->name : NULL));
	if (json_dumpfd(report, fd, JSON_INDENT(2) | JSON_REAL_PRECISION(9)) < 0 ||
	    write_all(fd, "\n", 1) < 0)
		return fail_errno(err, "write the report");
	return 0;
}

static void explain(const struct outcome *outcome, const struct command *command,
		    const struct view *view)
{
	scoped(strings_free) strings remarks = { 0 };
	bool is_missing =
		outcome->misfire.step == MISFIRE_EXEC && outcome->status == STATUS_NOT_FOUND;
	autofree char *flags = is_missing && command->argv.count
				       ? flags_to_expose(view, command->argv.at[0])
				       : NULL;

	report_remarks(outcome, command, &remarks);
	vec_each(remark, &remarks)
		say("%s%s%s", *remark, flags ? ". To use the host's, add: " : "", flags ?: "");
}

static void suggest_review(const struct jail *jail, const struct outcome *outcome)
{
	autofree char *files = count_of((size_t)outcome->changed_files, "file");

	if (outcome->changed_files)
		hint("%s changed. Review: stockade diff %s. Undo: stockade reset %s.",
		     outcome->changed_files < 0 ? "files" : files, jail->name, jail->name);
	else
		hint("no file changed. Remove the jail: stockade rm %s.", jail->name);
}

static int see_through(struct client *client, struct command *command, struct error *err)
{
	struct terminal terminal;
	int event;

	terminal_plan(&terminal, &command->stdio);
	if (client_run(client, command, err) < 0 ||
	    (event = client_await(client, CLIENT_STARTED, err)) < 0)
		return -1;
	return event == CLIENT_ENDED ? 0 : relay(client, &terminal, err);
}

static int run(const struct args *args, const struct spec *spec, struct error *err)
{
	const char *name = option_value(args, "--name");
	scoped(view_free) struct view view = { 0 };
	scoped(store_close) struct store store = NO_STORE;
	scoped(jail_close) struct jail jail = NO_JAIL;
	scoped(command_free) struct command command = { 0 };
	scoped(client_close) struct client client = { -1, say_text, NO_STREAMS };
	autoclose int report = -1;
	struct keeper_order order = { &jail, &view, name ? KEEP_ALWAYS : KEEP_IF_CHANGED,
				      isatty(STDERR_FILENO) };

	if (option_value(args, "--rm"))
		order.retention = KEEP_NEVER;
	if (view_open(&view, spec, err) < 0 ||
	    store_open(spec->state, STORE_CREATE, &store, err) < 0 ||
	    open_report(option_value(args, "--report"), &report, err) < 0 ||
	    jail_create(&store, name, &view, &jail, err) < 0 ||
	    (client.socket = keeper_start(&order, err)) < 0)
		return -1;
	plan_command(args, &view, &command);
	if (see_through(&client, &command, err) < 0)
		return -1;
	explain(&client.outcome, &command, &view);
	if (client.outcome.jail_kept)
		suggest_review(&jail, &client.outcome);
	if (report >= 0 && write_report(report, &jail, &client.outcome, err) < 0)
		return -1;
	return client.outcome.status;
}

const struct subcommand run_command = {
	.name = "run",
	.usage = "[OPTIONS] [--] [COMMAND...]",
	.summary = "run one command in a new jail",
	.details =
		"Runs COMMAND, or a shell, in a new jail over the codebase. The jail is kept if it "
		"has\n"
		"a name or its workspace changed.\n\n"
		"Exits as the command does: 128+N for signal N, 124 on a timeout, 125 if Stockade\n"
		"fails, 126 if the command cannot run, 127 if it is not found.",
	.options =
		(const struct option[]){
			{ "--name", "NAME", "name the jail, and keep it" },
			{ "--rm", NULL, "discard the jail, whatever changed" },
			{ "--report", "FILE", "write how the command ended, as JSON" },
			{ 0 },
		},
	.takes_jail_options = true,
	.runs_command = true,
	.max_operands = SIZE_MAX,
	.run = run,
};
