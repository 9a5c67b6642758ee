#include "cgroups/limits.h"

#include <string.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "cgroups/cgroup_link.h"
#include "config/units.h"

#define LOGOUT_NOTICE                                                                              \
	"the jail's limits put it under your systemd user manager, "                               \
	"which stops it when you log out. To keep it: loginctl enable-linger"

const char *enforcer_name(enum enforcer enforcer)
{
	static const char *const names[] = {
		[BY_NOTHING] = "nothing",   [BY_CGROUP] = "cgroup",	[BY_RLIMIT] = "rlimit",
		[BY_WATCHDOG] = "watchdog", [BY_AFFINITY] = "affinity", [BY_NICE] = "nice",
		[BY_TIMER] = "timer",
	};

	return names[enforcer];
}

static unsigned whole_cpus(uint64_t quota_us)
{
	return (unsigned)((quota_us + CPU_PERIOD_US - 1) / CPU_PERIOD_US);
}

static enum enforcer fallback_for(enum limit limit, uint64_t value, uid_t uid)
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

static char *describe_fallback(enum enforcer enforcer, uint64_t value)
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

static bool has_project_limits(const struct jail_limits *jail)
{
	return jail->of_project.of[LIMIT_MEMORY] || jail->of_project.of[LIMIT_CPUS];
}

/* The parent of the jail's cgroup, which it shares with the project's other jails. Both limits are
 * written each time, as they may have changed since it was made. Reports by errno. */
static int set_up_project_cgroup(const struct jail_limits *jail)
{
	const struct limits unknown = {
		.of = { [LIMIT_MEMORY] = UINT64_MAX, [LIMIT_CPUS] = UINT64_MAX }
	};
	autofree char *path = path_parent(jail->path);
	autoclose int dir = -1;

	if (mkdir(path, 0755) < 0 && errno != EEXIST)
		return -1;
	dir = open_dir(AT_FDCWD, path);
	if (dir < 0)
		return -1;
	if (cgroup_set_limits(dir, &unknown, &jail->of_project, jail->controllers) < 0)
		return -1;
	return cgroup_enable_for_children(dir, jail->controllers);
}

/* Makes the jail's cgroup, without limits. Its children get their controllers only with the first
 * command: see cgroup_namespace.h. Reports by errno. */
static int create_cgroup(struct jail_limits *jail)
{
	if (has_project_limits(jail) && set_up_project_cgroup(jail) < 0)
		return -1;
	jail->dir = cgroup_create(AT_FDCWD, jail->path);
	return jail->dir < 0 ? -1 : 0;
}

static int recreate_cgroup(struct jail_limits *jail)
{
	const struct limits none = { 0 };

	if (create_cgroup(jail) < 0)
		return -1;
	return cgroup_set_limits(jail->dir, &none, &jail->limits, jail->controllers);
}

/* When a unit stops, systemd removes the empty cgroups beneath it. An idle jail's cgroup is empty,
 * and the jail outlives a restart of the server's unit. Reports by errno. */
static int restore_cgroup(struct jail_limits *jail)
{
	autoclose int removed = -1;
	int errnum;

	if (!jail->path || faccessat(jail->dir, "cgroup.procs", F_OK, 0) == 0)
		return 0;
	removed = jail->dir;
	if (recreate_cgroup(jail) == 0)
		return 0;

	/* No command may run in a cgroup that lacks its limits. Going back to the fd of the removed
	 * cgroup makes the next command try again. */
	errnum = errno;
	close_fd(&jail->dir);
	rmdir(jail->path);
	jail->dir = take_fd(&removed);
	return fail_with(errnum);
}

static int set_up_cgroup(struct jail_limits *jail, int jail_dir,
			 const struct delegation *delegation, struct error *err)
{
	autofree char *id = random_hex(12);

	jail->path = xformat("%s/stockade-%s", delegation->path, id);
	jail->controllers = delegation->controllers;
	if (jail_dir >= 0 && cgroup_link_create(jail_dir, jail->path) < 0)
		return fail_errno(err, "create the link to the jail's cgroup");
	if (create_cgroup(jail) < 0)
		return fail_errno(err, "set up the cgroup %s", jail->path);
	return 0;
}

/* NULL if the cgroup can enforce the limit. */
static char *why_not_cgroup(const struct jail_limits *jail, enum limit limit)
{
	unsigned controller = limit_controller(limit);

	if (jail->dir < 0)
		return xstrdup(jail->why_no_cgroup);
	if (!(jail->controllers & controller))
		return xformat("the %s controller is not delegated", controller_name(controller));
	if (limit == LIMIT_MEMORY && cgroup_leaks_swap(jail->dir))
		return xstrdup("this kernel does not count swap by cgroup");
	return NULL;
}

/* On entry `*by` is the fallback. It becomes BY_CGROUP if the cgroup can enforce the limit. */
static int choose_enforcer(const struct jail_limits *jail, enum limit limit, uint64_t value,
			   enum enforcer *by, strings *notices, struct error *err)
{
	autofree char *why_not = NULL;
	autofree char *amount = NULL;
	autofree char *how = NULL;

	if (!limit_controller(limit))
		return 0;
	why_not = why_not_cgroup(jail, limit);
	if (!why_not) {
		*by = BY_CGROUP;
		return 0;
	}
	if (jail->strict_origin) {
		error_set(err, 0,
			  "%s: enforce is strict, and cgroup v2 cannot hold the %s limit: %s",
			  jail->strict_origin, limit_name(limit), why_not);
		return fail_hint(err, DELEGATION_HINT);
	}
	amount = limit_format(limit, value);
	how = describe_fallback(*by, value);
	strings_take(notices, xformat("without cgroup v2, the %s limit of %s %s (%s)",
				      limit_name(limit), amount, how, why_not));
	return 0;
}

static bool needs_cgroup(const struct spec *spec)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (spec->limits.of[limit] && limit_controller(limit))
			return true;
	return spec->cgroup != NULL;
}

char *command_cgroup_name(uint64_t id)
{
	return xformat("command-%ju", (uintmax_t)id);
}

/* The jail's limits bind a command's cgroup from above. But the JVM, Node and Go size themselves by
 * the files of their own cgroup alone, so these two are repeated there. */
static bool is_repeated_for_commands(enum limit limit)
{
	return limit == LIMIT_MEMORY || limit == LIMIT_CPUS;
}

/* Brings the limits that a command's cgroup repeats up to date. Reports by errno. */
static int update_command_cgroup(const struct jail_limits *jail,
				 const struct command_cgroup *command, const struct limits *new)
{
	autofree char *name = command_cgroup_name(command->id);
	autoclose int dir = open_dir(jail->dir, name);
	struct limits repeated = jail->limits;

	if (dir < 0)
		return errno == ENOENT ? 0 : -1;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (is_repeated_for_commands(limit) && !(command->own & (1u << limit)))
			repeated.of[limit] = new->of[limit];
	return cgroup_set_limits(dir, &jail->limits, &repeated, jail->controllers);
}

int jail_limits_update(struct jail_limits *jail, const struct spec *spec, strings *notices,
		       struct error *err)
{
	enum enforcer by[LIMIT_COUNT] = { 0 };

	if (restore_cgroup(jail) < 0)
		return fail_errno(err, "set up the cgroup %s again", jail->path);
	str_replace(&jail->strict_origin, NULL);
	if (spec->strict)
		jail->strict_origin = xstrdup(spec_origin(spec, "limits", "enforce"));
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		uint64_t value = spec->limits.of[limit];

		if (!value)
			continue;
		by[limit] = fallback_for(limit, value, jail->uid);
		if (choose_enforcer(jail, limit, value, &by[limit], notices, err) < 0)
			return -1;
	}
	if (cgroup_set_limits(jail->dir, &jail->limits, &spec->limits, jail->controllers) < 0)
		return fail_errno(err, "set the limits of the cgroup %s", jail->path);
	vec_each(command, &jail->commands)
		if (update_command_cgroup(jail, command, &spec->limits) < 0)
			return fail_errno(err, "set a command's limits in %s", jail->path);
	jail->limits = spec->limits;
	memcpy(jail->by, by, sizeof by);
	return 0;
}

void jail_limits_enter_scope(const struct spec *spec, strings *notices)
{
	scoped(delegation_free) struct delegation delegation = { 0 };
	struct error ignored;

	if (needs_cgroup(spec))
		delegation_find(spec->cgroup, &delegation, &ignored);
	else
		delegation_find_optional(&delegation);
	if (delegation.ends_at_logout)
		strings_add(notices, LOGOUT_NOTICE);
}

/* A sum over many jails has no fallback. Changes the delegation's path to the project's cgroup. */
static int find_project_cgroup(const struct spec *spec, struct delegation *delegation,
			       struct error *err)
{
	char *path;

	if (delegation_find_shared(spec->cgroup, delegation, err) < 0) {
		error_prefix(err, "the project's memory and cpus need a delegated cgroup");
		err->errnum = 0;
		return fail_hint(err,
				 "Give the server's unit Delegate=yes, or set [limits] cgroup");
	}
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (spec->project_limits.of[limit] &&
		    !(delegation->controllers & limit_controller(limit)))
			return fail(err,
				    "the project has a bound on %s, and the %s controller is "
				    "not delegated to the server",
				    limit_name(limit), controller_name(limit_controller(limit)));
	path = xformat("%s/stockade.project.%s", delegation->path, spec->project);
	free(delegation->path);
	delegation->path = path;
	return 0;
}

int jail_limits_start(struct jail_limits *jail, int jail_dir, const struct spec *spec, uid_t uid,
		      bool shared, strings *notices, struct error *err)
{
	scoped(delegation_free) struct delegation delegation = { 0 };

	*jail = (struct jail_limits){ .dir = -1, .uid = uid, .of_project = spec->project_limits };
	/* If no delegation is found, `err` holds the reason, which the notices will quote. */
	error_set(err, 0, "the jail started without a cgroup");
	if (has_project_limits(jail)) {
		if (find_project_cgroup(spec, &delegation, err) < 0)
			return -1;
	} else if (needs_cgroup(spec)) {
		int found = delegation_find(spec->cgroup, &delegation, err);

		if (found < 0 && spec->cgroup)
			return fail_in(err, "%s", spec_origin(spec, "limits", "cgroup"));
	} else if (shared) {
		/* Not for a lone command: it would slow the start, and gain nothing. */
		delegation_find_optional(&delegation);
	}
	jail->why_no_cgroup = xstrdup(error_message(err));

	if (shared && delegation.ends_at_logout)
		strings_add(notices, LOGOUT_NOTICE);
	if (delegation.path && set_up_cgroup(jail, jail_dir, &delegation, err) < 0)
		return -1;
	return jail_limits_update(jail, spec, notices, err);
}

/* In a child: sets the limits up as a start would, and writes their enforcers to `out`. */
static void report_enforcers(const struct spec *spec, uid_t uid, int out)
{
	struct jail_limits jail;
	strings notices = { 0 };
	struct error ignored;

	if (jail_limits_start(&jail, -1, spec, uid, false, &notices, &ignored) == 0)
		write_all(out, jail.by, sizeof jail.by);
	jail_limits_close(&jail);
	strings_free(&notices);
}

void jail_limits_predict(const struct spec *spec, uid_t uid, enum enforcer by[LIMIT_COUNT])
{
	enum enforcer found[LIMIT_COUNT] = { 0 };
	int ends[2];
	pid_t child;

	memcpy(by, found, sizeof found);
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	child = fork();
	if (child == 0) {
		report_enforcers(spec, uid, ends[1]);
		_exit(0);
	}
	close_fd(&ends[1]);
	if (read_full(ends[0], found, sizeof found) == sizeof found)
		memcpy(by, found, sizeof found);
	close_fd(&ends[0]);
	if (child > 0)
		waitpid(child, NULL, 0);
}

void jail_limits_close(struct jail_limits *jail)
{
	if (jail->path) {
		close_fd(&jail->dir);
		cgroup_remove(AT_FDCWD, jail->path);
	}
	str_replace(&jail->path, NULL);
	str_replace(&jail->why_no_cgroup, NULL);
	str_replace(&jail->strict_origin, NULL);
	vec_free(&jail->commands);
}

static int fail_above_ceiling(enum limit limit, uint64_t ceiling, struct error *err)
{
	autofree char *amount = limit_format(limit, ceiling);

	error_set(err, 0, "a command can only narrow its jail's %s limit of %s", limit_name(limit),
		  amount);
	return fail_hint(err, "Raise that with: stockade update");
}

int jail_limits_for_task(const struct jail_limits *jail, const struct limits *asked,
			 struct task_limits *out, strings *notices, struct error *err)
{
	*out = (struct task_limits){ .limits = jail->limits };
	memcpy(out->by, jail->by, sizeof out->by);
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		uint64_t value = asked->of[limit];
		uint64_t ceiling = jail->limits.of[limit];

		if (!value || value == ceiling)
			continue;
		if (ceiling && value > ceiling)
			return fail_above_ceiling(limit, ceiling, err);
		out->limits.of[limit] = value;
		out->own |= 1u << limit;
		out->by[limit] = fallback_for(limit, value, jail->uid);
		/* RLIMIT_NPROC would count the other commands' processes too. */
		if (limit == LIMIT_PIDS)
			out->by[limit] = BY_WATCHDOG;
		if (choose_enforcer(jail, limit, value, &out->by[limit], notices, err) < 0)
			return -1;
	}
	return 0;
}

int jail_limits_add_command(struct jail_limits *jail, uint64_t id, const struct task_limits *task,
			    bool oom_group)
{
	autofree char *name = command_cgroup_name(id);
	struct limits inherited = jail->limits;
	autoclose int dir = -1;

	if (restore_cgroup(jail) < 0)
		return -1;
	if (cgroup_enable_for_children(jail->dir, jail->controllers) < 0)
		return -1;
	dir = cgroup_create(jail->dir, name);
	if (dir < 0)
		return -1;
	vec_push(&jail->commands, (struct command_cgroup){ .id = id, .own = task->own });
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (is_repeated_for_commands(limit))
			inherited.of[limit] = 0;
	if (cgroup_set_limits(dir, &inherited, &task->limits, jail->controllers) < 0)
		return -1;
	if (oom_group && (jail->controllers & CONTROL_MEMORY)) {
		if (write_setting(dir, "memory.oom.group", "1") < 0)
			return -1;
	}
	return take_fd(&dir);
}

bool jail_limits_is_full(const struct jail_limits *jail)
{
	return jail->by[LIMIT_PIDS] == BY_CGROUP &&
	       cgroup_task_count(jail->dir) >= jail->limits.of[LIMIT_PIDS];
}

static bool remove_command_cgroup(const struct jail_limits *jail, uint64_t id)
{
	autofree char *name = command_cgroup_name(id);

	return unlinkat(jail->dir, name, AT_REMOVEDIR) == 0 || errno != EBUSY;
}

void jail_limits_drop_command(struct jail_limits *jail, uint64_t id)
{
	size_t kept = 0;

	vec_each(command, &jail->commands) {
		if (command->id == id)
			command->has_ended = true;
		if (command->has_ended && remove_command_cgroup(jail, command->id))
			continue;
		jail->commands.at[kept++] = *command;
	}
	jail->commands.count = kept;
}

struct rlimits jail_limits_rlimits(const struct jail_limits *jail, const struct task_limits *task)
{
	struct rlimits rlimits = { .file_size = task->limits.of[LIMIT_DISK] };

	if (jail->by[LIMIT_PIDS] == BY_RLIMIT)
		rlimits.tasks = jail->limits.of[LIMIT_PIDS];
	if (task->by[LIMIT_CPUS] == BY_AFFINITY)
		rlimits.cpus = whole_cpus(task->limits.of[LIMIT_CPUS]);
	if (task->by[LIMIT_CPU_WEIGHT] == BY_NICE)
		rlimits.weight = (unsigned)task->limits.of[LIMIT_CPU_WEIGHT];
	return rlimits;
}
