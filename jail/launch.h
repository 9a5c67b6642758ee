/* Makes a jail's namespaces and its init. */
#pragma once

#include "fsview/view.h"
#include "jail/filter.h"

struct init_handle {
	pid_t pid;
	int pidfd;
	int socket;
};

/* Returns while init is still building. It then says INIT_READY, or TELL_FAILED. */
int launch_init(const struct view *view, int jail_dir, const struct filters *filters,
		struct init_handle *out, struct error *err);
