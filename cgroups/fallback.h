/* What stands in for cgroups: restraints that a command inherits, and a census for the watchdog. */
#pragma once

#include <stdint.h>

/* 0 for none. */
struct restraints {
	uint64_t tasks;
	uint64_t file_size;
	unsigned cpus; /* sched_setaffinity must then be denied */
	unsigned weight;
};

/* For the calling process, for good. Reports by errno. */
int restraints_apply(const struct restraints *restraints);

struct census {
	uint64_t tasks;
	uint64_t memory; /* anonymous, shared and swapped */
};

/* Counts all but init in a jail's /proc. `shm` is what its /dev/shm holds, mapped or not. Memory
 * above `exact_above` is counted again, slowly, with each shared page split among its users. */
struct census take_census(int proc, uint64_t shm, uint64_t exact_above);

/* The disk space of files that the jail's processes hold open and that have no name left. */
uint64_t deleted_file_usage(int proc);
