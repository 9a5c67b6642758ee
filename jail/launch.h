/* Makes a jail's namespaces and its init. */
#pragma once

#include "jail/filter.h"
#include "jail/jail.h"

struct init_handle {
	pid_t pid;
	int pidfd;
	int socket;
};

/* Returns at once. Notices and INIT_BUILT follow on the socket, then INIT_READY; or TELL_FAILED.
 * The view is opened and not yet scanned. */
int launch_init(struct jail *jail, const struct filters *filters, struct init_handle *out,
		struct error *err);
