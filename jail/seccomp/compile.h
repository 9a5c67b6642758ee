/* The rules of a jail's seccomp filters.
 *
 * The keeper compiles them, and init or a command loads them (load.h), so they travel as a "filter
 * stack": a buffer of BPF programs, each preceded by its size in bytes as a size_t. The kernel runs
 * every filter that a process has loaded and takes the strictest verdict: kill, then an errno, then
 * a notification to the broker, then allow.
 *
 * Every filter kills a process that makes a syscall by a foreign ABI, such as i386 on x86-64. The
 * functions here report by errno, and their `state` is that of filter_compile() in filter.h. */
#pragma once

#include "base/buf.h"
#include "config/spec.h"

/* Appends the two filters that bind every process in a jail: the guards on arguments, and the
 * allow-list. The spec's extra syscalls are allowed too, and lose those guards that can be lifted.
 * Unless `only_ids` is NULL, a change to any other id gives EPERM. */
int policy_compile(const struct spec *spec, const struct owner *only_ids, int state,
		   struct buf *stack);

struct trap_policy {
	/* Trap only what overlayfs does badly, which is renames and setting a path's times to the
	 * present, and the creation of devices, which root commands expect to work. */
	bool is_minimal;
	bool traps_setuid;	    /* and a chmod that sets the setuid or setgid bit */
	const struct spec *audited; /* and the syscalls that this spec refuses; or NULL */
};

/* Appends a filter that hands the broker every syscall that changes a file, and that lets no
 * later filter have a listener. */
int policy_compile_traps(struct trap_policy policy, int state, struct buf *stack);

/* What becomes of a syscall that would give a file the setuid or setgid bit. */
enum setuid_policy {
	SETUID_ALLOWED,
	SETUID_BROKERED, /* creating such a file is refused, and chmod is left to the broker */
	SETUID_REFUSED,
};

/* What one command may not do, on top of the jail's filters. */
struct command_policy {
	const syscall_numbers *denied;
	const syscall_numbers *allowed; /* by the spec; or NULL */
	bool is_nested;
	bool pin_cpus;	/* refuse sched_setaffinity */
	int tag_rlimit; /* refuse to change this RLIMIT_* (cgroups/fallback/tag.h); or -1 */
	bool fakes_ids; /* a change of owner or credentials succeeds, and does nothing */
	enum setuid_policy setuid;
	bool is_file_op; /* the process is a child of init that executes nothing */
	/* Refuse the syscalls that the jail's filter traps for this spec's audit log; or NULL. */
	const struct spec *audited_without_broker;
};

/* Appends a single filter: it may deny seccomp(2) itself, so no other could follow it. */
int policy_compile_for_command(const struct command_policy *policy, int state, struct buf *stack);

/* Appends the broker's own allow-list. */
int policy_compile_for_broker(struct buf *stack);
