/* The I/O side of a task: it has init spawn the process, sends the signals that task_state.c calls
 * for, logs the exit and tells the client. */
#include <signal.h>

#include "base/caps.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "base/statefile.h"
#include "base/text.h"
#include "cgroups/fallback/tag.h"
#include "jail/exit_report.h"
#include "jail/keeper/internal.h"

bool keeper_is_working(const struct keeper *keeper)
{
	vec_each(task, &keeper->tasks)
		if (task_is_working(*task))
			return true;
	return false;
}

struct task *task_by_id(const struct keeper *keeper, uint64_t id)
{
	vec_each(task, &keeper->tasks)
		if ((*task)->id == id && !task_is_done(*task))
			return *task;
	return NULL;
}

static struct task *task_new(struct keeper *keeper, enum task_kind kind)
{
	struct task *task = xcalloc(1, sizeof *task);

	*task = (struct task){
		.id = ++keeper->last_task_id,
		.kind = kind,
		.phase = TASK_RUNNING,
		.session.streams = NO_STREAMS,
		.client = -1,
		.cgroup = -1,
		.streams = NO_STREAMS,
		.job = NO_JOB,
		.channel_output = -1,
	};
	task->ends_jail = keeper->options.ends_with_client && task->id == FIRST_TASK_ID;
	return task;
}

static void task_free(struct task **pointer)
{
	struct task *task = *pointer;

	if (!task)
		return;
	close_fd(&task->client);
	close_fd(&task->cgroup);
	command_free(&task->command);
	streams_close(&task->streams);
	streams_close(&task->session.streams);
	buf_free(&task->session.partial_line);
	free(task->session.id);
	job_close(&task->job);
	close_fd(&task->channel_output);
	free(task);
}

/* Makes the task's cgroup, and returns its cgroup.procs. The kernel judges a write to that file by
 * who opened it, so the jailed process can use it to move itself in. Reports by errno. */
static int make_cgroup(struct keeper *keeper, struct task *task)
{
	/* A session's shell is to survive a command that runs out of memory. */
	bool dies_whole = task->kind != TASK_SESSION;

	task->cgroup = jail_limits_add_command(&keeper->jail_limits, task->id, &task->task_limits,
					       dies_whole);
	if (task->cgroup < 0)
		return -1;
	return openat(task->cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC);
}

/* Opens the task's cgroup for CLONE_INTO_CGROUP, or returns -1 if the command has to move there. It
 * goes through the jail's own mount, as ".." would lead from the keeper's to the host's files. */
static int open_cgroup_for_init(const struct keeper *keeper, const struct task *task)
{
	autofree char *name = command_cgroup_name(task->id);
	autofree char *path = xformat("/sys/fs/cgroup/%s", name);
	autoclose int dir = -1;

	/* A full jail must still take the command that frees it. pids.max refuses no move. */
	if (jail_limits_is_full(&keeper->jail_limits))
		return -1;
	dir = open_in_root(keeper->root.root, path, O_PATH);
	if (dir < 0 || !fds_are_same_file(dir, task->cgroup))
		return -1;
	return take_fd(&dir);
}

static int prepare_root(struct keeper *keeper, const struct task *task, strings *notices,
			struct error *err)
{
	const struct mount_plan *plan = &keeper->jail->mount_plan;
	struct rlimits rlimits = jail_limits_rlimits(&keeper->jail_limits, &task->task_limits);
	const char *obstacle = root_override_obstacle(plan);
	const struct init_handle *init = &keeper->init;
	int parent = init->for_commands.user >= 0 ? init->for_commands.user : init->pidfd;

	/* The host's root has no such capability in any jail without an image, and misses none. */
	if (plan->identity.owner.uid == 0 && !plan->spec->image)
		obstacle = NULL;
	if (obstacle && keeper->root_namespace.fd < 0)
		strings_take(notices, xformat("file modes bind root too, because %s", obstacle));
	keeper->broker.has_root_commands = true;
	return root_namespace_provide(&keeper->root_namespace, plan, parent, rlimits.tasks, err);
}

static void put_root(struct message *spawn, const struct keeper *keeper, bool as_root)
{
	bool overrides_modes = as_root && !root_override_obstacle(&keeper->jail->mount_plan);

	put_fd(spawn, as_root ? keeper->root_namespace.fd : -1);
	put_number(spawn, overrides_modes ? CAP_BIT(CAP_DAC_OVERRIDE) : 0);
}

/* Reports by errno. */
static int send_spawn(struct keeper *keeper, struct task *task, int env_file)
{
	scoped(message_free) struct message spawn = { .type = INIT_SPAWN };
	scoped(buf_free) struct buf filter = { 0 };
	struct rlimits rlimits = jail_limits_rlimits(&keeper->jail_limits, &task->task_limits);
	bool is_over_disk = rlimits.file_size && keeper->watchdog.disk_bytes > rlimits.file_size;
	struct command_traits traits = {
		.pins_cpus = rlimits.cpus,
		.as_root = task->command.as_root,
		.is_file_op = task->command.file_op,
		.has_broker = !keeper->broker.is_unavailable,
	};
	const struct command_namespaces *namespaces = &keeper->init.for_commands;
	int state = keeper->jail->store->dir;
	autoclose int procs = -1;
	autoclose int cgroup = -1;

	/* Otherwise a command that ends between two samples could add to a jail that is full. */
	if (task->kind == TASK_COMMAND && is_over_disk)
		rlimits.file_size = 1;
	if (keeper->jail_limits.path) {
		procs = make_cgroup(keeper, task);
		if (procs < 0)
			return -1;
	}
	if (filter_make_for_command(&keeper->jail->mount_plan, &traits, state, &filter) < 0)
		return -1;
	put_number(&spawn, task->id);
	put_received_command(&spawn, &task->command, env_file);
	put_rlimits(&spawn, &rlimits);
	put_buf(&spawn, &filter);
	put_number(&spawn, !task->ends_jail);
	put_fd(&spawn, procs);
	put_root(&spawn, keeper, task->command.as_root);
	if (namespaces->user >= 0) {
		cgroup = open_cgroup_for_init(keeper, task);
		put_fd(&spawn, namespaces->user);
		put_fd(&spawn, namespaces->cgroup);
		put_fd(&spawn, cgroup);
	}
	return message_send(keeper->init.socket, &spawn);
}

void task_begin(struct keeper *keeper, struct task *task, const char *line, uint64_t own_timeout_ns)
{
	task_on_start(task, own_timeout_ns, monotonic_ns());
	keeper->may_have_processes = true;
	if (task->cgroup >= 0)
		task->cgroup_counters = cgroup_read_counters(task->cgroup, keeper->jail_limits.dir);
	log_rotate(keeper->jail->dir, keeper->log);
	log_write(keeper->log, LOG_COMMAND, DECIMAL(task->id), line, "");
}

/* Arguments can hold secrets. Diagnostics and the list of sessions name only the program. */
static void wipe_arguments(struct command *command)
{
	while (command->argv.count > 1)
		text_free(&command->argv.at[--command->argv.count]);
}

static int spawn_task(struct keeper *keeper, struct task *task, const char *line, int env_file,
		      struct error *err)
{
	if (task->kind == TASK_JOB && job_create(keeper->jail->dir, line, &task->job, err) < 0)
		return -1;
	watchdog_measure_disk(keeper, &task->task_limits.limits);
	if (send_spawn(keeper, task, env_file) < 0)
		return fail_errno(err, "start the command");
	return 0;
}

int task_start(struct keeper *keeper, enum task_kind kind, int *client, struct message *request,
	       struct error *err)
{
	scoped(task_free) struct task *task = task_new(keeper, kind);
	scoped(strings_free) strings notices = { 0 };
	scoped(text_free) char *line = NULL;
	struct command *command = &task->command;
	autoclose int env_file = -1;
	struct actor actor;

	/* A refresh can fork a relay, so it comes before the command line is copied out of the
	 * request. The request that the jail was started for needs none: the builder has just
	 * scanned. */
	if (keeper->is_past_first_request && keeper_refresh(keeper, true, err) < 0)
		return -1;
	env_file = get_command(request, command);
	actor = keeper_get_actor(keeper, request);
	if (!message_is_whole(request) || (kind == TASK_SESSION && !command->argv.count))
		return fail(err, MALFORMED_REQUEST);
	line = command_line(command);
	if (keeper->tasks.count == TASKS_MAX) {
		error_set(err, 0, "the jail has %d commands, sessions and jobs", TASKS_MAX);
		return fail_hint(err, "End some first");
	}
	if (jail_limits_for_task(&keeper->jail_limits, &command->limits, &task->task_limits,
				 &notices, err) < 0)
		return -1;
	command->as_root |= keeper->spec->root;
	if (command->as_root && prepare_root(keeper, task, &notices, err) < 0)
		return -1;
	if (keeper_audit_task(keeper, task, &actor, line, err) < 0)
		return -1;
	send_notices(*client, &notices);
	if (spawn_task(keeper, task, line, env_file, err) < 0) {
		keeper_audit_unstarted(keeper, &task->audit_number);
		return -1;
	}
	task_begin(keeper, task, line, command->limits.of[LIMIT_TIMEOUT]);
	wipe_arguments(command);
	task->job.has_channel = request->type == REQ_JOB_WITH_CHANNEL;
	task->job.has_stdin = request->type == REQ_JOB_WITH_STDIN || task->job.has_channel;
	if (kind == TASK_JOB)
		message_send_text(*client, RSP_ANSWER, task->job.id);
	else
		task->client = take_fd(client);
	vec_push(&keeper->tasks, take(task));
	return 0;
}

void signal_tagged(const struct keeper *keeper, uint64_t spared, uint64_t first_tag,
		   uint64_t last_tag, int number)
{
	const uint64_t fields[] = { spared, first_tag, last_tag, (uint64_t)number };

	send_numbers(keeper->init.socket, INIT_SIGNAL_TAGGED, ARRAY_LEN(fields), fields);
}

void task_act(struct keeper *keeper, struct task *task, enum task_action action)
{
	uint64_t first = make_tag(task->id, 0);
	uint64_t current = make_tag(task->id, task->session.command_number);
	uint64_t last = make_tag(task->id, TAG_LAST_SESSION_COMMAND);

	switch (action) {
	case DO_NOTHING:
		break;
	case DO_SIGTERM:
		signal_tagged(keeper, 0, first, first, SIGTERM);
		break;
	case DO_SIGKILL:
		if (task->cgroup >= 0)
			write_setting(task->cgroup, "cgroup.kill", "1");
		signal_tagged(keeper, 0, first, last, SIGKILL);
		break;
	case DO_STOP_JAIL:
		keeper->is_stopping = true;
		break;
	case DO_INTERRUPT_COMMAND:
		/* SIGURG is for bash: see SHELL_SETUP in sessions.c. */
		signal_tagged(keeper, 0, current, current, SIGURG);
		signal_tagged(keeper, 0, current, current, SIGINT);
		break;
	case DO_KILL_COMMAND:
		signal_tagged(keeper, task->id, current, current, SIGKILL);
		break;
	case DO_KILL_COMMAND_AND_POLL:
		signal_tagged(keeper, task->id, current, current, SIGKILL);
		session_request_status(task);
		break;
	}
}

/* For a session command, any signal but these two means cancel: it must not end the shell. */
static void forward_signal(struct keeper *keeper, struct task *task, int number)
{
	uint64_t tag = make_tag(task->id, task->session.command_number);
	const uint64_t fields[] = { task->id, (uint64_t)number };

	if (task->ends_jail && number == SIGTERM && keeper->spec->grace_ns) {
		keeper->stop_reason = "signal";
		grace_begin(keeper, keeper->spec->grace_ns);
		return;
	}
	if (task->kind != TASK_SESSION)
		send_numbers(keeper->init.socket, INIT_SIGNAL, ARRAY_LEN(fields), fields);
	else if (number == SIGUSR1 || number == SIGUSR2)
		signal_tagged(keeper, task->id, tag, tag, number);
	else
		task_act(keeper, task, task_on_cancel(task, monotonic_ns()));
}

/* TIOCSIG sends the signal of a key, even if the terminal is in raw mode. Just after the spawn
 * there is no foreground process group yet, and it would be lost. */
static bool signal_foreground(int terminal, int number)
{
	bool is_of_key = number == SIGINT || number == SIGQUIT || number == SIGTSTP;

	if (!is_of_key || terminal < 0 || tcgetpgrp(terminal) <= 0)
		return false;
	return ioctl(terminal, TIOCSIG, number) == 0;
}

void task_signal_job(struct keeper *keeper, struct task *task, int number)
{
	uint64_t tag = make_tag(task->id, 0);

	/* A terminal's session leader (init/spawn.c) cannot catch the first two to pass them on. */
	if (number == SIGKILL || number == SIGSTOP || number == SIGCONT)
		signal_tagged(keeper, 0, tag, tag, number);
	else if (!signal_foreground(task->streams.terminal, number))
		forward_signal(keeper, task, number);
}

void handle_task_client(struct keeper *keeper, void *object)
{
	scoped(message_free) struct message request = { 0 };
	struct task *task = object;
	int received = message_receive(task->client, &request);
	int number = get_signal(&request);

	if (received > 0 && request.type == REQ_SIGNAL && message_is_whole(&request)) {
		forward_signal(keeper, task, number);
		return;
	}
	/* A client that sends anything else counts as gone. */
	close_fd(&task->client);
	task_act(keeper, task, task_on_cancel(task, monotonic_ns()));
	if (task->ends_jail)
		keeper->is_stopping = true;
}

static void read_cgroup_usage(const struct keeper *keeper, struct task *task)
{
	struct cgroup_counters now = cgroup_read_counters(task->cgroup, keeper->jail_limits.dir);
	const struct cgroup_counters *before = &task->cgroup_counters;
	uint64_t peak_memory = cgroup_peak_memory(task->cgroup);
	struct usage *usage = &task->exit_info.usage;

	usage->cpu_ns = now.cpu_ns - before->cpu_ns;
	if (peak_memory)
		usage->peak_memory = peak_memory;
	if (now.memory_kills > before->memory_kills)
		usage->reached |= 1u << LIMIT_MEMORY;
	if (now.refused_forks > before->refused_forks)
		usage->reached |= 1u << LIMIT_PIDS;
}

void task_record_exit(struct keeper *keeper, struct task *task)
{
	const struct exit_info *info = &task->exit_info;
	autofree char *result = NULL;

	if (task->cgroup >= 0)
		read_cgroup_usage(keeper, task);
	task_on_record(task, monotonic_ns());
	keeper_audit_exit(keeper, task);
	result = xformat("status %d, by %s", info->status, exit_info_ending(info));
	log_write(keeper->log, LOG_ENDED, DECIMAL(task->id), "", result);
	if (task->kind == TASK_JOB)
		job_output_finish(keeper, task);
	keeper->last_used_ns = monotonic_ns();
}

void task_notify_client(struct keeper *keeper, struct task *task)
{
	scoped(message_free) struct message ended = { .type = RSP_ENDED };

	put_exit_info(&ended, &task->exit_info);
	send_or_hang_up(task->client, &ended);
	/* The connection stays open, as the client may yet send REQ_DRAIN_FDS. */
	add_peer(keeper, take_fd(&task->client), PEER_CLIENT);
	task_on_client_notified(task);
}

void task_finish(struct keeper *keeper, struct task *task)
{
	if (!keeper->base_recorder.is_throwaway) {
		/* An apply may follow, which knows a mark only if it is whole. */
		git_mark_hidden_files(&keeper->refresher);
		base_recorder_flush(&keeper->base_recorder);
	}
	task_record_exit(keeper, task);
	task_notify_client(keeper, task);
}

void notify_all_tasks(struct keeper *keeper, const char *text)
{
	scoped(buf_free) struct buf line = { 0 };

	buf_add_text(&line, "stockade: ");
	add_printable(&line, text);
	buf_add_char(&line, '\n');
	vec_each(task, &keeper->tasks) {
		if ((*task)->kind == TASK_JOB && !task_is_done(*task))
			job_append(&(*task)->job, STDERR_FILENO, line.data, line.length);
		else
			message_send_text((*task)->client, RSP_NOTICE, text);
	}
}

void drop_done_tasks(struct keeper *keeper)
{
	size_t kept = 0;

	vec_each(task, &keeper->tasks) {
		if (!task_is_done(*task)) {
			keeper->tasks.at[kept++] = *task;
			continue;
		}
		if ((*task)->cgroup >= 0)
			jail_limits_drop_command(&keeper->jail_limits, (*task)->id);
		task_free(task);
	}
	keeper->tasks.count = kept;
}
