/* Enforces the limits that the kernel cannot: disk always, and memory and pids where the jail has
 * no cgroup. It samples /proc and the upper layer on a timer, and kills the command that is over.
 * docs/limits.md describes what a user sees of that. */
#include <signal.h>
#include <sys/param.h>

#include "base/process.h"
#include "cgroups/fallback/proc_usage.h"
#include "cgroups/fallback/tag.h"
#include "jail/keeper/internal.h"
#include "jail/store/disk_usage.h"
#include "jail/store/snapshots.h"

#define PROC_USAGE_INTERVAL_NS (20 * NS_PER_MS)
#define DISK_INTERVAL_NS (50 * NS_PER_MS)
/* After a kill, so that the next sample does not blame another for the same excess. */
#define REST_AFTER_KILL_NS (150 * NS_PER_MS)
/* A slow sample is followed by a rest this many times as long. */
#define REST_FACTOR 4
/* The broker's threads: the main one, and the one that receives notifications. */
#define BROKER_TASKS 2

static bool is_sampled(const enum enforcer by[LIMIT_COUNT])
{
	/* An rlimit holds by itself, but only a sample can tell that it was reached. */
	return by[LIMIT_MEMORY] == BY_WATCHDOG || by[LIMIT_PIDS] == BY_WATCHDOG ||
	       by[LIMIT_PIDS] == BY_RLIMIT;
}

/* The task's limit if it is lower than the jail's; otherwise 0. */
static uint64_t own_limit(const struct task *task, enum limit limit)
{
	const struct task_limits *limits = &task->task_limits;

	return limits->own & 1u << limit ? limits->limits.of[limit] : 0;
}

/* The lowest that the jail or any task has, or 0. */
static uint64_t lowest_limit(const struct keeper *keeper, enum limit limit)
{
	uint64_t lowest = keeper->jail_limits.limits.of[limit];

	vec_each(task, &keeper->tasks) {
		uint64_t own = own_limit(*task, limit);

		if (own && (!lowest || own < lowest))
			lowest = own;
	}
	return lowest;
}

static void end_by_limit(struct keeper *keeper, struct task *task, enum limit limit)
{
	task_act(keeper, task, task_on_limit(task, limit, monotonic_ns()));
}

static bool needs_proc_usage(const struct keeper *keeper)
{
	vec_each(task, &keeper->tasks)
		if (is_sampled((*task)->task_limits.by))
			return true;
	return is_sampled(keeper->jail_limits.by);
}

uint64_t watchdog_due(const struct keeper *keeper)
{
	uint64_t due = UINT64_MAX;

	if (!keeper->may_have_processes)
		return due;
	if (needs_proc_usage(keeper))
		due = keeper->watchdog.proc_usage_due_ns;
	if (lowest_limit(keeper, LIMIT_DISK))
		due = MIN(due, keeper->watchdog.disk_due_ns);
	return due;
}

/* When the next sample is due, after one that began at `started_ns`. */
static uint64_t after_rest(uint64_t started_ns, uint64_t interval_ns)
{
	uint64_t now = monotonic_ns();

	return now + MAX(interval_ns, (now - started_ns) * REST_FACTOR);
}

static uint64_t use_of(const struct tag_usage *row, enum limit limit)
{
	if (limit == LIMIT_MEMORY)
		return row->memory;
	if (limit == LIMIT_PIDS)
		return row->tasks;
	return row->written;
}

/* When the jail as a whole is over a limit, this kills the command, or session command, that uses
 * most. A session's shell is spared, unless the same tag comes out on top again. */
static void kill_top_user(struct keeper *keeper, const struct proc_usage *sample, enum limit limit)
{
	struct watchdog *watchdog = &keeper->watchdog;
	const struct tag_usage *top = sample->by_tag.at;
	struct task *task;

	if (!sample->by_tag.count)
		return;
	vec_each(row, &sample->by_tag)
		if (use_of(row, limit) > use_of(top, limit))
			top = row;
	task = task_by_id(keeper, tag_command(top->tag));
	if (task && task_is_working(task) &&
	    top->tag == make_tag(task->id, task->session.command_number)) {
		end_by_limit(keeper, task, limit);
	} else {
		/* These are processes that a finished command has left running. */
		bool spares_shell = task && top->tag != watchdog->last_killed_tag;

		signal_tagged(keeper, spares_shell ? task->id : 0, top->tag, top->tag, SIGKILL);
		keeper_audit_kill(keeper, limit);
	}
	watchdog->last_killed_tag = top->tag;
	watchdog->proc_usage_due_ns = monotonic_ns() + REST_AFTER_KILL_NS;
	watchdog->disk_due_ns = watchdog->proc_usage_due_ns;
}

static uint64_t use_by(const struct proc_usage *sample, const struct task *task, enum limit limit)
{
	uint64_t sum = 0;

	vec_each(row, &sample->by_tag)
		if (tag_command(row->tag) == task->id)
			sum += use_of(row, limit);
	return sum;
}

/* RLIMIT_NPROC also counts the broker's threads. They are in the jail's user namespace, but its
 * /proc does not show them. */
static bool is_at_rlimit(const struct keeper *keeper, uint64_t tasks)
{
	if (keeper->broker.pid)
		tasks += BROKER_TASKS;
	return keeper->jail_limits.by[LIMIT_PIDS] == BY_RLIMIT &&
	       tasks >= keeper->jail_limits.limits.of[LIMIT_PIDS];
}

static void check_task(struct keeper *keeper, struct task *task, const struct proc_usage *sample)
{
	static const enum limit sampled[] = { LIMIT_MEMORY, LIMIT_PIDS };
	const struct task_limits *task_limits = &task->task_limits;
	struct usage *usage = &task->exit_info.usage;

	if (task_limits->by[LIMIT_MEMORY] == BY_WATCHDOG) {
		uint64_t memory = use_by(sample, task, LIMIT_MEMORY);

		/* Files in /dev/shm belong to no process, but a jail's only command has put
		 * them there. */
		if (keeper->tasks.count == 1)
			memory = sample->total.memory;
		usage->peak_memory = MAX(usage->peak_memory, memory);
	}
	if (is_at_rlimit(keeper, sample->total.tasks))
		usage->reached |= 1u << LIMIT_PIDS;
	array_each(limit, sampled) {
		uint64_t own = own_limit(task, *limit);

		if (own && task_limits->by[*limit] == BY_WATCHDOG &&
		    use_by(sample, task, *limit) > own)
			end_by_limit(keeper, task, *limit);
	}
}

static void check_proc_usage(struct keeper *keeper)
{
	scoped(proc_usage_free) struct proc_usage sample = { 0 };
	const struct jail_limits *jail_limits = &keeper->jail_limits;
	uint64_t started = monotonic_ns();

	proc_usage_sample(keeper->root.root, lowest_limit(keeper, LIMIT_MEMORY), &sample);
	keeper->watchdog.proc_usage_due_ns = after_rest(started, PROC_USAGE_INTERVAL_NS);
	vec_each(task, &keeper->tasks)
		if (task_is_working(*task))
			check_task(keeper, *task, &sample);
	if (jail_limits->by[LIMIT_MEMORY] == BY_WATCHDOG &&
	    sample.total.memory > jail_limits->limits.of[LIMIT_MEMORY])
		kill_top_user(keeper, &sample, LIMIT_MEMORY);
	else if (jail_limits->by[LIMIT_PIDS] == BY_WATCHDOG &&
		 sample.total.tasks > jail_limits->limits.of[LIMIT_PIDS])
		kill_top_user(keeper, &sample, LIMIT_PIDS);
}

/* Snapshots come and go while the jail runs. They are no command's doing, so the last measurement
 * moves with them, and they do not count as growth. */
static void follow_snapshots(struct keeper *keeper)
{
	struct watchdog *watchdog = &keeper->watchdog;
	uint64_t stamp = snapshot_stamp(keeper->jail);
	uint64_t lower_bytes;

	if (stamp == watchdog->lower_stamp)
		return;
	lower_bytes = disk_usage_of_lowers(keeper->jail);
	watchdog->disk_bytes = watchdog->disk_bytes - watchdog->lower_bytes + lower_bytes;
	watchdog->lower_bytes = lower_bytes;
	watchdog->lower_stamp = stamp;
}

/* Returns how much the jail has written in all, if that has grown since the last measurement, and
 * otherwise 0: a jail that is over its limit must still be able to run `rm`. A tree that cannot be
 * measured counts as growing. */
static uint64_t measure_growth(struct keeper *keeper)
{
	struct watchdog *watchdog = &keeper->watchdog;
	uint64_t started, before, bytes;
	bool is_measured;

	follow_snapshots(keeper);
	started = monotonic_ns();
	before = watchdog->disk_bytes;
	bytes = watchdog->lower_bytes + deleted_file_usage(keeper->root.root);
	is_measured = disk_usage_add_upper(keeper->jail, &bytes) == 0;
	watchdog->disk_due_ns = after_rest(started, DISK_INTERVAL_NS);
	watchdog->disk_bytes = bytes;
	if (!is_measured)
		return UINT64_MAX;
	return bytes > before ? bytes : 0;
}

static void check_disk(struct keeper *keeper)
{
	scoped(proc_usage_free) struct proc_usage sample = { 0 };
	uint64_t bytes = measure_growth(keeper);
	uint64_t ceiling = keeper->jail_limits.limits.of[LIMIT_DISK];

	vec_each(task, &keeper->tasks) {
		uint64_t own = own_limit(*task, LIMIT_DISK);

		if (own && bytes > own && task_is_working(*task))
			end_by_limit(keeper, *task, LIMIT_DISK);
	}
	if (!ceiling || bytes <= ceiling)
		return;
	proc_usage_sample(keeper->root.root, 0, &sample);
	kill_top_user(keeper, &sample, LIMIT_DISK);
}

void watchdog_check(struct keeper *keeper)
{
	uint64_t now = monotonic_ns();

	if (now < watchdog_due(keeper))
		return;
	if (needs_proc_usage(keeper) && now >= keeper->watchdog.proc_usage_due_ns)
		check_proc_usage(keeper);
	if (lowest_limit(keeper, LIMIT_DISK) && now >= keeper->watchdog.disk_due_ns)
		check_disk(keeper);
	if (!keeper->tasks.count)
		keeper->may_have_processes = jail_has_processes(keeper->root.root);
}

void watchdog_measure_disk(struct keeper *keeper, const struct limits *limits)
{
	if (!limits->of[LIMIT_DISK])
		return;
	/* The last measurement is current only if some limit has kept the sampling going. */
	if (keeper->watchdog.disk_bytes && lowest_limit(keeper, LIMIT_DISK))
		follow_snapshots(keeper);
	else
		measure_growth(keeper);
}

void watchdog_check_ended(struct keeper *keeper, struct task *task)
{
	scoped(proc_usage_free) struct proc_usage sample = { 0 };
	uint64_t disk = task->task_limits.limits.of[LIMIT_DISK];

	if (keeper->jail_limits.by[LIMIT_PIDS] == BY_RLIMIT)
		proc_usage_sample(keeper->root.root, 0, &sample);
	/* One more, for the process that has just been reaped. */
	if (is_at_rlimit(keeper, sample.total.tasks + 1))
		task->exit_info.usage.reached |= 1u << LIMIT_PIDS;
	if (disk && measure_growth(keeper) > disk)
		task->exit_info.usage.reached |= 1u << LIMIT_DISK;
}
