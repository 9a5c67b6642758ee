#include "cgroups/tag.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"

#define TOP (1ull << 62)
#define LIMITS_LINE "\nMax file locks"
/* How many unused pids in a row show that we have overtaken a process that keeps forking. */
#define CHASE_MARGIN 64
#define DEATH_WAIT_NS (2 * NS_PER_SECOND)

int tag_set(pid_t pid, uint64_t tag)
{
	return prlimit(pid, RLIMIT_LOCKS, &(struct rlimit){ TOP - tag, TOP - tag }, NULL);
}

static uint64_t tag_of_limit(uint64_t limit)
{
	return limit && limit < TOP ? TOP - limit : 0;
}

uint64_t tag_in_limits(const char *limits)
{
	const char *line = limits ? strstr(limits, LIMITS_LINE) : NULL;

	return line ? tag_of_limit(strtoull(line + strlen(LIMITS_LINE), NULL, 10)) : 0;
}

struct hunt {
	struct tag_range range;
	pid_t spared;
	int number;
	VEC(pid_t) hit;
	size_t known; /* how many of those were hit in earlier rounds, and are sorted */
};

static int compare_pids(const void *a, const void *b)
{
	return *(const pid_t *)a - *(const pid_t *)b;
}

/* False if there is no such process. */
static bool consider(struct hunt *hunt, pid_t pid)
{
	struct rlimit limit;
	uint64_t tag;

	if (prlimit(pid, RLIMIT_LOCKS, NULL, &limit) < 0)
		return false;
	tag = tag_of_limit(limit.rlim_max);
	if (tag < hunt->range.first || tag > hunt->range.last || pid == hunt->spared)
		return true;
	kill(pid, hunt->number);
	if (!hunt->known || !bsearch(&pid, hunt->hit.at, hunt->known, sizeof pid, compare_pids))
		vec_push(&hunt->hit, pid);
	return true;
}

static void hunt_once(struct hunt *hunt)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int proc = open("/proc", O_PATH | O_CLOEXEC);
	pid_t highest = 1;

	list_names(proc, &names);
	vec_each(name, &names) {
		pid_t pid = (pid_t)strtol(*name, NULL, 10);

		if (pid > 1 && consider(hunt, pid))
			highest = MAX(highest, pid);
	}
	for (int misses = 0; hunt->number == SIGKILL && misses < CHASE_MARGIN;)
		misses = consider(hunt, ++highest) ? 0 : misses + 1;
}

void tag_signal(struct tag_range range, pid_t spared, int number)
{
	struct hunt hunt = { range, spared, number };
	uint64_t give_up = monotonic_ns() + DEATH_WAIT_NS;

	/* A spared shell may go on starting more, so that takes only one round. */
	do {
		vec_sort(&hunt.hit, compare_pids);
		hunt.known = hunt.hit.count;
		hunt_once(&hunt);
	} while (number == SIGKILL && !spared && hunt.hit.count > hunt.known);
	for (size_t i = 0; number == SIGKILL && i < hunt.hit.count; i++) {
		autoclose int pidfd = (int)syscall(SYS_pidfd_open, hunt.hit.at[i], 0);

		if (pidfd >= 0)
			poll(&(struct pollfd){ pidfd, POLLIN }, 1, milliseconds_until(give_up));
	}
	vec_free(&hunt.hit);
}
