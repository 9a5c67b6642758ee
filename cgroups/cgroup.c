#include "cgroups/cgroup.h"

#include "base/dir.h"
#include "base/fd.h"
#include "base/process.h"
#include "config/units.h"

/* How long processes get to stop, or to die. */
#define WAIT_MS 2000

static const struct {
	unsigned controller;
	const char *file;
} limit_files[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { .controller = CONTROL_MEMORY, .file = "memory.max" },
	[LIMIT_CPUS] = { .controller = CONTROL_CPU, .file = "cpu.max" },
	[LIMIT_CPU_WEIGHT] = { .controller = CONTROL_CPU, .file = "cpu.weight" },
	[LIMIT_PIDS] = { .controller = CONTROL_PIDS, .file = "pids.max" },
};

unsigned limit_controller(enum limit limit)
{
	return limit_files[limit].controller;
}

/* The text for a limit's file. A value of 0 restores the kernel's default. */
static char *format_limit(enum limit limit, uint64_t value)
{
	const char *unset = limit == LIMIT_CPU_WEIGHT ? "100" : "max";
	autofree char *amount = value ? format_count(value) : xstrdup(unset);

	if (limit == LIMIT_CPUS)
		return xformat("%s %d", amount, CPU_PERIOD_US);
	return take(amount);
}

static int set_limit(int dir, enum limit limit, uint64_t value)
{
	autofree char *text = format_limit(limit, value);

	if (write_setting(dir, limit_files[limit].file, text) < 0)
		return -1;
	if (limit != LIMIT_MEMORY)
		return 0;
	/* cgroup v2 counts memory and swap separately, so the only way to bound their sum is to
	 * allow no swap. A kernel without swap accounting lacks the file. */
	if (write_setting(dir, "memory.swap.max", value ? "0" : "max") < 0 && errno != ENOENT)
		return -1;
	return 0;
}

int cgroup_set_limits(int dir, const struct limits *old, const struct limits *new,
		      unsigned controllers)
{
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		if (old->of[limit] == new->of[limit] || !(controllers & limit_controller(limit)))
			continue;
		if (set_limit(dir, limit, new->of[limit]) < 0)
			return -1;
	}
	return 0;
}

int cgroup_create(int parent, const char *name)
{
	if (mkdirat(parent, name, 0755) < 0)
		return -1;
	return open_dir(parent, name);
}

/* A cgroup with a process in it gives EBUSY, and one can still count just after it was reaped. */
int cgroup_enable_for_children(int dir, unsigned controllers)
{
	for (int waited_ms = 0;; waited_ms++) {
		if (controllers_enable(dir, controllers) == 0)
			return 0;
		if (errno != EBUSY || waited_ms == WAIT_MS)
			return -1;
		sleep_ms(1);
	}
}

static uint64_t read_keyed(int dir, const char *file, const char *key)
{
	autofree char *text = read_text(dir, file);

	return keyed_number(text, key);
}

bool cgroup_leaks_swap(int dir)
{
	return faccessat(dir, "memory.swap.max", F_OK, 0) < 0 &&
	       read_keyed(AT_FDCWD, "/proc/meminfo", "SwapTotal:") > 0;
}

struct cgroup_counters cgroup_read_counters(int dir, int jail_dir)
{
	struct cgroup_counters counters = {
		.cpu_ns = read_keyed(dir, "cpu.stat", "usage_usec") * 1000,
		.memory_kills = read_keyed(dir, "memory.events", "oom_kill"),
		.refused_forks = read_keyed(dir, "pids.events", "max"),
	};

	/* Older kernels count a refused fork in the cgroup that tried it, and newer ones in the
	 * cgroup whose limit refused it. */
	counters.refused_forks += read_keyed(jail_dir, "pids.events", "max");
	return counters;
}

static uint64_t read_number(int dir, const char *file)
{
	autofree char *text = read_text(dir, file);

	return text ? strtoull(text, NULL, 10) : 0;
}

uint64_t cgroup_peak_memory(int dir)
{
	return read_number(dir, "memory.peak"); /* since Linux 5.19 */
}

uint64_t cgroup_task_count(int dir)
{
	return read_number(dir, "pids.current");
}

int cgroup_freeze(int dir)
{
	if (write_setting(dir, "cgroup.freeze", "1") < 0)
		return -1;
	for (int waited_ms = 0; !read_keyed(dir, "cgroup.events", "frozen"); waited_ms++) {
		if (waited_ms == WAIT_MS) {
			cgroup_thaw(dir);
			return fail_with(ETIMEDOUT);
		}
		sleep_ms(1);
	}
	return 0;
}

void cgroup_thaw(int dir)
{
	write_setting(dir, "cgroup.freeze", "0");
}

/* rmdir() gives EBUSY for as long as a killed process is still exiting. */
static int rmdir_when_empty(int parent, const char *name)
{
	for (int waited_ms = 0;; waited_ms++) {
		if (unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT)
			return 0;
		if (errno != EBUSY || waited_ms == WAIT_MS)
			return -1;
		sleep_ms(1);
	}
}

int cgroup_remove(int parent, const char *name)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int dir = open_dir(parent, name);

	if (dir < 0 || list_dir(dir, &listing) < 0)
		return errno == ENOENT ? 0 : -1;
	vec_each(entry, &listing.entries)
		if (entry->type == DT_DIR && cgroup_remove(dir, entry->name) < 0)
			return -1;
	return rmdir_when_empty(parent, name);
}
