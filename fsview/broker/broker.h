/* The broker: a seccomp user-notification supervisor (see seccomp_unotify(2)) that performs the
 * writes which the rules allow.
 *
 * When the rules make only some paths writable, the jail's mount of the workspace is read-only, and
 * the broker holds the only writable one. The jail's seccomp filter traps every syscall that would
 * change a file. The broker decodes it, checks the rules, performs it on the writable mount and
 * replies with the result.
 *
 * seccomp_unotify(2) warns that a supervisor must not be used to deny syscalls: after it has read
 * the arguments and replied "continue", another thread can rewrite them (a TOCTOU race). The broker
 * is safe from that because it only ever grants:
 *
 *   - A syscall that it does not perform continues in the kernel, where the read-only mount
 *     refuses it, unless it acts on an fd that the broker has already granted. So nothing is
 *     gained by rewriting a path, by swapping an fd, or by killing the broker.
 *   - A syscall that it performs uses the broker's own copy of the arguments. The step that
 *     matters is in authorize.c: it checks a path that has no symlink in it, and acts on that
 *     same path of the writable mount, under a lock that every rename takes too.
 *
 * Everything else, such as following the caller's symlinks, is there to give the result that the
 * kernel would have given. A mistake there cannot allow a write that the rules forbid.
 *
 * In every jail, whatever its rules, the broker also renames the directories that overlayfs refuses
 * to (rename_recursive.h), and keeps git from copying a pack up (handle_attributes.c). That refusal
 * only saves space, so a process that races past it gains nothing.
 *
 * There are two exceptions to "only grants": a root command's chmod to setuid, in a jail with a
 * writable mount (root_callers.c), and the syscalls that are refused and put in an audit log. They
 * are never continued, and are known by registers alone. */
#pragma once

#include <linux/seccomp.h>
#include <signal.h>

#include "base/caps.h"
#include "fsview/rules/rules.h"

/* On this signal the broker exits with status 0, between two syscalls. It must be blocked when
 * broker_serve() is called. */
#define BROKER_RETIRE_SIGNAL SIGHUP

/* To read a syscall's arguments from the caller's memory. */
#define BROKER_CAPS CAP_BIT(CAP_SYS_PTRACE)
/* In effect only while it serves a caller that has them too. */
#define BROKER_ROOT_CAPS CAP_BIT(CAP_DAC_OVERRIDE)

/* One thread receives notifications. The others are finishing slow syscalls, such as the copy-up of
 * a large file. */
#define BROKER_THREADS_MAX 64

/* The notification that each thread is handling. This lies in memory that the keeper shares, so
 * that if the broker dies the keeper can release the callers that wait for a reply. */
struct inflight_syscalls {
	struct seccomp_notif by_thread[BROKER_THREADS_MAX];
};

struct broker_setup {
	const struct rules *rules;
	const strings *workspace_paths; /* every path at which the jail sees the workspace */
	int listener;			/* the seccomp notification fd */
	int jail_root;
	int writable; /* the writable mount, at workspace_base() in the broker's root; or -1 */
	int proc;     /* the host's /proc, which is also the broker's working directory */
	int log;
	uint64_t writable_mount_id;
	dev_t workspace_device;
	ino_t command_namespace; /* the user namespace of the commands that are not root */
	bool has_root_caps;
	struct inflight_syscalls *inflight;
};

void broker_serve(const struct broker_setup *setup) __attribute__((noreturn));

/* Answers a trapped syscall without the broker: it continues in the kernel, unless it is one that
 * the broker would have refused. */
void broker_pass(int listener, const struct spec *spec, bool has_root_commands,
		 const struct seccomp_notif *request);
