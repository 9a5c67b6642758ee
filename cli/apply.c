#include <stdio.h>

#include "base/text.h"
#include "cli/common.h"
#include "cli/output.h"
#include "jail/deliver.h"

/* Past this many of one kind, the rest are counted. */
#define LISTED_MAX 40

static const char *const fate_names[] = { [FATE_APPLIED] = "applied",
					  [FATE_SKIPPED] = "skipped",
					  [FATE_HELD] = "held back",
					  [FATE_CONFLICT] = "conflict" };

static bool is_reported(const struct step *step)
{
	return fate_names[step->fate] &&
	       (step->fate != FATE_APPLIED || !change_is_directory(step->change));
}

static void report_step(const struct territory *territory, const struct step *step, bool dry_run,
			json_t *json, size_t counts[])
{
	autofree char *path = territory_shown_path(territory, step->change->path);
	size_t earlier = counts[step->fate]++;

	if (json) {
		json_t *entry = change_json(step->change, path);

		json_object_set_new(entry, "result", json_text(fate_names[step->fate]));
		json_object_set_new(entry, "reason", json_text(step->reason));
		json_array_append_new(json, entry);
	} else if (step->fate != FATE_APPLIED && earlier < LISTED_MAX) {
		say("%s: %s: %s", fate_names[step->fate], path, step->reason);
	} else if (step->fate == FATE_APPLIED && dry_run) {
		print_name_status(step->change, path);
	}
}

static void sum_up(const struct jail *jail, const size_t counts[], bool dry_run)
{
	autofree char *files = count_of(counts[FATE_APPLIED], "file");

	for (enum fate fate = FATE_SKIPPED; fate <= FATE_CONFLICT; fate++)
		if (counts[fate] > LISTED_MAX)
			say("%s: %zu more. List them with --dry-run --json", fate_names[fate],
			    counts[fate] - LISTED_MAX);
	if (counts[FATE_CONFLICT])
		say("nothing was applied. Leave the conflicts out with --exclude, or take the "
		    "jail's side with: "
		    "stockade apply --force %s",
		    jail->name);
	else
		hint("%s %s.", files, dry_run ? "would be applied" : "applied");
}

int apply_and_report(struct jail *jail, const struct selection *selection, bool dry_run,
		     json_t *json, struct error *err)
{
	scoped(delivery_close) struct delivery delivery = { 0 };
	size_t counts[ARRAY_LEN(fate_names)] = { 0 };
	bool is_refused;

	if (jail_deliver(jail, selection, dry_run, &delivery, err) < 0)
		return -1;
	is_refused = delivery_count(&delivery, FATE_CONFLICT);
	for (size_t i = 0; i < delivery.review.count; i++)
		vec_each(step, &delivery.plans[i])
			if (is_reported(step) &&
			    (dry_run || !is_refused || step->fate != FATE_APPLIED))
				report_step(&delivery.review.territories[i], step, dry_run, json,
					    counts);
	say_each(&delivery.notices);
	vec_each(path, &selection->paths)
		if (!review_touches(&delivery.review, *path))
			say("the jail has changed nothing in %s", **path ? *path : ".");
	if (!json)
		sum_up(jail, counts, dry_run);
	return counts[FATE_CONFLICT] || counts[FATE_HELD];
}

static int apply(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;
	scoped(selection_free) struct selection selection = { .force = option_value(args,
										    "--force") };
	json_auto_t *json = option_value(args, "--json") ? json_array() : NULL;
	int status;

	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0 ||
	    read_selection(args, &opened.jail, &selection, err) < 0)
		return -1;
	reach_own_files();
	status = apply_and_report(&opened.jail, &selection, option_value(args, "--dry-run"), json,
				  err);
	if (json && status >= 0)
		print_json(take(json));
	collect_in_background(&opened.store);
	return status;
}

const struct subcommand apply_command = {
	.name = "apply",
	.usage = "[OPTIONS] NAME [PATH...]",
	.summary = "write a jail's changes to the codebase",
	.details = "Writes the jail's changes, or those under the PATHs, to the codebase. If the "
		   "host has\n"
		   "changed one of them too, nothing is written. Git hooks and git configuration "
		   "are held\n"
		   "back unless they are named. Exits with 1 on a conflict or a change held back.",
	.options =
		(const struct option[]){
			{ "--dry-run", NULL, "list what would be applied" },
			OPTION_EXCLUDE,
			{ "--force", NULL, "override conflicts, but never the rules" },
			OPTION_JSON,
			{ 0 },
		},
	.min_operands = 1,
	.max_operands = SIZE_MAX,
	.run = apply,
};
