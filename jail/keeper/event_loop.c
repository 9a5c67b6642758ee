/* The keeper's event loop. Each pass collects the file descriptors to watch, polls them until the
 * next timer is due, calls their handlers, and then runs the timers. */
#include <poll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "jail/keeper/internal.h"

typedef void event_handler(struct keeper *keeper, void *object);

struct source {
	const int *fd; /* a pointer, as an earlier handler of the same pass may close it */
	event_handler *handle;
	void *object;
};

/* Two lists in the same order. */
struct poll_set {
	VEC(struct source) sources;
	VEC(struct pollfd) pollfds;
};

int keeper_refresh(struct keeper *keeper, bool for_command, struct error *err)
{
	struct refresher *refresher = &keeper->refresher;
	uint64_t began_ns = realtime_ns();
	int result = refresh(refresher, for_command, err);

	base_recorder_add_hidden(&keeper->base_recorder, &refresher->hidden);
	strings_free(&refresher->hidden);
	if (result == 0 && !refresher->watch.needs_scan)
		git_mark_hidden_files(refresher);
	if (for_command)
		base_recorder_on_command(&keeper->base_recorder, began_ns);
	else if (!refresher->watch.needs_scan)
		base_recorder_on_host_edits(&keeper->base_recorder);
	vec_each(notice, &refresher->notices) {
		log_write(keeper->log, LOG_NOTICE, "kill", "", *notice);
		notify_all_tasks(keeper, *notice);
	}
	strings_free(&refresher->notices);
	if (refresher->has_new_derived_rules)
		broker_ctl_retire(&keeper->broker);
	refresher->has_new_derived_rules = false;
	if (result < 0) {
		const char *why = error_message(err);

		log_write(keeper->log, LOG_NOTICE, "stop", "the rules can no longer be kept", why);
		notify_all_tasks(keeper, why);
		keeper->is_stopping = true;
		return -1;
	}
	if (!for_command)
		return 0;
	return network_revive(&keeper->network, keeper->spec, keeper->init.pidfd,
			      keeper->helpers_log, err);
}

/* A host that shuts down sends SIGTERM to every process, and so to the keeper. */
static void handle_signal(struct keeper *keeper, void *unused)
{
	struct signalfd_siginfo info;

	(void)unused;
	keeper->stop_reason = "signal";
	if (keeper->spec->grace_ns && read(keeper->signals, &info, sizeof info) > 0)
		grace_begin(keeper, keeper->spec->grace_ns);
	else
		keeper->is_stopping = true;
}

/* The jail would otherwise go on unlogged. */
static void handle_logger_death(struct keeper *keeper, void *unused)
{
	(void)unused;
	notify_all_tasks(keeper, "the jail's logger was killed, so the jail stops");
	keeper->stop_reason = "logger-killed";
	keeper->is_stopping = true;
}

static void handle_listener(struct keeper *keeper, void *unused)
{
	(void)unused;
	add_peer(keeper, accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC), PEER_CLIENT);
}

static void handle_broker(struct keeper *keeper, void *unused)
{
	(void)unused;
	broker_ctl_act(&keeper->broker);
}

static void handle_codebase_change(struct keeper *keeper, void *unused)
{
	struct error already_reported;

	(void)unused;
	keeper_refresh(keeper, false, &already_reported);
}

static void handle_upper_change(struct keeper *keeper, void *unused)
{
	(void)unused;
	base_recorder_on_event(&keeper->base_recorder);
}

static void handle_relay(struct keeper *keeper, void *unused)
{
	(void)unused;
	network_reap(&keeper->network);
}

/* With no relay, a published port stays bound and resets each connection. */
static void handle_port(struct keeper *keeper, void *unused)
{
	(void)unused;
	if (!keeper->network.relay)
		ports_turn_away(&keeper->network.ports);
}

static void add_source(struct poll_set *set, const int *fd, event_handler *handle, void *object)
{
	if (*fd < 0)
		return;
	vec_push(&set->sources, (struct source){ .fd = fd, .handle = handle, .object = object });
	vec_push(&set->pollfds, (struct pollfd){ .fd = *fd, .events = POLLIN });
}

static void add_network_sources(struct poll_set *set, struct network *network)
{
	if (network->relay) {
		add_source(set, &network->socket, handle_relay, NULL);
		return;
	}
	vec_each(port, &network->ports)
		add_source(set, &port->fd, handle_port, NULL);
}

static void add_task_sources(struct poll_set *set, struct task *task)
{
	add_source(set, &task->client, handle_task_client, task);
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
		if (task->kind == TASK_JOB)
			add_source(set, &task->streams.pipes[fd], handle_job_output, task);
		else
			add_source(set, &task->streams.pipes[fd], handle_shell_output, task);
	}
}

static void add_sources(struct poll_set *set, struct keeper *keeper)
{
	bool takes_requests = !init_is_behind(keeper);

	/* First, as a request later in the same pass can reallocate the list of ports. */
	add_network_sources(set, &keeper->network);
	add_source(set, &keeper->init.socket, handle_init, NULL);
	add_source(set, &keeper->signals, handle_signal, NULL);
	add_source(set, &keeper->logger.pidfd, handle_logger_death, NULL);
	add_source(set, broker_ctl_source(&keeper->broker), handle_broker, NULL);
	if (keeper->may_have_processes && !keeper->refresher.watch.needs_scan)
		add_source(set, &keeper->refresher.watch.fd, handle_codebase_change, NULL);
	add_source(set, base_recorder_source(&keeper->base_recorder), handle_upper_change, NULL);
	vec_each(task, &keeper->tasks)
		add_task_sources(set, *task);
	vec_each(peer, &keeper->peers)
		if ((*peer)->kind != PEER_CLIENT || takes_requests)
			add_source(set, &(*peer)->fd, handle_peer, *peer);
	add_source(set, &keeper->listener, handle_listener, NULL);
}

/* This and the next three are times on the monotonic clock, where UINT64_MAX is never. */
static uint64_t expiry_due(const struct keeper *keeper)
{
	uint64_t expires_ns = jail_expiry_ns(keeper->jail);
	uint64_t now = realtime_ns();

	if (!expires_ns)
		return UINT64_MAX;
	return monotonic_ns() + (expires_ns > now ? expires_ns - now : 0);
}

static uint64_t idle_due(const struct keeper *keeper)
{
	if (!keeper->spec->idle_ns || keeper_is_working(keeper))
		return UINT64_MAX;
	return keeper->last_used_ns + keeper->spec->idle_ns;
}

static uint64_t stop_due(const struct keeper *keeper)
{
	uint64_t expiry = expiry_due(keeper);
	uint64_t idle = idle_due(keeper);

	return MIN(expiry, idle);
}

static uint64_t next_timer_due(const struct keeper *keeper)
{
	uint64_t stop = stop_due(keeper);
	uint64_t watchdog = watchdog_due(keeper);
	uint64_t due = MIN(stop, watchdog);

	vec_each(task, &keeper->tasks)
		due = MIN(due, task_timer_due(*task));
	if (keeper->may_have_processes)
		due = MIN(due, keeper->refresher.due_ns);
	due = MIN(due, grace_due(keeper));
	due = MIN(due, keeper->trim_due_ns);
	return MIN(due, keeper->base_recorder.due_ns);
}

/* Every pass puts it off, but for the one that its own timer causes. */
static void trim_if_idle(struct keeper *keeper)
{
	uint64_t now = monotonic_ns();

	if (now < keeper->trim_due_ns) {
		keeper->trim_due_ns = now + MEM_TRIM_DELAY_MS * NS_PER_MS;
		return;
	}
	mem_trim();
	keeper->trim_due_ns = UINT64_MAX;
}

static void run_timers(struct keeper *keeper)
{
	/* Before the clock is read, so that an expiry that has passed is not still ahead. */
	uint64_t stop = stop_due(keeper);

	if (monotonic_ns() >= stop) {
		keeper->stop_reason = "idle"; /* unless the jail has expired */
		keeper->is_stopping = true;
	}
	vec_each(task, &keeper->tasks)
		task_act(keeper, *task, task_on_timer(*task, monotonic_ns()));
	watchdog_check(keeper);
	grace_check(keeper);
	if (keeper->may_have_processes && monotonic_ns() >= keeper->refresher.due_ns)
		handle_codebase_change(keeper, NULL);
	if (monotonic_ns() >= keeper->base_recorder.due_ns) {
		git_mark_hidden_files(&keeper->refresher);
		base_recorder_on_timer(&keeper->base_recorder, keeper_is_working(keeper));
	}
	trim_if_idle(keeper);
}

static void run_one_pass(struct keeper *keeper)
{
	struct poll_set set = { 0 };
	int timeout_ms = milliseconds_until(next_timer_due(keeper));

	add_sources(&set, keeper);
	if (poll(set.pollfds.at, set.pollfds.count, timeout_ms) < 0 && errno != EINTR)
		keeper->is_stopping = true;
	for (size_t i = 0; i < set.pollfds.count && !keeper->is_stopping; i++) {
		const struct source *source = &set.sources.at[i];
		const struct pollfd *polled = &set.pollfds.at[i];

		if (polled->revents && *source->fd == polled->fd)
			source->handle(keeper, source->object);
	}
	vec_free(&set.sources);
	vec_free(&set.pollfds);
	drop_done_tasks(keeper);
	drop_closed_peers(keeper);
	if (!keeper->is_stopping)
		run_timers(keeper);
}

void keeper_serve(struct keeper *keeper)
{
	/* The client that started the jail is served before any other, and before any timer. */
	handle_peer(keeper, keeper->peers.at[0]);
	keeper->is_past_first_request = true;
	keeper->trim_due_ns = monotonic_ns() + MEM_TRIM_DELAY_MS * NS_PER_MS;
	if (keeper->options.ends_with_client && !keeper->tasks.count)
		keeper->is_stopping = true;
	while (!keeper->is_stopping)
		run_one_pass(keeper);
}
