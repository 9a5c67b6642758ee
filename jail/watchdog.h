/* Samples what a jail uses, for the limits that the kernel does not hold for us. */
#pragma once

#include "cgroups/governor.h"

struct watchdog {
	const struct governor *governor;
	int jail_dir;
	int root; /* the jail's */
	uint64_t census_due_ns, disk_due_ns;
	struct usage seen; /* the peak, and the limits that were reached */
};

/* When it next has work, on the monotonic clock. UINT64_MAX if never. */
uint64_t watchdog_due(const struct watchdog *watchdog);
/* Takes the samples that are due. Returns a limit that is exceeded, or LIMIT_COUNT. */
enum limit watchdog_check(struct watchdog *watchdog);
/* Takes them all, just after a command's own process has ended. */
void watchdog_last_look(struct watchdog *watchdog);
