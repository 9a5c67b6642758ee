/* A jail's cgroup holds its limits, and under it each command has one of its own. Init stays
 * outside, so it is neither counted nor killed. These report by errno. */
#pragma once

#include "cgroups/delegation.h"
#include "config/limits.h"

struct usage {
	uint64_t cpu_ns;
	uint64_t peak_memory; /* 0 if unknown */
	unsigned reached;     /* a bit for each enum limit that the command ran into */
};

/* The controller that enforces a limit, or 0. */
unsigned limit_controller(enum limit limit);

/* Makes a cgroup with those of the limits that `controllers` can enforce, and opens it. */
int cgroup_create(int parent, const char *name, const struct limits *limits, unsigned controllers);
/* Whether memory.max in this cgroup can be evaded by swapping. */
bool cgroup_leaks_swap(int dir);
/* How often the processes under a cgroup were refused a fork by its own limit. */
uint64_t cgroup_refused_forks(int dir);
void cgroup_read_usage(int dir, struct usage *usage);
/* Removes a cgroup and its children, once the dying have left them. */
int cgroup_remove(int parent, const char *name);
