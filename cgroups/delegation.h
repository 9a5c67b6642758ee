/* Finds a place in the cgroup v2 tree that is ours to make cgroups in. */
#pragma once

#include "base/error.h"

enum controller {
	CONTROL_MEMORY = 1,
	CONTROL_PIDS = 2,
	CONTROL_CPU = 4
};

struct delegation {
	char *path;	      /* in the file system */
	unsigned controllers; /* those that its children get */
};

/* Tries `configured` alone if it is set; else the caller's own cgroup, then a scope from systemd.
 * On failure `err` says why there is none. */
int delegation_find(const char *configured, struct delegation *out, struct error *err);
/* Only a place that is ready as it is: no process is moved, and systemd is not asked. */
bool delegation_is_at_hand(struct delegation *out);
void delegation_free(struct delegation *delegation);

/* Hands the controllers to the children of the cgroup `dir`. Reports by errno. */
int controllers_enable(int dir, unsigned controllers);
const char *controller_name(enum controller controller);
