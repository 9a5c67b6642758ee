#include "cli/common.h"

static int reset(const struct args *args, const struct spec *spec, struct error *err)
{
	scoped(opened_jail_close) struct opened_jail opened = NO_OPENED_JAIL;

	if (open_named_jail(spec, args->operands.at[0], &opened, err) < 0 ||
	    jail_stop_and_lock(&opened.jail, err) < 0 || jail_reset(&opened.jail, err) < 0)
		return -1;
	sweep_in_background(&opened.store);
	return 0;
}

const struct subcommand reset_command = {
	.name = "reset",
	.usage = "NAME",
	.summary = "undo all that a jail did",
	.details = "Ends the jail's processes, and drops its changes, its home and its /tmp.",
	.min_operands = 1,
	.max_operands = 1,
	.run = reset,
};
