/* Decides what enforces each of a jail's limits, and owns the jail's cgroup if it has one.
 *
 * A limit goes into a cgroup v2 controller where one is delegated. Otherwise it has a fallback (see
 * fallback/), and the user gets a notice; or, if the spec is strict, an error. */
#pragma once

#include "cgroups/cgroup.h"
#include "cgroups/fallback/rlimits.h"
#include "config/spec.h"

enum enforcer {
	BY_NOTHING,
	BY_CGROUP,
	BY_RLIMIT,
	BY_WATCHDOG, /* the keeper measures usage from time to time, and kills */
	BY_AFFINITY,
	BY_NICE,
	BY_TIMER
};

/* The cgroup of one command. It outlasts the command if that has left processes in it. */
struct command_cgroup {
	uint64_t id;
	unsigned own; /* as in struct task_limits */
	bool has_ended;
};

struct jail_limits {
	struct limits limits;
	struct limits of_project; /* as in struct spec */
	enum enforcer by[LIMIT_COUNT];
	char *path; /* of the jail's cgroup, or NULL */
	int dir;    /* an fd for it, or -1 */
	unsigned controllers;
	char *why_no_cgroup;
	char *strict_origin; /* where `enforce = strict` was set, or NULL */
	uid_t uid;
	VEC(struct command_cgroup) commands;
};

/* Both add a notice for each limit that gets a fallback, or fail if the spec is strict.
 *
 * A jail that is `shared` by many commands gets a cgroup even without limits, where that is
 * harmless. Unless `jail_dir` is -1, a link to the cgroup is made there first: see cgroup_link.h.
 * The calling process may move into a new systemd scope, so it must not have forked any of the
 * jail's processes yet. */
int jail_limits_start(struct jail_limits *jail, int jail_dir, const struct spec *spec, uid_t uid,
		      bool shared, strings *notices, struct error *err);
/* Moves the caller into a new systemd scope if jail_limits_start() would for a shared jail. It is
 * for a process that goes on to start the keeper, and has to last as long. */
void jail_limits_enter_scope(const struct spec *spec, strings *notices);
int jail_limits_update(struct jail_limits *jail, const struct spec *spec, strings *notices,
		       struct error *err);
/* What would enforce each limit if the jail started now; BY_NOTHING if it would not start. A child
 * process finds out, so that the caller is not moved into a scope. */
void jail_limits_predict(const struct spec *spec, uid_t uid, enum enforcer by[LIMIT_COUNT]);
/* Removes the cgroup. Its processes are dead or dying. */
void jail_limits_close(struct jail_limits *jail);

/* The limits of one command, and what enforces them. */
struct task_limits {
	struct limits limits; /* the jail's, or the command's where those are narrower */
	unsigned own;	      /* a bit for each enum limit that the command has narrowed */
	enum enforcer by[LIMIT_COUNT];
};

/* Fails if the command asks for more than its jail has. */
int jail_limits_for_task(const struct jail_limits *jail, const struct limits *asked,
			 struct task_limits *out, strings *notices, struct error *err);
/* Creates a command's cgroup and opens it. Reports by errno. With `oom_group`, an OOM kill takes
 * all of the command's processes. */
int jail_limits_add_command(struct jail_limits *jail, uint64_t id, const struct task_limits *task,
			    bool oom_group);
/* That cgroup's name within the jail's. */
char *command_cgroup_name(uint64_t id);
/* Whether the jail's cgroup would refuse one more process. */
bool jail_limits_is_full(const struct jail_limits *jail);
/* Removes that cgroup, and those of earlier commands, unless processes are left in them. */
void jail_limits_drop_command(struct jail_limits *jail, uint64_t id);
/* What a command must apply to itself, for the limits that no cgroup enforces. */
struct rlimits jail_limits_rlimits(const struct jail_limits *jail, const struct task_limits *task);

const char *enforcer_name(enum enforcer enforcer);

#define DELEGATION_HINT                                                                            \
	"Under systemd, run `loginctl enable-linger`, or give the calling unit Delegate=yes. "     \
	"Otherwise name a delegated cgroup in [limits] cgroup"
