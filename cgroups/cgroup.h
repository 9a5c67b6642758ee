/* Operations on one cgroup v2 directory. These report by errno.
 *
 * A jail's cgroup holds its limits, and each command has a child cgroup under it. Init stays
 * outside, so it is neither counted nor OOM-killed. */
#pragma once

#include "cgroups/delegation.h"
#include "config/limits.h"

/* What a command used. */
struct usage {
	uint64_t cpu_ns;
	uint64_t peak_memory; /* 0 if unknown */
	unsigned reached;     /* a bit for each enum limit that the command ran into */
};

/* The controller that enforces a limit, or 0. */
unsigned limit_controller(enum limit limit);

/* Creates a cgroup, and returns an fd for its directory. */
int cgroup_create(int parent, const char *name);
/* Enables the controllers in the cgroup's children. From then on it can hold no process itself. */
int cgroup_enable_for_children(int dir, unsigned controllers);
/* Writes each limit that differs between `old` and `new`, if `controllers` can enforce it. */
int cgroup_set_limits(int dir, const struct limits *old, const struct limits *new,
		      unsigned controllers);
/* Whether memory.max in this cgroup can be evaded by swapping. */
bool cgroup_leaks_swap(int dir);

/* Counters that only grow. */
struct cgroup_counters {
	uint64_t cpu_ns, memory_kills, refused_forks;
};

struct cgroup_counters cgroup_read_counters(int dir, int jail_dir);
/* Both are 0 if the kernel does not say. */
uint64_t cgroup_peak_memory(int dir);
uint64_t cgroup_task_count(int dir);

/* Pauses its processes with the cgroup freezer, and returns once none of them runs. */
int cgroup_freeze(int dir);
void cgroup_thaw(int dir);
/* Removes a cgroup and its children, waiting for dying processes to leave them. */
int cgroup_remove(int parent, const char *name);
