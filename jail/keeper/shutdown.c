/* How a keeper ends its jail. The clients get their answers as soon as nothing can change any more.
 * The slow teardown of the mounts comes after that. */
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "jail/keeper/internal.h"
#include "jail/keeper/port_holder.h"
#include "jail/review/interrupted_apply.h"
#include "jail/review/retention.h"
#include "jail/store/freeze.h"
#include "jail/store/gc.h"
#include "jail/store/index.h"
#include "jail/store/runtime_files.h"

/* How long init may be silent after INIT_KILL_ALL before it is killed itself. */
#define KILL_ALL_WAIT_MS 1000

static void kill_init(struct keeper *keeper)
{
	if (keeper->init.pid <= 0)
		return;
	pidfd_signal(keeper->init.pidfd, SIGKILL);
	waitpid(keeper->init.pid, NULL, 0);
	keeper->init.pid = 0;
}

/* Commands share init's uid and can slow it down, so the wait has a limit. */
static void await_killed_all(struct keeper *keeper)
{
	struct pollfd readable = { .fd = keeper->init.socket, .events = POLLIN };

	while (!keeper->has_killed_all && keeper->init.socket >= 0) {
		if (poll(&readable, 1, KILL_ALL_WAIT_MS) <= 0)
			return;
		handle_init(keeper, NULL);
	}
}

static void kill_processes(struct keeper *keeper)
{
	vec_each(task, &keeper->tasks) {
		if ((*task)->phase < TASK_EXITED)
			keeper->may_have_processes = true;
		task_on_jail_stop(*task);
	}
	if (!keeper->may_have_processes)
		return;
	if (send_bare(keeper->init.socket, INIT_KILL_ALL) == 0)
		await_killed_all(keeper);
	if (!keeper->has_killed_all)
		kill_init(keeper);
}

/* When this returns, nothing can change the jail's files. */
static void quiesce(struct keeper *keeper)
{
	drop_done_tasks(keeper);
	kill_processes(keeper);
	broker_ctl_stop(&keeper->broker);
	network_stop(&keeper->network);
	vec_each(task, &keeper->tasks)
		task_record_exit(keeper, *task);
	if (keeper->refresher.watch.fd >= 0)
		watch_read(&keeper->refresher.watch, &keeper->jail->mount_plan);
	if (!keeper->base_recorder.is_throwaway && keeper->root.workspace >= 0)
		git_mark_hidden_files(&keeper->refresher);
	base_recorder_finish(&keeper->base_recorder);
}

/* The exit_info of the command of a `run`, or NULL. */
static struct exit_info *exit_of_run(const struct keeper *keeper)
{
	struct task *task = task_by_id(keeper, FIRST_TASK_ID);

	return task && task->ends_jail ? &task->exit_info : NULL;
}

static bool never_started(const struct exit_info *run)
{
	return !run || (run->spawn_error.step && run->status == STATUS_FAILED);
}

/* A jail whose changes cannot be read is kept. */
static bool should_keep(struct keeper *keeper, const struct exit_info *run)
{
	scoped(changeset_close) struct changeset changeset = { 0 };
	const struct jail *jail = keeper->jail;
	enum retention retention = jail->record.retention;
	bool compares = run && retention == KEEP_IF_CHANGED;
	bool is_unused = never_started(run) && !keeper->options.keeps_unstarted;
	struct error ignored;

	if (jail_has_expired(jail))
		return false;
	if (keeper->options.ends_with_client && (retention == KEEP_NEVER || is_unused))
		return false;
	/* A start can fail before the record is read. */
	if (!jail->mount_plan.spec || !compares)
		return true;
	if (changeset_open(jail, &(struct changeset_options){ 0 }, &changeset, &ignored) < 0)
		return true;
	return jail_is_worth_keeping(jail, retention, &changeset);
}

/* Moves the jail to the trash unless it is to be kept. Returns whether it has. */
static bool discard_if_unwanted(struct keeper *keeper)
{
	struct jail *jail = keeper->jail;
	struct exit_info *run = exit_of_run(keeper);
	bool is_discarded = false;

	if (jail_has_expired(jail))
		jail_recover_apply(jail);
	if (!should_keep(keeper, run) && keeper_audit_removal(keeper) == 0) {
		is_discarded = jail_move_out(jail) == 0;
		keeper_audit_removed(keeper, is_discarded);
	}
	if (run)
		run->jail_kept = !is_discarded;
	return is_discarded;
}

static void release_jail(struct keeper *keeper)
{
	runtime_files_remove(keeper->jail->dir);
	jail_limits_close(&keeper->jail_limits);
	/* Before the run lock goes. Init is then the last holder of the mounts, and init's exit is
	 * what the next keeper waits for. */
	root_close(&keeper->root);
	flock(keeper->jail->dir, LOCK_UN);
}

static void answer_waiter(const struct peer *peer)
{
	if (peer->request.type == REQ_SESSION_COMMAND)
		message_send_text(peer->fd, RSP_FAILED, SESSIONS_STOPPED);
	else if (peer->request.type == REQ_CLOSE)
		send_bare(peer->fd, RSP_ANSWER);
}

static void hang_up(struct keeper *keeper, const struct error *failure)
{
	/* A start has only its first client, whose request has not been read. */
	if (failure)
		message_send_text(keeper->peers.at[0]->fd, RSP_FAILED, error_message(failure));
	vec_each(task, &keeper->tasks)
		task_notify_client(keeper, *task);
	vec_each(peer, &keeper->peers) {
		if ((*peer)->kind == PEER_WAITING)
			answer_waiter(*peer);
		close_fd(&(*peer)->fd);
	}
	close_fd(&keeper->listener);
}

/* A collection can mean reading every jail's record. It is needed only if the discarded jail may
 * have been the last user of a layer or of a stored codebase. */
static void clean_store(const struct keeper *keeper, bool was_discarded)
{
	const struct jail *jail = keeper->jail;
	bool may_have_shared = jail->record.stored || jail->record.layer_list.count ||
			       !keeper->options.ends_with_client;

	if (!was_discarded && record_is_frozen(&jail->record))
		freeze_prepare_next(jail->store, jail->record.stored);
	if (was_discarded && may_have_shared)
		store_gc(jail->store);
	else
		store_sweep(jail->store);
}

static bool will_restart_on_demand(const struct keeper *keeper)
{
	if (keeper->options.ends_with_client)
		return false;
	return keeper->stop_request == REQ_STOP_FOR_RESTART ||
	       keeper->stop_request == REQ_STOP_IF_IDLE;
}

void keeper_shut_down(struct keeper *keeper, const struct error *failure)
{
	struct jail *jail = keeper->jail;
	bool will_restart = will_restart_on_demand(keeper);
	ports held_ports = { 0 };
	bool was_discarded;

	keeper->is_stopping = true;
	if (failure)
		kill_init(keeper);
	/* Taken out of the network's hands, as quiesce() would close them. */
	if (will_restart) {
		held_ports = keeper->network.ports;
		keeper->network.ports = (ports){ 0 };
	}
	quiesce(keeper);
	keeper_audit_stop(keeper, !failure);

	was_discarded = discard_if_unwanted(keeper);
	if (will_restart)
		runtime_set_restart_on_demand(jail->dir);
	else if (failure)
		restart_on_demand_cancel(jail->dir);
	if (will_restart && !was_discarded)
		port_holder_start(jail, &held_ports, &keeper->inputs);
	network_inputs_close(&keeper->inputs);
	ports_close(&held_ports);
	release_jail(keeper);
	if (!was_discarded)
		jail_mark_changed(jail);
	hang_up(keeper, failure);

	/* No client waits for the rest. */
	kill_init(keeper);
	clean_store(keeper, was_discarded);
}
