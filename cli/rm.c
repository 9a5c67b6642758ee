#include "cli/common.h"
#include "cli/output.h"

static int remove_named(const struct store *store, const char *name, bool force, struct error *err)
{
	scoped(jail_close) struct jail jail = NO_JAIL;

	return jail_find(store, name, &jail, err) < 0 ? -1 : jail_remove(&jail, force, err);
}

static int add_labelled(const struct store *store, const strings *labels, strings *names,
			struct error *err)
{
	scoped(strings_free) strings all = { 0 };

	if (store_list(store, &all, err) < 0)
		return -1;
	vec_each(name, &all) {
		scoped(jail_close) struct jail jail = NO_JAIL;

		if (jail_open(store, *name, &jail, err) == 0 && has_labels(&jail, labels))
			strings_add(names, *name);
	}
	return 0;
}

static int rm(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(store_close) struct store store = NO_STORE;
	scoped(strings_free) strings labels = { 0 }, labelled = { 0 };
	int status = 0;

	option_values(args, "--label", &labels);
	if (!labels.count == !args->operands.count)
		return misuse(err, "name the jails to remove, or give --label, but not both");
	if (store_open(spec->state, STORE_EXISTING, &store, err) < 0 ||
	    (labels.count && add_labelled(&store, &labels, &labelled, err) < 0))
		return -1;
	reach_own_files();
	vec_each(name, labels.count ? &labelled : &args->operands)
		if (remove_named(&store, *name, option_value(args, "--force"), err) < 0) {
			say("%s", err->text);
			status = EXIT_FAILURE;
		}
	store_sweep(&store);
	return status;
}

const struct subcommand rm_command = {
	.name = "rm",
	.usage = "[OPTIONS] NAME...",
	.summary = "remove jails",
	.details = "Ends each jail's processes and deletes it. One with changes needs --force.",
	.options =
		(const struct option[]){
			{ "--force", NULL, "drop its changes" },
			{ "--label", "KEY[=VALUE]",
			  "all jails with this label, in place of names" },
			{ 0 },
		},
	.max_operands = SIZE_MAX,
	.run = rm,
};
