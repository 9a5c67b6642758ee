#include "jail/placement.h"

#include <sched.h>

void send_elsewhere(pid_t child)
{
	cpu_set_t allowed, others;

	if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
		return;
	others = allowed;
	CPU_CLR(sched_getcpu(), &others);
	if (sched_setaffinity(child, sizeof others, &others) == 0)
		sched_setaffinity(child, sizeof allowed, &allowed);
}
