/* The processes of a running jail, and the messages that they exchange.
 *
 *     client  <-- socket -->  keeper  <-- socket -->  init  -- forks -->  commands
 *     jail/ops/               jail/keeper/            jail/init/
 *                               |
 *                               +-- builder   jail/setup/      once, to mount the root
 *                               +-- broker    fsview/broker/   from the first trapped syscall
 *                               +-- relay     netns/relay/     if the jail has a network list
 *
 * The keeper stays outside the jail. It holds the jail's run lock, cgroup and timers, and trusts
 * nothing that comes from within. Init is PID 1 inside: it drops its capabilities, then spawns and
 * reaps. docs/internals/start-sequence.md shows how they start.
 *
 * Init makes each command's pipes and terminal, and their far ends travel out to the client. So a
 * command never has a file descriptor of the host's, which it could reopen or chmod through
 * /proc/self/fd. */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/message.h"
#include "cgroups/limits.h"

/* A keeper outlives an upgrade, so its clients can be of another release. Raise this whenever a
 * message's fields or meaning change. tests/unit/test_protocol.c holds this version's bytes.
 *
 * A request carries the version in the upper half of its type, and a keeper of another version
 * answers RSP_READY and RSP_FAILED and does nothing. Version 1 had no such mark, and takes the
 * type for an unknown request, to the same effect.
 *
 * The messages marked * are stable: they carry no version, and their numbers and fields never
 * change. With them any release can inspect, pause and stop any other's jail. */
#define PROTOCOL_VERSION 3

/* clang-format off */
enum message_type {
	/* Client to keeper: its one request. The keeper acknowledges it with RSP_READY, so a client
	 * that has not received that knows that nothing was done. All but the first two end in
	 * RSP_ANSWER or RSP_FAILED. In a jail with an audit log, one that starts a command has the
	 * actor as a last field. */
	REQ_RUN = 1,               /*   command */
	REQ_SESSION_COMMAND = 2,   /*   session id, whether it has input, timeout, text */
	REQ_JOB = 3,               /*   command; answered with an id */
	REQ_SESSION = 4,           /*   command; answered with an id */
	REQ_CLOSE = 5,             /* * a session's or job's id */
	REQ_SESSIONS = 6,          /* * answered with the id, shell and state of each */
	REQ_STATUS = 7,            /* * answered with stats */
	REQ_UPDATE = 8,            /*   read the record again; new network inputs, or nothing */
	REQ_PAUSE = 9,             /* * pause all processes until the client hangs up */
	REQ_PRUNE_APPLIED = 10,    /* * see keeper/prune_applied_live.c */
	REQ_STOP = 11,             /* * this and the next two are answered by hanging up */
	REQ_STOP_FOR_RESTART = 12, /* * stop, but count as running and restart on demand */
	REQ_STOP_IF_IDLE = 13,     /* * the same, but only if the jail has no processes */
	REQ_JOB_WITH_STDIN = 64,   /*   as REQ_JOB, and its stdin stays open */
	REQ_INPUT = 65,            /* * a job's id, whether to close it; answered with its stdin */
	REQ_HEARTBEAT = 66,        /* * restarts the idle timer */
	REQ_REFRESH = 67,          /* * scan the codebase again, as before a command */
	REQ_RECORD_BASES = 75,     /* * see keeper/base_recorder.h. Version 1 refuses it */
	REQ_LEND_INPUTS = 80,      /*   answered with the network inputs */
	REQ_STOP_GRACEFULLY = 96,  /*   nanoseconds from SIGTERM to the stop; answered by hanging up */
	REQ_OFFER_PORTS = 76,      /*   put_ports(): sockets for the REQ_UPDATE that follows */
	REQ_SIGNAL_JOB = 90,       /*   a job's id, signal; answered with an enum job_answer */
	REQ_RESIZE_JOB = 91,       /*   a job's id, rows, columns; answered likewise */
	REQ_JOB_WITH_CHANNEL = 92, /*   as REQ_JOB_WITH_STDIN, and its stdout is not stored */
	REQ_CHANNEL = 93,          /*   such a job's id; answered with its stdin and stdout */

	/* Client to keeper, about its command. The request has already established the version. */
	REQ_SIGNAL = 14,           /*   signal, for the command's process group */
	REQ_DRAIN_FDS = 15,        /*   streams that processes left behind still write to */

	/* Keeper to client */
	RSP_NOTICE = 16,           /* * text */
	RSP_FAILED = 17,           /* * text */
	RSP_READY = 18,            /* * the keeper's version; nothing in version 1 */
	RSP_ANSWER = 19,           /*   as the request says */
	RSP_STARTED = 20,          /*   streams */
	RSP_ENDED = 21,            /*   exit_info */

	/* Keeper to init, during the start */
	INIT_MAPPED = 22,          /*   its uid and gid maps are written */
	INIT_SETUP = 23,           /*   owner, filters, and any groups. With the version, as init is
				    *   a new exec */
	INIT_PIVOTED = 72,         /*   its root is now the jail's */
	/* Keeper to init, afterwards */
	INIT_SPAWN = 24,           /*   id, command, rlimits, filter, is_shared, cgroup.procs,
				    *   root's user namespace, root's capabilities. After
				    *   INIT_NAMESPACES, also those and the cgroup's directory */
	INIT_SESSION_COMMAND = 25, /*   id, tag, whether it has input, text */
	INIT_SIGNAL = 26,          /*   id, signal */
	INIT_SIGNAL_TAGGED = 27,   /*   id of a process to spare or 0, first and last tag, signal */
	INIT_KILL_ALL = 28,        /*   kill every process but init */

	/* Init to the builder, which reads the keeper's end of the socket */
	INIT_STAGED = 29,          /*   the jail's directory, the stage, /proc, the exec pipe */
	/* Init to keeper, during the start */
	INIT_FAILED = RSP_FAILED,  /*   text. It has that number so that any release can read it */
	INIT_NAMESPACES = 34,      /*   see cgroups/cgroup_namespace.h; only if it has made them */
	INIT_READY = 30,           /*   the seccomp listener */
	/* Init to keeper, afterwards */
	INIT_SPAWNED = 31,         /*   id, streams. Also answers INIT_SESSION_COMMAND, with no
				    *   streams if that failed */
	INIT_EXITED = 32,          /*   id, exit */
	INIT_KILLED_ALL = 33,      /*   the CPU time of all the jail's processes */

	/* Builder to keeper */
	BUILDER_DONE = 73,         /*   the root's fds and workspace paths, notices, rule count */
	BUILDER_FAILED = 74,       /*   text, hint */

	/* To a process that detached_spawn has started */
	DETACHED_ARGS = 68,        /*   its arguments. It carries the version */

	/* To the port holder (keeper/port_holder.h) */
	PORTS_LEND = 69,           /* * answered with PORTS_SOCKETS, then by hanging up */
	PORTS_RELEASE = 70,        /* * answered by hanging up */
	PORTS_LEND_INPUTS = 81,    /* * answered with RSP_ANSWER and the network inputs */
	/* From whoever has the listening sockets to whoever gets them next */
	PORTS_SOCKETS = 71,        /* * see ports_send */
};
/* clang-format on */

#define VERSION_SHIFT 16
#define WITH_VERSION(type) ((uint32_t)PROTOCOL_VERSION << VERSION_SHIFT | (uint32_t)(type))
#define WITHOUT_VERSION(type) ((type) & ((1u << VERSION_SHIFT) - 1))

/* The type that a request travels under: with the version, unless it is stable. */
uint32_t request_wire_type(enum message_type type);

#define PROGRAM_WAS_REPLACED                                                                       \
	"the stockade program was replaced by another release while this one ran. "                \
	"Run the command again, or restart the server"

/* A format, which takes the jail's name twice. */
#define NO_SUCH_SESSION                                                                            \
	"there is no such session. "                                                               \
	"It ends with its shell and with its jail, and can be killed while idle. "                 \
	"See how it ended with: stockade log %s. "                                                 \
	"Open another with: stockade session open %s"

/* The fields for each session in the answer to REQ_SESSIONS. */
#define SESSION_COLUMNS 3

enum job_answer {
	JOB_ANSWER_DONE,
	JOB_ANSWER_NOT_RUNNING,
	JOB_ANSWER_NO_TERMINAL,
};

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
	/* Work that a child of init does without an exec (init/file_op.h), and its argv. */
	enum file_op {
		FILE_OP_NONE,
		FILE_OP_SEND,	 /* path */
		FILE_OP_RECEIVE, /* path, name */
		FILE_OP_READ,	 /* path, flags */
		FILE_OP_WRITE,	 /* path, flags, mode */
		FILE_OP_STAT,	 /* path, flags */
		FILE_OP_LIST,	 /* path, flags, the path to start after, how many */
		FILE_OP_REMOVE,	 /* path, flags */
	} file_op;
	struct limits limits; /* narrower than the jail's, or 0 */
	strings argv;	      /* empty for a shell */
	strings env;
	char *workdir;
	mode_t umask;
	bool as_root; /* see jail/setup/root_namespace.h */
	struct stdio_plan stdio;
};

struct session_command {
	const char *id, *text;
	bool has_input;
	uint64_t timeout_ns; /* or 0 */
};

/* The client's ends. Each is -1 if it was not made. */
struct streams {
	int pipes[3];
	int terminal;
};

/* Where a command stopped short of running. */
struct spawn_error {
	enum {
		SPAWN_ERROR_NONE,
		SPAWN_ERROR_SETUP,
		SPAWN_ERROR_WORKDIR,
		SPAWN_ERROR_EXEC,
		SPAWN_ERROR_INTERPRETER
	} step;
	int code; /* an errno */
};

/* What init knows of a command's end. */
struct exit {
	int wait_status;
	struct spawn_error spawn_error;
	struct usage usage;
	bool was_last; /* no other process is left in the jail */
};

/* What the keeper tells the client of a command's end. */
struct exit_info {
	int status; /* as `run` exits */
	int signal; /* the one that killed it, or 0 */
	enum {
		ENDED_BY_ITSELF,
		ENDED_BY_LIMIT,
		ENDED_BY_CANCEL,
		ENDED_BY_STOP
	} ending;
	enum limit limit; /* the one that ended it */
	struct spawn_error spawn_error;
	uint64_t wall_ns;
	struct usage usage;
	struct limits limits;
	enum enforcer enforced_by[LIMIT_COUNT];
	bool closed_session; /* the session's shell has ended with this command */
	bool jail_kept;	     /* for the command that the jail was made for */
};

struct stats {
	enum enforcer enforced_by[LIMIT_COUNT];
	uint64_t tasks, memory, cpu_ns;
	uint64_t commands, sessions, jobs;
	pid_t keeper;
};

/* Each field goes on the wire by name, so editing a struct does not change a message. */

/* The environment may hold secrets. It travels in a sealed memfd of NUL-terminated strings, which
 * the keeper passes on unread, so that neither its heap nor a child's ever has a copy. */
void put_command(struct message *message, const struct command *command);
/* Leaves `env` empty, and returns that memfd or -1. */
int get_command(struct message *message, struct command *command);
/* As put_command, with the memfd that get_command returned. */
void put_received_command(struct message *message, const struct command *command, int env_file);
void command_free(struct command *command);
/* The command's argv as one line, quoted for a shell. */
char *command_line(const struct command *command);

#define NO_STREAMS ((struct streams){ .pipes = { -1, -1, -1 }, .terminal = -1 })
void put_streams(struct message *message, const struct streams *streams);
void get_streams(struct message *message, struct streams *streams);
void streams_close(struct streams *streams);

void put_rlimits(struct message *message, const struct rlimits *rlimits);
void get_rlimits(struct message *message, struct rlimits *rlimits);
void put_exit(struct message *message, const struct exit *exit);
void get_exit(struct message *message, struct exit *exit);
void put_exit_info(struct message *message, const struct exit_info *info);
void get_exit_info(struct message *message, struct exit_info *info);
void put_stats(struct message *message, const struct stats *stats);
void get_stats(struct message *message, struct stats *stats);
int get_signal(struct message *message);

/* Sends a message of plain numbers. Reports by errno. */
int send_numbers(int socket, enum message_type type, size_t count, const uint64_t *numbers);
#define send_bare(socket, type) send_numbers(socket, type, 0, NULL)
