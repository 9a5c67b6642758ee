#include "jail/watchdog.h"

#include <linux/magic.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/process.h"
#include "fsview/layer.h"

#define CENSUS_INTERVAL_NS (20 * NS_PER_MS)
#define DISK_INTERVAL_NS (50 * NS_PER_MS)
/* A slow sample is followed by a rest this many times as long. */
#define REST_FACTOR 4

static bool needs_census(const struct governor *governor)
{
	/* An rlimit holds by itself, but only a census can tell that it was reached. */
	return governor->by[LIMIT_MEMORY] == BY_WATCHDOG ||
	       governor->by[LIMIT_PIDS] == BY_WATCHDOG || governor->by[LIMIT_PIDS] == BY_RLIMIT;
}

uint64_t watchdog_due(const struct watchdog *watchdog)
{
	return MIN(needs_census(watchdog->governor) ? watchdog->census_due_ns : UINT64_MAX,
		   watchdog->governor->limits.of[LIMIT_DISK] ? watchdog->disk_due_ns : UINT64_MAX);
}

static uint64_t after_rest(uint64_t started_ns, uint64_t interval_ns)
{
	uint64_t now = monotonic_ns();

	return now + MAX(interval_ns, (now - started_ns) * REST_FACTOR);
}

static uint64_t shared_memory(int root)
{
	autoclose int shm = open_beneath(root, "dev/shm", O_PATH);
	struct statfs fs;

	if (fstatfs(shm, &fs) < 0 || fs.f_type != TMPFS_MAGIC)
		return 0;
	return (fs.f_blocks - fs.f_bfree) * (uint64_t)fs.f_bsize;
}

/* `gone` is how many tasks have just left. */
static enum limit check_census(struct watchdog *watchdog, unsigned gone)
{
	const struct governor *governor = watchdog->governor;
	uint64_t started = monotonic_ns(), tasks = governor->limits.of[LIMIT_PIDS];
	uint64_t memory =
		governor->by[LIMIT_MEMORY] == BY_WATCHDOG ? governor->limits.of[LIMIT_MEMORY] : 0;
	autoclose int proc = open_beneath(watchdog->root, "proc", O_PATH);
	struct census census =
		take_census(proc, memory ? shared_memory(watchdog->root) : 0, memory);

	watchdog->census_due_ns = after_rest(started, CENSUS_INTERVAL_NS);
	if (memory)
		watchdog->seen.peak_memory = MAX(watchdog->seen.peak_memory, census.memory);
	if (governor->by[LIMIT_PIDS] == BY_RLIMIT && census.tasks + gone >= tasks)
		watchdog->seen.reached |= 1u << LIMIT_PIDS;
	if (memory && census.memory > memory)
		return LIMIT_MEMORY;
	return governor->by[LIMIT_PIDS] == BY_WATCHDOG && census.tasks > tasks ? LIMIT_PIDS
									       : LIMIT_COUNT;
}

/* A tree that cannot be measured counts as too large. */
static enum limit check_disk(struct watchdog *watchdog)
{
	uint64_t started = monotonic_ns(), bytes = 0;
	autoclose int upper = open_dir(watchdog->jail_dir, LAYER_UPPER);
	autoclose int proc = open_beneath(watchdog->root, "proc", O_PATH);
	bool over = upper < 0 || tree_usage(upper, &bytes) < 0 ||
		    bytes + deleted_file_usage(proc) > watchdog->governor->limits.of[LIMIT_DISK];

	watchdog->disk_due_ns = after_rest(started, DISK_INTERVAL_NS);
	return over ? LIMIT_DISK : LIMIT_COUNT;
}

enum limit watchdog_check(struct watchdog *watchdog)
{
	uint64_t now = monotonic_ns();
	enum limit exceeded = LIMIT_COUNT;

	if (needs_census(watchdog->governor) && now >= watchdog->census_due_ns)
		exceeded = check_census(watchdog, 0);
	if (exceeded == LIMIT_COUNT && watchdog->governor->limits.of[LIMIT_DISK] &&
	    now >= watchdog->disk_due_ns)
		exceeded = check_disk(watchdog);
	return exceeded;
}

void watchdog_last_look(struct watchdog *watchdog)
{
	if (needs_census(watchdog->governor))
		check_census(watchdog, 1);
	if (watchdog->governor->limits.of[LIMIT_DISK] && check_disk(watchdog) == LIMIT_DISK)
		watchdog->seen.reached |= 1u << LIMIT_DISK;
}
