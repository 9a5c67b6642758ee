#include "cgroups/governor.h"

#include "base/fd.h"
#include "base/process.h"
#include "config/units.h"

const char *enforcer_name(enum enforcer enforcer)
{
	static const char *const names[] = { "nothing",	 "cgroup", "rlimit", "watchdog",
					     "affinity", "nice",   "timer" };

	return names[enforcer];
}

static unsigned whole_cpus(uint64_t quota_us)
{
	return (unsigned)((quota_us + CPU_PERIOD_US - 1) / CPU_PERIOD_US);
}

static enum enforcer stand_in(enum limit limit, uint64_t value, uid_t uid)
{
	switch (limit) {
	case LIMIT_CPUS:
		return BY_AFFINITY;
	case LIMIT_CPU_WEIGHT:
		return value <= CPU_WEIGHT_ORDINARY ? BY_NICE : BY_NOTHING;
	case LIMIT_PIDS:
		return uid == 0 ? BY_WATCHDOG : BY_RLIMIT; /* RLIMIT_NPROC does not bind root. */
	case LIMIT_TIMEOUT:
		return BY_TIMER;
	default:
		return BY_WATCHDOG;
	}
}

static char *describe_stand_in(enum enforcer enforcer, uint64_t value)
{
	switch (enforcer) {
	case BY_AFFINITY:
		return xformat("falls back to affinity, which rounds it up to %u",
			       whole_cpus(value));
	case BY_NICE:
		return xstrdup("falls back to a nice level, which is approximate");
	case BY_RLIMIT:
		return xstrdup("falls back to an rlimit");
	case BY_WATCHDOG:
		return xstrdup("falls back to a watchdog, which a burst can overshoot");
	default:
		return xstrdup("is not enforced");
	}
}

static int make_cgroup(struct governor *governor, const struct delegation *delegation,
		       struct error *err)
{
	autofree char *id = random_hex(12);

	governor->path = xformat("%s/stockade-%s", delegation->path, id);
	governor->controllers = delegation->controllers;
	governor->dir =
		cgroup_create(AT_FDCWD, governor->path, &governor->limits, governor->controllers);
	if (governor->dir < 0 || controllers_enable(governor->dir, governor->controllers) < 0)
		return fail_errno(err, "set up the cgroup %s", governor->path);
	return 0;
}

/* Sets `why_not` if the cgroup cannot enforce the limit. It already says why if there is none. */
static bool cgroup_enforces(const struct governor *governor, enum limit limit,
			    struct error *why_not)
{
	unsigned controller = limit_controller(limit);

	if (governor->dir < 0)
		return false;
	if (!(governor->controllers & controller))
		error_set(why_not, 0, "the %s controller is not delegated",
			  controller_name(controller));
	else if (limit == LIMIT_MEMORY && cgroup_leaks_swap(governor->dir))
		error_set(why_not, 0, "this kernel does not count swap by cgroup");
	else
		return true;
	return false;
}

static int assign_enforcer(struct governor *governor, enum limit limit, const struct spec *spec,
			   uid_t uid, struct error *why_not, strings *notices)
{
	uint64_t value = governor->limits.of[limit];
	autofree char *amount = limit_format(limit, value), *how = NULL;

	governor->by[limit] = stand_in(limit, value, uid);
	if (!limit_controller(limit))
		return 0;
	if (cgroup_enforces(governor, limit, why_not)) {
		governor->by[limit] = BY_CGROUP;
		return 0;
	}
	if (spec->strict) {
		error_prefix(why_not,
			     "%s: enforce is strict, and cgroup v2 cannot hold the %s limit",
			     spec_origin(spec, "limits", "enforce"), limit_name(limit));
		return fail_cure(why_not, DELEGATION_CURE);
	}
	how = describe_stand_in(governor->by[limit], value);
	strings_take(notices, xformat("without cgroup v2, the %s limit of %s %s (%s)",
				      limit_name(limit), amount, how, why_not->text));
	return 0;
}

static bool needs_cgroup(const struct spec *spec)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (spec->limits.of[limit] && limit_controller(limit))
			return true;
	return spec->cgroup;
}

int governor_open(struct governor *governor, const struct spec *spec, uid_t uid, strings *notices,
		  struct error *err)
{
	scoped(delegation_free) struct delegation delegation = { 0 };

	*governor = (struct governor){ .limits = spec->limits, .dir = -1 };
	/* Joining a cgroup waits for an RCU grace period, which a jail without limits is spared. */
	if (needs_cgroup(spec) && delegation_find(spec->cgroup, &delegation, err) < 0 &&
	    spec->cgroup)
		return fail_in(err, "%s", spec_origin(spec, "limits", "cgroup"));
	if (delegation.path && make_cgroup(governor, &delegation, err) < 0)
		return -1;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (spec->limits.of[limit] &&
		    assign_enforcer(governor, limit, spec, uid, err, notices) < 0)
			return -1;
	return 0;
}

void governor_close(struct governor *governor)
{
	if (!governor->path)
		return;
	close_fd(&governor->dir);
	cgroup_remove(AT_FDCWD, governor->path);
	str_replace(&governor->path, NULL);
}

int governor_add_command(const struct governor *governor, uint64_t id)
{
	autofree char *name = xformat("command-%ju", (uintmax_t)id);
	autoclose int dir = cgroup_create(governor->dir, name, &(struct limits){ 0 }, 0);

	/* Half a command is of no use, so running out of memory ends all of it. */
	if (dir >= 0 && governor->controllers & CONTROL_MEMORY &&
	    write_setting(dir, "memory.oom.group", "1") < 0)
		return -1;
	return take_fd(&dir);
}

struct restraints governor_restraints(const struct governor *governor)
{
	const uint64_t *of = governor->limits.of;

	return (struct restraints){
		.tasks = governor->by[LIMIT_PIDS] == BY_RLIMIT ? of[LIMIT_PIDS] : 0,
		.file_size = of[LIMIT_DISK],
		.cpus = governor->by[LIMIT_CPUS] == BY_AFFINITY ? whole_cpus(of[LIMIT_CPUS]) : 0,
		.weight = governor->by[LIMIT_CPU_WEIGHT] == BY_NICE ? (unsigned)of[LIMIT_CPU_WEIGHT]
								    : 0,
	};
}
