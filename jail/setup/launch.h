/* Creates a jail's namespaces and its init process, and exchanges the messages of a start with it.
 * The step numbers (K for the keeper, I for init, B for the builder) are those of
 * docs/internals/start-sequence.md.
 *
 * If init fails at one of its steps, it sends INIT_FAILED, and that text becomes the error of the
 * function here that is waiting for it. */
#pragma once

#include "cgroups/cgroup_namespace.h"
#include "fsview/root/root.h"
#include "jail/seccomp/load.h"
#include "jail/store/jail.h"

struct init_handle {
	pid_t pid;
	int pidfd;
	int socket;
	struct command_namespaces for_commands;
};

#define NO_INIT                                                                                    \
	((struct init_handle){ .pidfd = -1, .socket = -1, .for_commands = NO_COMMAND_NAMESPACES })

/* K6. Clones init, writes its id maps, and sends INIT_MAPPED. Does not wait. */
int launch_init(struct jail *jail, struct init_handle *out, struct error *err);
/* K7a. Sends INIT_SETUP, with the seccomp filters. */
int launch_send_setup(const struct init_handle *init, const struct jail *jail, struct error *err);
/* B4. Receives INIT_STAGED. `exec_pipe` reaches end of file once init has been executed and no
 * longer needs the host's files. */
int launch_await_stage(const struct init_handle *init, struct root *root, int *exec_pipe,
		       struct error *err);
/* K9. Sends INIT_PIVOTED. */
int launch_send_pivoted(const struct init_handle *init, struct error *err);
/* K13. Receives any INIT_NAMESPACES, and INIT_READY. `listener` gets the seccomp notification fd,
 * or -1. */
int launch_await_ready(struct init_handle *init, int *listener, struct error *err);

/* The builder may have failed only because init had. If an INIT_FAILED is waiting to be read, its
 * text replaces `err`. Returns -1. */
int launch_explain_failure(const struct init_handle *init, struct error *err);
