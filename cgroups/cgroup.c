#include "cgroups/cgroup.h"

#include "base/dir.h"
#include "base/fd.h"
#include "base/process.h"
#include "config/units.h"

#define REMOVAL_WAIT_MS 2000

static const struct {
	unsigned controller;
	const char *file;
} controls[LIMIT_COUNT] = {
	[LIMIT_MEMORY] = { CONTROL_MEMORY, "memory.max" },
	[LIMIT_CPUS] = { CONTROL_CPU, "cpu.max" },
	[LIMIT_CPU_WEIGHT] = { CONTROL_CPU, "cpu.weight" },
	[LIMIT_PIDS] = { CONTROL_PIDS, "pids.max" },
};

unsigned limit_controller(enum limit limit)
{
	return controls[limit].controller;
}

static int set_limit(int dir, enum limit limit, uint64_t value)
{
	autofree char *text = limit == LIMIT_CPUS
				      ? xformat("%ju %d", (uintmax_t)value, CPU_PERIOD_US)
				      : format_count(value);

	if (write_setting(dir, controls[limit].file, text) < 0)
		return -1;
	/* The two are counted apart, so the only way to bound their sum is to allow no swap. */
	if (limit == LIMIT_MEMORY && write_setting(dir, "memory.swap.max", "0") < 0 &&
	    errno != ENOENT)
		return -1;
	return 0;
}

int cgroup_create(int parent, const char *name, const struct limits *limits, unsigned controllers)
{
	autoclose int dir = mkdirat(parent, name, 0755) < 0 ? -1 : open_dir(parent, name);

	for (enum limit limit = 0; dir >= 0 && limit < LIMIT_COUNT; limit++)
		if (limits->of[limit] && controllers & controls[limit].controller &&
		    set_limit(dir, limit, limits->of[limit]) < 0)
			return -1;
	return take_fd(&dir);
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

uint64_t cgroup_refused_forks(int dir)
{
	return read_keyed(dir, "pids.events", "max");
}

void cgroup_read_usage(int dir, struct usage *usage)
{
	autofree char *peak = read_text(dir, "memory.peak"); /* since Linux 5.19 */

	usage->cpu_ns = read_keyed(dir, "cpu.stat", "usage_usec") * 1000;
	if (peak)
		usage->peak_memory = strtoull(peak, NULL, 10);
	if (read_keyed(dir, "memory.events", "oom_kill"))
		usage->reached |= 1u << LIMIT_MEMORY;
	if (cgroup_refused_forks(dir))
		usage->reached |= 1u << LIMIT_PIDS;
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
	for (int waited = 0; unlinkat(parent, name, AT_REMOVEDIR) < 0; waited++, sleep_ms(1))
		if (errno != EBUSY || waited == REMOVAL_WAIT_MS)
			return errno == ENOENT ? 0 : -1;
	return 0;
}
