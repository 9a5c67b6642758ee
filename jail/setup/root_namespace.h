/* The user namespace in which a command is uid 0 (--root).
 *
 * It lies beneath the jail's, and maps one id: the jail's user, to 0. The jail's own namespace is
 * the same with and without it, so a file has the same owner on disk whichever way a command ran.
 * It owns no other namespace, so a capability in it applies to that user's files and nothing else.
 *
 * The keeper makes it for the first such command, and a child of init enters it just before the
 * exec (jail/init/spawn.c). Root commands share it, so that they can trace each other. */
#pragma once

#include "fsview/root/mount_plan.h"

struct root_namespace {
	int fd;		    /* or -1 until a command needs it */
	uint64_t max_tasks; /* the RLIMIT_NPROC that it was made under, or 0 */
};

#define NO_ROOT_NAMESPACE ((struct root_namespace){ .fd = -1 })

/* Makes the namespace, unless there is one for this `max_tasks`. `parent` is for setns(): the user
 * namespace that other commands have, or a pidfd of a process in it. */
int root_namespace_provide(struct root_namespace *namespace, const struct mount_plan *plan,
			   int parent, uint64_t max_tasks, struct error *err);

/* Why root commands in this jail cannot have CAP_DAC_OVERRIDE, or NULL if they can. */
const char *root_override_obstacle(const struct mount_plan *plan);
