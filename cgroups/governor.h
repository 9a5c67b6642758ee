/* Decides what enforces each of a jail's limits, and owns the jail's cgroup if it has one. */
#pragma once

#include "cgroups/cgroup.h"
#include "cgroups/fallback.h"
#include "config/spec.h"

enum enforcer {
	BY_NOTHING,
	BY_CGROUP,
	BY_RLIMIT,
	BY_WATCHDOG,
	BY_AFFINITY,
	BY_NICE,
	BY_TIMER
};

struct governor {
	struct limits limits;
	enum enforcer by[LIMIT_COUNT];
	char *path; /* of the jail's cgroup, or NULL */
	int dir;
	unsigned controllers;
};

/* Adds a notice for each limit that gets a weaker enforcer, or fails if the spec is strict. */
int governor_open(struct governor *governor, const struct spec *spec, uid_t uid, strings *notices,
		  struct error *err);
/* Removes the cgroup. Its processes are dead or dying. */
void governor_close(struct governor *governor);

/* Makes a command's cgroup and opens it. Reports by errno. */
int governor_add_command(const struct governor *governor, uint64_t id);
/* What a command must do to itself, for the limits that no cgroup enforces. */
struct restraints governor_restraints(const struct governor *governor);

const char *enforcer_name(enum enforcer enforcer);

#define DELEGATION_CURE                                                                            \
	"Run under `systemd-run --user --scope -p Delegate=yes`, or name a delegated cgroup in "   \
	"[limits] cgroup"
