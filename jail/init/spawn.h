/* How init starts one command: its pipes or terminal, the fork, its limits, and the exec. */
#pragma once

#include "cgroups/cgroup_namespace.h"
#include "jail/protocol.h"

struct spawn {
	const struct command *command;
	struct rlimits rlimits;
	int cgroup_procs; /* the cgroup.procs of the cgroup to join, or -1 */
	int cgroup_dir;	  /* the same cgroup, if the child may be born in it; or -1 */
	struct command_namespaces namespaces;
	int root_namespace;	  /* the user namespace in which to be uid 0, or -1 */
	unsigned root_caps;	  /* the capabilities to keep there */
	const struct buf *filter; /* a seccomp program for this command alone */
	uint64_t tag;		  /* see cgroups/fallback/tag.h */
	bool is_shared;		  /* the jail outlives the command, and so may what it starts */
};

struct child {
	uint64_t id;
	pid_t pid;
	int spawn_errors; /* a pipe that gets a struct spawn_error, or that the exec closes */
	bool has_session_fifos;
	struct exit exit; /* once `pid` is 0 */
};

/* `outer` gets the client's ends of the streams. It does not wait for the exec, which another
 * process in the jail could hold up. Reports by errno. */
int spawn_child(struct spawn *spawn, struct child *child, struct streams *outer);
/* Once the child is dead: why it never ran its program, if it did not. */
struct spawn_error child_take_spawn_error(struct child *child);
