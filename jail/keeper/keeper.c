#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/layer.h"
#include "jail/build.h"
#include "jail/deliver.h"
#include "jail/keeper/keeping.h"
#include "jail/placement.h"
#include "jail/presence.h"

/* Asked to end, as at a shutdown, the keeper tidies up first. */
static int leave_client(struct keeper *keeper, struct error *err)
{
	struct jail *jail = keeper->order.jail;
	const int keep[] = { keeper->peers.at[0]->fd, jail->dir,	  jail->store->dir,
			     jail->store->jails,      jail->store->trash, jail->view.codebase_fd };
	sigset_t endings = ending_signals();

	jail->turn = -1;
	umask(0);
	if (process_detach(keep, ARRAY_LEN(keep)) < 0 ||
	    sigprocmask(SIG_BLOCK, &endings, NULL) < 0 ||
	    (keeper->signals = signalfd(-1, &endings, SFD_CLOEXEC)) < 0)
		return fail_errno(err, "start the jail's keeper");
	return 0;
}

/* Such a jail is new, and ends with its first command. */
static bool is_disposable(const struct keeper_order *order)
{
	return order->ends_with_client && order->jail->record.retention == KEEP_NEVER;
}

/* While run_ahead moves us we have fewer processors, and a child would keep that for good. */
static int await_placement(struct keeper *keeper, struct error *err)
{
	scoped(message_free) struct message placed = { 0 };

	if (is_disposable(&keeper->order) && message_receive(keeper->peers.at[0]->fd, &placed) <= 0)
		return fail(err, "the client is gone");
	return 0;
}

static int govern(struct keeper *keeper, struct error *err)
{
	struct view *view = &keeper->order.jail->view;

	return governor_start(&keeper->governor, keeper->order.jail->dir, view->spec,
			      view->identity.owner.uid, !keeper->order.ends_with_client,
			      &view->notices, err);
}

static int gain_powers(struct keeper *keeper, struct error *err)
{
	struct view *view = &keeper->order.jail->view;

	view_claim(view);
	view->cache = (struct scan_cache){ view->state_paths.at[0], view->spec->stored };
	return userns_enter(err);
}

/* Our client holds the jail's turn. */
static int settle(struct keeper *keeper, struct error *err)
{
	struct jail *jail = keeper->order.jail;

	(void)err;
	jail_settle(jail, &jail->view.notices);
	return 0;
}

static int start_init(struct keeper *keeper, struct error *err)
{
	scoped(filters_free) struct filters filters = { 0 };
	struct jail *jail = keeper->order.jail;

	refresher_init(&keeper->refresher, jail, &keeper->root);
	if (filters_make(&jail->view.rules, &filters, err) < 0 ||
	    launch_init(jail, &filters, &keeper->init, err) < 0)
		return -1;
	keeper->refresher.init_pidfd = keeper->init.pidfd;
	/* Only now, as commands would inherit these. */
	raise_file_limit();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGIO, SIG_IGN);
	return 0;
}

static int open_log(struct keeper *keeper, struct error *err)
{
	if ((keeper->log = log_open(keeper->order.jail->dir)) < 0)
		return fail_errno(err, "open the jail's log");
	return 0;
}

static int announce(struct keeper *keeper, struct error *err)
{
	int dir = keeper->order.jail->dir;

	keeper->listener = presence_announce(dir, keeper->init.pid, keeper->governor.path, err);
	presence_set_dormant(dir, false);
	return keeper->listener < 0 ? -1 : 0;
}

static int build(struct keeper *keeper, struct error *err)
{
	if (build_jail(keeper->order.jail, &keeper->init, &keeper->root,
		       is_disposable(&keeper->order), err) == 0)
		return 0;
	return launch_explain_failure(&keeper->init, err);
}

/* The next keeper awaits this init by the announcement, so no command may run before it. A
 * disposable jail has no next, and is announced while its command loads. */
static int announce_if_lasting(struct keeper *keeper, struct error *err)
{
	return is_disposable(&keeper->order) ? 0 : announce(keeper, err);
}

static int await_init(struct keeper *keeper, struct error *err)
{
	struct view *view = &keeper->order.jail->view;
	int listener;

	if (launch_await_ready(&keeper->init, &listener, err) < 0)
		return -1;
	keeper->brokerage = (struct brokerage){ view,	     &keeper->root, keeper->init.pidfd,
						keeper->log, listener,	    -1 };
	return brokerage_check(&keeper->brokerage, &view->notices, err);
}

static int connect_network(struct keeper *keeper, struct error *err)
{
	return network_apply(&keeper->network, keeper->spec, keeper->init.pidfd, keeper->log, err);
}

static int start(struct keeper *keeper, bool was_dormant, struct error *err)
{
	/* clang-format off */
	static int (*const steps[])(struct keeper *, struct error *) = {
		leave_client, /* so that Ctrl-Z on the client stops no timer */
		await_placement,
		govern,
		gain_powers,  /* to measure and compare what the jail wrote, whatever its modes */
		settle,
		start_init,
		build,
		open_log,
		announce_if_lasting,
		await_init,
		connect_network,
	};
	/* clang-format on */

	array_each(step, steps)
		if ((*step)(keeper, err) < 0)
			return -1;
	/* To its owner a dormant jail has been running all along, and they have been told. */
	if (!was_dormant)
		tell_notices(keeper->peers.at[0]->fd, &keeper->order.jail->view.notices);
	keeper->last_used_ns = monotonic_ns();
	refresher_begin(&keeper->refresher);
	if (!keeper->order.ends_with_client)
		malloc_trim(0); /* what the builder used */
	return 0;
}

struct source {
	const int *fd; /* it may have been closed by the time that its turn comes */
	void (*hear)(struct keeper *keeper, void *object);
	void *object;
};

struct sources_in_turn {
	VEC(struct source) sources;
	VEC(struct pollfd) polled;
};

static void listen_to(struct sources_in_turn *turn, const int *fd,
		      void (*hear)(struct keeper *, void *), void *object)
{
	if (*fd < 0)
		return;
	vec_push(&turn->sources, (struct source){ fd, hear, object });
	vec_push(&turn->polled, (struct pollfd){ *fd, POLLIN });
}

static void hear_signal(struct keeper *keeper, void *unused)
{
	(void)unused;
	keeper->is_ending = true;
}

static void hear_listener(struct keeper *keeper, void *unused)
{
	(void)unused;
	add_peer(keeper, accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC), PEER_CLIENT);
}

static void hear_brokerage(struct keeper *keeper, void *unused)
{
	(void)unused;
	brokerage_act(&keeper->brokerage);
}

static void hear_host(struct keeper *keeper, void *unused)
{
	struct error err;

	(void)unused;
	keeper_refresh(keeper, false, &err);
}

static void gather_sources(struct keeper *keeper, struct sources_in_turn *turn)
{
	bool takes_requests = !init_is_behind(keeper);

	listen_to(turn, &keeper->init.socket, hear_init, NULL);
	listen_to(turn, &keeper->signals, hear_signal, NULL);
	listen_to(turn, brokerage_source(&keeper->brokerage), hear_brokerage, NULL);
	if (keeper->may_have_processes && keeper->refresher.due_ns == UINT64_MAX)
		listen_to(turn, &keeper->refresher.lookout.fd, hear_host, NULL);
	vec_each(task, &keeper->tasks) {
		listen_to(turn, &(*task)->client, hear_task_client, *task);
		for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
			listen_to(turn, &(*task)->streams.pipes[fd],
				  (*task)->kind == TASK_JOB ? hear_job_output : hear_shell, *task);
	}
	vec_each(peer, &keeper->peers)
		if ((*peer)->kind != PEER_CLIENT || takes_requests)
			listen_to(turn, &(*peer)->fd, hear_peer, *peer);
	listen_to(turn, &keeper->listener, hear_listener, NULL);
}

/* When the jail is to end by itself, on the monotonic clock. */
static uint64_t end_due(const struct keeper *keeper)
{
	uint64_t expires_ns = keeper->order.jail->record.expires_ns, now = realtime_ns();
	uint64_t expiry = expires_ns ? monotonic_ns() + (expires_ns > now ? expires_ns - now : 0)
				     : UINT64_MAX;

	vec_each(task, &keeper->tasks)
		if (task_is_working(*task))
			return expiry;
	return keeper->spec->idle_ns ? MIN(expiry, keeper->last_used_ns + keeper->spec->idle_ns)
				     : expiry;
}

static uint64_t next_due(const struct keeper *keeper)
{
	uint64_t due = MIN(end_due(keeper), watchdog_due(keeper));

	vec_each(task, &keeper->tasks)
		due = MIN(due, MIN((*task)->deadline_ns, (*task)->harder_ns));
	return keeper->may_have_processes ? MIN(due, keeper->refresher.due_ns) : due;
}

static void keep_time(struct keeper *keeper)
{
	uint64_t end = end_due(keeper);

	keeper->is_ending = monotonic_ns() >= end;
	vec_each(task, &keeper->tasks)
		task_keep_time(keeper, *task);
	watchdog_check(keeper);
	if (keeper->may_have_processes && monotonic_ns() >= keeper->refresher.due_ns)
		hear_host(keeper, NULL);
}

static void serve_once(struct keeper *keeper)
{
	struct sources_in_turn turn = { 0 };

	gather_sources(keeper, &turn);
	if (poll(turn.polled.at, turn.polled.count, milliseconds_until(next_due(keeper))) < 0 &&
	    errno != EINTR)
		keeper->is_ending = true;
	for (size_t i = 0; i < turn.polled.count && !keeper->is_ending; i++) {
		const struct source *source = &turn.sources.at[i];

		if (turn.polled.at[i].revents && *source->fd == turn.polled.at[i].fd)
			source->hear(keeper, source->object);
	}
	vec_free(&turn.sources);
	vec_free(&turn.polled);
	drop_ended_tasks(keeper);
	drop_closed_peers(keeper);
	if (!keeper->is_ending)
		keep_time(keeper);
}

static void keep(const struct keeper_order *order, int first_client)
{
	struct keeper keeper = { .order = *order,
				 .spec = order->jail->view.spec,
				 .init = { 0, -1, -1 },
				 .root = NO_ROOT,
				 .listener = -1,
				 .refresher.lookout.fd = -1 };
	struct error err;
	bool started;

	/* What a scan's threads free can then be given back. */
	mallopt(M_ARENA_MAX, 1);
	add_peer(&keeper, first_client, PEER_CLIENT);
	started =
		start(&keeper, !order->ends_with_client && presence_dormant_since(order->jail->dir),
		      &err) == 0;
	/* The first client is heard before any other, and before any timer. */
	if (started)
		hear_peer(&keeper, keeper.peers.at[0]);
	if (started && is_disposable(order))
		started = announce(&keeper, &err) == 0;
	keeper.is_past_first_request = true;
	keeper.is_ending =
		keeper.is_ending || !started || (order->ends_with_client && !keeper.tasks.count);
	while (!keeper.is_ending)
		serve_once(&keeper);
	keeper_finish(&keeper, started ? NULL : &err);
}

/* The client has nothing else to do, and each of these would cost the keeper a write to the disk.
 */
static int run_ahead(const struct jail *jail, pid_t keeper, int socket)
{
	send_elsewhere(keeper);
	if (send_bare(socket, TELL_READY) < 0 && errno != EPIPE && errno != ECONNRESET)
		return -1;
	layer_make_folders(jail->dir);
	close_fd(&(int){ log_open(jail->dir) });
	return 0;
}

int keeper_start(const struct keeper_order *order, struct error *err)
{
	struct jail *jail = order->jail;
	autoclose int unlocked = open_dir(jail->dir, ".");
	int ends[2];
	pid_t pid;

	if (unlocked < 0 || message_socketpair(ends) < 0)
		return fail_errno(err, "start the jail's keeper");
	if ((pid = fork()) == 0) {
		keep(order, ends[1]);
		_exit(0);
	}
	close_fd(&ends[1]);
	if (pid < 0 || dup3(unlocked, jail->dir, O_CLOEXEC) < 0) {
		close_fd(&ends[0]);
		return fail_errno(err, "start the jail's keeper");
	}
	if (is_disposable(order) && run_ahead(jail, pid, ends[0]) < 0) {
		close_fd(&ends[0]);
		return fail_errno(err, "start the jail's keeper");
	}
	return ends[0];
}
