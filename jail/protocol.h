/* The processes of a running jail, and what they say to each other.
 *
 *     client  <-- socket -->  keeper  <-- socket -->  init  --> commands
 *     cli/                    keeper.c                launch.c, then confine.c and init.c
 *
 * The keeper stays outside. It holds the jail's lock, cgroup and timers, and trusts nothing that
 * comes from within. Init is PID 1: it builds the root, gives up its powers, then spawns and reaps.
 *
 * Init makes each command's pipes and terminal, and their far ends travel out to the client. So no
 * descriptor of the host's is ever a command's, to reopen or chmod through /proc/self/fd. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/message.h"
#include "cgroups/governor.h"

enum message_type {
	/* client to keeper */
	ASK_RUN = 1, /* command */
	ASK_SIGNAL,  /* signal, for that command's process group */
	ASK_STOP,    /* answered by hanging up */
	/* keeper to client */
	TELL_NOTICE,  /* text */
	TELL_FAILED,  /* text. Init says this too */
	TELL_READY,   /* to the client that started the jail */
	TELL_STARTED, /* streams */
	TELL_ENDED,   /* outcome */
	/* keeper to init */
	INIT_MAPPED, /* its ids are valid now */
	INIT_SETUP,  /* owner, filters */
	INIT_SPAWN,  /* id, command, restraints, cgroup.procs */
	INIT_SIGNAL, /* id, signal */
	INIT_CLEAR,  /* end every process */
	/* init to keeper */
	INIT_BUILT,   /* from the builder: notices, and struct root */
	INIT_READY,   /* the seccomp listener */
	INIT_SPAWNED, /* id, streams */
	INIT_EXITED,  /* id, exit */
	INIT_CLEARED, /* processor time of all that were ended */
};

#define STATUS_TIMEOUT 124
#define STATUS_FAILED 125
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

/* How a command's stdin, stdout and stderr are to be made. */
struct stdio_plan {
	bool on_terminal[3]; /* the others are pipes */
	bool one_output;     /* stdout and stderr share a pipe, so their order is kept */
	struct termios modes;
	struct winsize size;
};

struct command {
	strings argv; /* empty for a shell */
	strings env;
	char *workdir;
	mode_t umask;
	struct stdio_plan stdio;
};

/* The client's ends. Each is -1 if it was not made. */
struct streams {
	int pipes[3];
	int terminal;
};

/* Where a command stopped short of running. */
struct misfire {
	enum {
		MISFIRE_NONE,
		MISFIRE_SETUP,
		MISFIRE_WORKDIR,
		MISFIRE_EXEC,
		MISFIRE_INTERPRETER
	} step;
	int code;
};

struct exit {
	int wait_status;
	struct misfire misfire;
	struct usage usage;
	bool was_last; /* no other process is left in the jail */
};

struct outcome {
	int status; /* as `run` exits */
	int signal; /* the one that killed it, or 0 */
	enum {
		ENDED_BY_ITSELF,
		ENDED_BY_LIMIT,
		ENDED_BY_STOP
	} ending;
	enum limit limit; /* the one that ended it */
	struct misfire misfire;
	uint64_t wall_ns;
	struct usage usage;
	struct limits limits;
	enum enforcer enforced_by[LIMIT_COUNT];
	/* For the command that the jail was made for: */
	bool jail_kept;
	int64_t changed_files; /* -1 if they were not counted */
};

void put_command(struct message *message, const struct command *command);
void get_command(struct message *message, struct command *command);
void command_free(struct command *command);

#define NO_STREAMS ((struct streams){ { -1, -1, -1 }, -1 })
void put_streams(struct message *message, const struct streams *streams);
void get_streams(struct message *message, struct streams *streams);
void streams_close(struct streams *streams);

/* Sends a message of plain numbers. Reports by errno. */
int send_numbers(int socket, enum message_type type, size_t count, const uint64_t *numbers);
#define send_bare(socket, type) send_numbers(socket, type, 0, NULL)
