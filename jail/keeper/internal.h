/* The keeper's state, and what its files call in each other. It has one thread, and never blocks on
 * a client or on a jailed process.
 *
 *   keeper.c         entry points             task_state.c  the state machine of a task
 *   start.c          the start sequence       tasks.c       starting, signalling and ending one
 *   event_loop.c     poll() and the timers    sessions.c    shells, and the commands in them
 *   shutdown.c       the end of the jail      job_output.c  storing what a job writes
 *   peers.c          client connections       watchdog.c    limits that the kernel cannot enforce
 *   requests.c       what clients ask for     update.c      changed settings
 *   init_messages.c  what init reports        network_ctl.c the network's inputs and certificates
 *   grace.c          a graceful stop          published_ports.c  picked and privileged ports
 *   audit_events.c   records for the audit log
 *
 * base_recorder.h, broker_ctl.h, git_repositories.h, refresh.h and port_holder.h describe the rest
 * of this directory. */
#pragma once

#include "jail/audit/logger.h"
#include "jail/keeper/base_recorder.h"
#include "jail/keeper/broker_ctl.h"
#include "jail/keeper/keeper.h"
#include "jail/keeper/refresh.h"
#include "jail/keeper/task_state.h"
#include "jail/setup/launch.h"
#include "jail/setup/root_namespace.h"
#include "netns/network.h"

#define TASKS_MAX 1024

#define MALFORMED_REQUEST "the jail's keeper got a malformed request, and did nothing"
#define SESSIONS_STOPPED "the jail was stopped, and its sessions with it"

enum peer_kind {
	PEER_CLIENT,  /* about to send a request */
	PEER_PAUSER,  /* the jail's processes are paused until it hangs up */
	PEER_DRAIN,   /* output of what a command left running, which is read and discarded */
	PEER_WAITING, /* for a session to be idle, or for a task to start or end */
};

/* A connection or pipe that belongs to no task. Closing `fd` has the peer dropped. */
struct peer {
	int fd;
	enum peer_kind kind;
	uint64_t awaited_task;
	struct message request;
};

struct watchdog {
	uint64_t proc_usage_due_ns, disk_due_ns;
	uint64_t lower_bytes; /* in the lower layers of the jail and of its snapshots */
	uint64_t lower_stamp; /* snapshot_stamp() when those were measured */
	uint64_t disk_bytes;  /* at the last measurement */
	uint64_t last_killed_tag;
};

/* On the monotonic clock. Both are 0 until a graceful stop begins. */
struct grace {
	uint64_t ends_ns, check_due_ns;
};

struct keeper {
	struct keeper_options options;
	struct jail *jail;
	/* The jail's, which its mount plan shares. An update changes it in place. */
	const struct spec *spec;
	struct jail_limits jail_limits;
	struct init_handle init;
	struct root root;
	struct root_namespace root_namespace;
	struct broker_ctl broker;
	struct refresher refresher;
	struct base_recorder base_recorder;
	struct watchdog watchdog;
	struct grace grace;
	struct network network;
	struct network_inputs inputs;
	int listener; /* the control socket */
	int signals;  /* a signalfd */
	int log;
	int helpers_log; /* for the broker, relay and gateway: `log`, or the logger's socket */
	struct audit audit;
	struct logger logger;
	uint64_t last_audit_number;
	const char *stop_reason; /* for the audit log, where nothing else shows it; or NULL */
	VEC(struct peer *) peers;
	VEC(struct task *) tasks;
	uint64_t last_task_id;
	uint64_t last_used_ns;	   /* for the idle timer */
	uint64_t trim_due_ns;	   /* for mem_trim(); or UINT64_MAX */
	bool is_restart_on_demand; /* this start was one */
	bool is_past_first_request;
	bool may_have_processes; /* other than init */
	bool is_stopping;
	bool has_killed_all; /* init has sent INIT_KILLED_ALL */
	/* REQ_STOP, REQ_STOP_FOR_RESTART or REQ_STOP_IF_IDLE; or 0 if no client has asked. */
	enum message_type stop_request;
};

/* Ids count from 1, so this is the task of a `run`. */
#define FIRST_TASK_ID 1

/* start.c */
int keeper_start_jail(struct keeper *keeper, struct error *err);

/* event_loop.c */
/* Returns once the jail is stopping. */
void keeper_serve(struct keeper *keeper);
/* Calls refresh(), and passes on what comes of it. If that fails the jail stops, as it could no
 * longer be trusted to hide what it should. `for_command` also restarts a relay that has died. */
int keeper_refresh(struct keeper *keeper, bool for_command, struct error *err);

/* shutdown.c. `failure` is why the jail could not start, or NULL. */
void keeper_shut_down(struct keeper *keeper, const struct error *failure);

/* audit_events.c. Without an audit log these log nothing. */
/* Reads the field that audit_put_actor() has added. */
struct actor keeper_get_actor(const struct keeper *keeper, struct message *request);
/* Starts the logger, and sets `helpers_log`. */
int keeper_audit_open(struct keeper *keeper, struct error *err);
void keeper_audit_start(struct keeper *keeper);
void keeper_audit_stop(struct keeper *keeper, bool has_started);
/* These three come before the action. If they fail, it must not happen. */
int keeper_audit_removal(const struct keeper *keeper);
int keeper_audit_task(struct keeper *keeper, struct task *task, const struct actor *actor,
		      const char *line, struct error *err);
int keeper_audit_session_command(struct keeper *keeper, struct task *task,
				 const struct actor *actor, const char *text, struct error *err);
void keeper_audit_removed(const struct keeper *keeper, bool was_removed);
/* For a task's or a session's `audit_number`, when init could not be asked to start it. */
void keeper_audit_unstarted(const struct keeper *keeper, uint64_t *number);
void keeper_audit_exit(const struct keeper *keeper, struct task *task);
/* For the watchdog's kill of processes that no `exit` record will cover. */
void keeper_audit_kill(const struct keeper *keeper, enum limit limit);

/* grace.c */
void grace_begin(struct keeper *keeper, uint64_t grace_ns);
/* When grace_check() next has work, on the monotonic clock. UINT64_MAX if never. */
uint64_t grace_due(const struct keeper *keeper);
void grace_check(struct keeper *keeper);

/* peers.c */
void add_peer(struct keeper *keeper, int fd, enum peer_kind kind);
/* For a message that the client waits for. If it cannot be sent, the client gets end of file. */
void send_or_hang_up(int client, const struct message *message);
void handle_peer(struct keeper *keeper, void *peer);
/* Serves again, or answers, the requests that have waited for this task. */
void wake_waiters(struct keeper *keeper, const struct task *task);
void drop_closed_peers(struct keeper *keeper);
/* Empties the list. */
void send_notices(int client, strings *notices);

/* requests.c */
void serve_request(struct keeper *keeper, struct peer *peer);

/* init_messages.c */
void handle_init(struct keeper *keeper, void *unused);
/* Whether init has as many spawns to answer as its socket is sure to hold. */
bool init_is_behind(const struct keeper *keeper);

/* update.c */
/* Reads the record again, and passes each changed setting on to all that depends on it. `inputs` is
 * NULL to keep the present ones. Otherwise it is exchanged for them once the network has it. */
int keeper_update(struct keeper *keeper, struct network_inputs *inputs, strings *notices,
		  struct error *err);

/* network_ctl.c */
/* Calls network_apply() with these inputs, and has the jail trust the gateway. */
int keeper_apply_network(struct keeper *keeper, const struct spec *spec,
			 const struct network_inputs *inputs, strings *notices, struct error *err);

/* published_ports.c */
/* Call it before the keeper enters a user namespace. */
int keeper_bind_privileged_ports(struct keeper *keeper, struct error *err);
/* Fills in the host's port for each 0:PORT of `spec`, and calls keeper_apply_network(). */
int keeper_apply_with_ports(struct keeper *keeper, struct spec *spec,
			    const struct network_inputs *inputs, strings *notices,
			    struct error *err);

/* tasks.c */
/* Takes over `*client`, unless the task is a job. */
int task_start(struct keeper *keeper, enum task_kind kind, int *client, struct message *request,
	       struct error *err);
bool keeper_is_working(const struct keeper *keeper);
/* NULL if there is none, or if it is done. */
struct task *task_by_id(const struct keeper *keeper, uint64_t id);
/* Starts the clock and the counters for a task or a session command, and logs `line`. */
void task_begin(struct keeper *keeper, struct task *task, const char *line,
		uint64_t own_timeout_ns);
/* Carries out what a function of task_state.h has returned. */
void task_act(struct keeper *keeper, struct task *task, enum task_action action);
/* Has init signal the processes with these tags, but not the own process of the task `spared`. */
void signal_tagged(const struct keeper *keeper, uint64_t spared, uint64_t first_tag,
		   uint64_t last_tag, int number);
/* Completes and logs the exit_info of a task or a session command. */
void task_record_exit(struct keeper *keeper, struct task *task);
void task_notify_client(struct keeper *keeper, struct task *task);
/* Records base versions, then calls task_record_exit() and task_notify_client(). */
void task_finish(struct keeper *keeper, struct task *task);
void task_signal_job(struct keeper *keeper, struct task *task, int number);
void handle_task_client(struct keeper *keeper, void *task);
/* Sends a notice to every task's client. A job has none, and gets it in its output. */
void notify_all_tasks(struct keeper *keeper, const char *text);
void drop_done_tasks(struct keeper *keeper);

/* job_output.c */
/* Init has sent the job's streams. Takes them. */
void job_take_streams(struct task *task, struct streams *streams);
void handle_job_output(struct keeper *keeper, void *task);
/* Stores the rest of the job's output, its diagnostics and its status. */
void job_output_finish(struct keeper *keeper, struct task *task);

/* sessions.c */
/* The session must be idle. Takes over `*client`. */
int session_start_command(struct keeper *keeper, struct task *task, int *client,
			  const struct session_command *request, const struct actor *actor,
			  struct error *err);
/* Init has sent the streams of the shell, or of its current command. Takes those that it needs. */
void session_take_streams(struct keeper *keeper, struct task *task, struct streams *streams);
void session_request_status(const struct task *task);
/* Acts on the lines that are waiting on the shell's stdout. */
void session_read_shell(struct keeper *keeper, struct task *task);
void handle_shell_output(struct keeper *keeper, void *task);

/* watchdog.c */
/* When it next has work, on the monotonic clock. UINT64_MAX if never. */
uint64_t watchdog_due(const struct keeper *keeper);
void watchdog_check(struct keeper *keeper);
/* Under a disk limit, makes sure of a current measurement, from which growth is counted. */
void watchdog_measure_disk(struct keeper *keeper, const struct limits *limits);
/* Just after a task's own process, or a session command, has ended: adds to its exit_info the
 * limits that it ran into since the last sample. */
void watchdog_check_ended(struct keeper *keeper, struct task *task);
