#include "cgroups/fallback.h"

#include <ctype.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "config/limits.h"

#define NICE_MAX 19
#define NICE_STEP 1.25 /* how much lighter the scheduler makes each level */

static int lower_rlimit(int resource, uint64_t value)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) < 0)
		return -1;
	return setrlimit(resource, &(struct rlimit){ MIN(limit.rlim_cur, value),
						     MIN(limit.rlim_max, value) });
}

/* Starts from the processor that we are on, so that jails do not all crowd onto the first. */
static int keep_cpus(unsigned count)
{
	cpu_set_t allowed, kept;
	int here = MAX(sched_getcpu(), 0);

	if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
		return -1;
	CPU_ZERO(&kept);
	for (int i = 0; count && i < CPU_SETSIZE; i++) {
		int cpu = (here + i) % CPU_SETSIZE;

		if (CPU_ISSET(cpu, &allowed)) {
			CPU_SET(cpu, &kept);
			count--;
		}
	}
	return sched_setaffinity(0, sizeof kept, &kept);
}

static int lower_weight(unsigned weight)
{
	double share = CPU_WEIGHT_ORDINARY;
	int level = 0;

	for (; share > weight && level < NICE_MAX; level++)
		share /= NICE_STEP;
	if (setpriority(PRIO_PROCESS, 0, MAX(level, getpriority(PRIO_PROCESS, 0))) < 0)
		return -1;
	return lower_rlimit(RLIMIT_NICE, 0);
}

int restraints_apply(const struct restraints *restraints)
{
	/* RLIMIT_NPROC counts within the user namespace, where init is the only other process. */
	if ((restraints->tasks && lower_rlimit(RLIMIT_NPROC, restraints->tasks + 1) < 0) ||
	    (restraints->file_size && lower_rlimit(RLIMIT_FSIZE, restraints->file_size) < 0) ||
	    (restraints->cpus && keep_cpus(restraints->cpus) < 0))
		return -1;
	return restraints->weight ? lower_weight(restraints->weight) : 0;
}

/* All but init. */
static void list_processes(int proc, strings *pids)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int dir = open_dir(proc, ".");

	if (dir >= 0 && list_dir(dir, &listing) == 0)
		vec_each(entry, &listing.entries)
			if (isdigit((unsigned char)*entry->name) && !streq(entry->name, "1"))
				strings_add(pids, entry->name);
}

static char *read_about(int proc, const char *pid, const char *file)
{
	autofree char *path = path_join(pid, file);

	return read_text(proc, path);
}

static struct census count_all(int proc, const strings *pids, uint64_t shm, bool exact)
{
	uint64_t tasks = 0, private_kib = 0, shared_kib = 0;

	vec_each(pid, pids) {
		autofree char *status = read_about(proc, *pid, "status");
		autofree char *rollup = exact ? read_about(proc, *pid, "smaps_rollup") : NULL;

		tasks += keyed_number(status, "Threads:");
		private_kib +=
			rollup ? keyed_number(rollup, "Pss_Anon:") +
					 keyed_number(rollup, "SwapPss:")
			       : keyed_number(status, "RssAnon:") + keyed_number(status, "VmSwap:");
		shared_kib += rollup ? keyed_number(rollup, "Pss_Shmem:")
				     : keyed_number(status, "RssShmem:");
	}
	/* The two kinds of shared memory overlap, and nothing says by how much. */
	return (struct census){ tasks, (private_kib << 10) + MAX(shared_kib << 10, shm) };
}

struct census take_census(int proc, uint64_t shm, uint64_t exact_above)
{
	scoped(strings_free) strings pids = { 0 };
	struct census census;

	list_processes(proc, &pids);
	census = count_all(proc, &pids, shm, false);
	return exact_above && census.memory > exact_above ? count_all(proc, &pids, shm, true)
							  : census;
}

typedef VEC(struct stat) files;

static bool has_file(const files *known, const struct stat *st)
{
	vec_each(file, known)
		if (file->st_ino == st->st_ino && file->st_dev == st->st_dev)
			return true;
	return false;
}

static void add_deleted_files(int proc, const char *pid, files *deleted)
{
	scoped(listing_free) struct listing listing = { 0 };
	autofree char *path = path_join(pid, "fd");
	autoclose int dir = open_dir(proc, path);
	struct stat st;

	if (dir >= 0 && list_dir(dir, &listing) == 0)
		vec_each(entry, &listing.entries)
			if (fstatat(dir, entry->name, &st, 0) == 0 && S_ISREG(st.st_mode) &&
			    !st.st_nlink && st.st_blocks && !has_file(deleted, &st))
				vec_push(deleted, st);
}

uint64_t deleted_file_usage(int proc)
{
	scoped(strings_free) strings pids = { 0 };
	files deleted = { 0 };
	uint64_t bytes = 0;

	list_processes(proc, &pids);
	vec_each(pid, &pids)
		add_deleted_files(proc, *pid, &deleted);
	vec_each(file, &deleted)
		bytes += (uint64_t)file->st_blocks * 512;
	vec_free(&deleted);
	return bytes;
}
