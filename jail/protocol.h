/* The processes of a running jail, and what they say to each other.
 *
 *     client  <-- socket -->  keeper  <-- socket -->  init  --> commands
 *     cli/, api/              keeper/, build.c        launch.c, confine.c, init.c
 *
 * The keeper stays outside. It holds the jail's lock, cgroup and timers, and trusts nothing that
 * comes from within. A child of the keeper builds the root. Init is PID 1: it gives up its powers,
 * then spawns and reaps.
 *
 * Init makes each command's pipes and terminal, and their far ends travel out to the client. So no
 * descriptor of the host's is ever a command's, to reopen or chmod through /proc/self/fd. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/message.h"
#include "cgroups/governor.h"

/* clang-format off */
enum message_type {
	/* A client's one request. The keeper takes it up with TELL_READY, so a client that has not heard
	 * that knows that nothing was done. All but the first two end in TELL_ANSWER or TELL_FAILED. */
	ASK_RUN = 1,   /* command */
	ASK_CALL,      /* session, whether it has input, timeout, text */
	ASK_JOB,       /* command; answers with an id */
	ASK_SESSION,   /* command; answers with an id */
	ASK_CLOSE,     /* a session's or job's id */
	ASK_SESSIONS,  /* answers with the id, shell and state of each */
	ASK_STATUS,    /* answers with struct vitals */
	ASK_UPDATE,    /* read the record again */
	ASK_FREEZE,    /* until the client hangs up */
	ASK_RELEASE,   /* see jail_ask_to_release */
	ASK_STOP,      /* these three are answered by hanging up */
	ASK_HALT,      /* the same, but the jail still counts as running */
	ASK_PAUSE,     /* the same, but only if it has no processes */
	/* A client, about its command */
	ASK_SIGNAL,    /* signal, for the command's process group */
	ASK_ADOPT,     /* streams that what it left running still writes to */
	/* Keeper to client */
	TELL_NOTICE,   /* text */
	TELL_FAILED,   /* text. Init says this too */
	TELL_READY,
	TELL_ANSWER,
	TELL_STARTED,  /* streams */
	TELL_ENDED,    /* outcome */
	/* Keeper to init */
	INIT_MAPPED,   /* its ids are valid now */
	INIT_SETUP,    /* owner, filters */
	INIT_SPAWN,    /* id, command, restraints, filter, cgroup.procs */
	INIT_CALL,     /* id, tag, whether it has input, text */
	INIT_SIGNAL,   /* id, signal */
	INIT_HUNT,     /* id whose first process is spared or 0, first and last tag, signal */
	INIT_CLEAR,    /* end every process */
	/* Init to keeper */
	INIT_BUILT,    /* from init: the stage, for the builder. To init: the root is built */
	INIT_READY,    /* the seccomp listener */
	INIT_SPAWNED,  /* id, streams. Also answers INIT_CALL, with no streams if that failed */
	INIT_EXITED,   /* id, exit */
	INIT_CLEARED,  /* processor time of all that were ended */

	/* More requests. A keeper outlives an upgrade, so no message changes its number. */
	ASK_FED_JOB = 64, /* as ASK_JOB, and its input stays open */
	ASK_INPUT,     /* a job's id, whether this is the last time; answers with its input */
	ASK_HEARTBEAT, /* counts as use */
	ASK_REFRESH,   /* look at the codebase again, as before a command */
};
/* clang-format on */

#define NO_SUCH_SESSION                                                                            \
	"there is no such session. It ends with its shell and with its jail. Open one with: "      \
	"stockade session open NAME"

#define STATUS_TIMEOUT 124
#define STATUS_FAILED 125
#define STATUS_CANNOT_RUN 126
#define STATUS_NOT_FOUND 127

/* How a command's stdin, stdout and stderr are to be made. */
struct stdio_plan {
	bool on_terminal[3]; /* the others are pipes */
	bool one_output;     /* stdout and stderr share a pipe, so their order is kept */
	bool has_modes;	     /* otherwise the terminal keeps the kernel's */
	struct termios modes;
	struct winsize size;
};

struct command {
	/* Work that a child of init does itself (errand.h), with these words in argv. */
	enum errand {
		ERRAND_NONE,
		ERRAND_SEND,	/* path */
		ERRAND_RECEIVE, /* path, name */
		ERRAND_READ,	/* path, flags */
		ERRAND_WRITE,	/* path, flags, mode */
		ERRAND_STAT,	/* path, flags */
		ERRAND_LIST,	/* path, flags, the path to start after, how many */
		ERRAND_REMOVE,	/* path, flags */
	} errand;
	struct limits limits; /* narrower than the jail's, or 0 */
	strings argv;	      /* empty for a shell */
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
		ENDED_BY_CANCEL,
		ENDED_BY_STOP
	} ending;
	enum limit limit; /* the one that ended it */
	struct misfire misfire;
	uint64_t wall_ns;
	struct usage usage;
	struct limits limits;
	enum enforcer enforced_by[LIMIT_COUNT];
	bool closed_session; /* the call's shell has ended with it */
	/* For the command that the jail was made for: */
	bool jail_kept;
	int64_t changed_files; /* -1 if they were not counted */
};

struct vitals {
	enum enforcer enforced_by[LIMIT_COUNT];
	uint64_t tasks, memory, cpu_ns;
	uint64_t commands, sessions, jobs;
	pid_t keeper;
};

void put_command(struct message *message, const struct command *command);
void get_command(struct message *message, struct command *command);
void command_free(struct command *command);
/* As a shell would take it. */
char *command_line(const struct command *command);

#define NO_STREAMS ((struct streams){ { -1, -1, -1 }, -1 })
void put_streams(struct message *message, const struct streams *streams);
void get_streams(struct message *message, struct streams *streams);
void streams_close(struct streams *streams);

/* Sends a message of plain numbers. Reports by errno. */
int send_numbers(int socket, enum message_type type, size_t count, const uint64_t *numbers);
#define send_bare(socket, type) send_numbers(socket, type, 0, NULL)
