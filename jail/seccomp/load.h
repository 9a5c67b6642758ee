/* Chooses the seccomp filters that a jail's spec calls for, and loads them into the kernel. Each
 * struct buf here is a filter stack, which compile.h describes, and `state` is the state directory.
 */
#pragma once

#include "base/buf.h"
#include "fsview/root/mount_plan.h"

struct filters {
	struct buf jail;  /* the guards and the allow-list. Init loads them, and all inherit them */
	struct buf traps; /* which of the allowed syscalls go to the broker */
	bool permit_mounts;
};

/* Whether the spec allows a mount syscall, which Landlock's file-system rules would refuse. */
bool filter_permits_mounts(const struct spec *spec);
int filters_make(const struct mount_plan *plan, int state, struct filters *out, struct error *err);
void filters_free(struct filters *filters);

struct command_traits {
	bool pins_cpus;
	bool as_root;
	bool is_file_op;
	bool has_broker;
};

/* What every command loads on top: the syscalls that the spec denies; setns and clone3, which init
 * itself may need; guards on its CPU affinity and its process tag; and root's answers to changes of
 * ids. Reports by errno. */
int filter_make_for_command(const struct mount_plan *plan, const struct command_traits *traits,
			    int state, struct buf *out);

/* Loads each filter of the stack, the last one with the SECCOMP_FILTER_FLAG_* in `flags`, and
 * returns what seccomp(2) does for that one. The caller has set no-new-privs. */
int filter_load(const struct buf *stack, unsigned flags);
/* Confines the caller to the syscalls that a broker needs. Reports by errno. */
int filter_load_for_broker(void);
