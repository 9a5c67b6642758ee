/* Starts and stops the broker (fsview/broker/broker.h). The keeper forks one at the first trapped
 * syscall, and another if that one dies. A jail that makes no such syscall never has one. */
#pragma once

#include "fsview/root/root.h"

struct broker_ctl {
	const struct mount_plan *mount_plan;
	const struct root *root;
	int init_pidfd;
	int command_namespace; /* the commands' user namespace, or -1 if that is init's */
	int log;
	int listener; /* the seccomp notification fd, or -1 if the host allows none */
	int pidfd;
	pid_t pid;			    /* 0 while there is no broker */
	struct inflight_syscalls *inflight; /* memory that is shared with the broker */
	bool has_root_commands;		    /* now, or at any time since the start */
	bool is_unavailable; /* then every trapped syscall is passed on to the kernel */
};

/* Fails if the rules need a broker and this host allows none. */
int broker_ctl_check(struct broker_ctl *ctl, strings *notices, struct error *err);

/* The file descriptor to poll: the broker's pidfd, or while there is no broker, the listener. */
const int *broker_ctl_source(const struct broker_ctl *ctl);
/* When that is readable: reaps the broker, or starts one. */
void broker_ctl_act(struct broker_ctl *ctl);

/* Has the broker exit once it has no syscall in flight, so that the next one has the new rules. */
void broker_ctl_retire(const struct broker_ctl *ctl);
/* The same, and waits a little for that, so that the next syscall is sure to get the next one. */
void broker_ctl_replace(struct broker_ctl *ctl);
/* When it returns, no broker is changing any file. */
void broker_ctl_stop(struct broker_ctl *ctl);
