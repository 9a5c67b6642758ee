#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/home.h"
#include "fsview/layer.h"
#include "jail/keeping.h"
#include "jail/presence.h"

/* How long init has to end the jail's processes before it is killed itself. */
#define CLEAR_WAIT_MS 1000

/* Asked to end, as at a shutdown, the keeper tidies up first. */
static int leave_client(struct keeper *keeper, struct error *err)
{
	const struct jail *jail = keeper->order.jail;
	const int keep[] = {
		keeper->owner,	    jail->dir,		jail->store->dir,
		jail->store->jails, jail->store->trash, keeper->order.view->codebase_fd
	};
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGHUP);
	umask(0);
	if (process_detach(keep, ARRAY_LEN(keep)) < 0 ||
	    sigprocmask(SIG_BLOCK, &endings, NULL) < 0 ||
	    (keeper->signals = signalfd(-1, &endings, SFD_CLOEXEC)) < 0)
		return fail_errno(err, "start the jail's keeper");
	return 0;
}

static int govern(struct keeper *keeper, struct error *err)
{
	struct view *view = keeper->order.view;

	return governor_open(&keeper->governor, view->spec, view->identity.owner.uid,
			     &view->notices, err);
}

static int gain_powers(struct keeper *keeper, struct error *err)
{
	(void)keeper;
	return userns_enter(err);
}

static int plan_view(struct keeper *keeper, struct error *err)
{
	struct view *view = keeper->order.view;

	if (view->rules.write_mode == WRITE_MIXED)
		return fail(err,
			    "these rules make some paths writable and others not, which is not "
			    "supported yet. Hide files with --secret, or use --preset read-only");
	return view_scan(view, err) < 0 ? -1
					: aliases_write(keeper->order.jail->dir, &view->rules, err);
}

static int prepare_layer(struct keeper *keeper, struct error *err)
{
	int dir = keeper->order.jail->dir;
	bool is_new = faccessat(dir, LAYER_UPPER, F_OK, 0) < 0;

	if (layer_prepare(keeper->order.view, dir, err) == 0 &&
	    (!is_new || home_fill(keeper->order.view, dir, err) == 0))
		return 0;
	if (is_new)
		remove_tree(dir, LAYER_UPPER);
	return -1;
}

static int start_init(struct keeper *keeper, struct error *err)
{
	scoped(filters_free) struct filters filters = { 0 };
	const struct view *view = keeper->order.view;

	if (filters_make(view->spec, keeper->governor.by[LIMIT_CPUS] == BY_AFFINITY, &filters,
			 err) < 0)
		return -1;
	return launch_init(view, keeper->order.jail->dir, &filters, &keeper->init, err);
}

static int announce(struct keeper *keeper, struct error *err)
{
	if ((keeper->log = log_open(keeper->order.jail->dir)) < 0)
		return fail_errno(err, "open the jail's log");
	keeper->listener = presence_announce(keeper->order.jail->dir, keeper->init.pid,
					     keeper->governor.path, err);
	return keeper->listener < 0 ? -1 : 0;
}

static int await_init(struct keeper *keeper, struct error *err)
{
	scoped(message_free) struct message news = { 0 };

	if (message_receive(keeper->init.socket, &news) <= 0)
		return fail(err, "the jail's init died as it started");
	if (news.type != INIT_READY)
		return fail(err, "%s", get_text(&news));
	keeper->watchdog =
		(struct watchdog){ &keeper->governor, keeper->order.jail->dir, get_fd(&news) };
	return 0;
}

static int connect_network(struct keeper *keeper, struct error *err)
{
	return network_apply(&keeper->network, keeper->order.view->spec, keeper->init.pidfd,
			     keeper->log, err);
}

static int start(struct keeper *keeper, struct error *err)
{
	static int (*const steps[])(struct keeper *, struct error *) = {
		leave_client,		   /* so that Ctrl-Z on the client stops no timer */
		govern,	      gain_powers, /* the scan must see all that the overlay can */
		plan_view,    prepare_layer,   start_init,
		announce, /* while init builds the root, and before any command runs */
		await_init,   connect_network,
	};

	array_each(step, steps)
		if ((*step)(keeper, err) < 0)
			return -1;
	vec_each(notice, &keeper->order.view->notices)
		message_send_text(keeper->owner, TELL_NOTICE, *notice);
	send_bare(keeper->owner, TELL_READY);
	return 0;
}

static void serve_once(struct keeper *keeper)
{
	enum {
		INIT,
		OWNER,
		SIGNALS,
		LISTENER,
		VISITORS
	};
	size_t count = VISITORS + keeper->visitors.count;
	autofree struct pollfd *sources = xcalloc(count, sizeof *sources);
	int visitor;

	sources[INIT] = (struct pollfd){ keeper->init.socket, POLLIN };
	sources[OWNER] = (struct pollfd){ keeper->owner, POLLIN };
	sources[SIGNALS] = (struct pollfd){ keeper->signals, POLLIN };
	sources[LISTENER] = (struct pollfd){ keeper->listener, POLLIN };
	for (size_t i = VISITORS; i < count; i++)
		sources[i] = (struct pollfd){ keeper->visitors.at[i - VISITORS], POLLIN };
	if ((poll(sources, count, milliseconds_until(keeper_next_check(keeper))) < 0 &&
	     errno != EINTR) ||
	    sources[SIGNALS].revents)
		keeper->is_ending = true;
	if (sources[INIT].revents)
		keeper_hear_init(keeper);
	if (sources[OWNER].revents)
		keeper_hear_owner(keeper);
	for (size_t i = count; i-- > VISITORS;)
		if (sources[i].revents && !keeper_hear_visitor(keeper, sources[i].fd)) {
			close(sources[i].fd);
			keeper->visitors.at[i - VISITORS] =
				keeper->visitors.at[--keeper->visitors.count];
		}
	if (sources[LISTENER].revents &&
	    (visitor = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		vec_push(&keeper->visitors, visitor);
	keeper_check_limits(keeper);
}

static void end_init(struct keeper *keeper)
{
	if (keeper->init.pid <= 0)
		return;
	pidfd_signal(keeper->init.pidfd, SIGKILL);
	waitpid(keeper->init.pid, NULL, 0);
	keeper->init.pid = 0;
}

/* Commands share init's uid and can slow it down, so it is given only so long. */
static void end_processes(struct keeper *keeper)
{
	if (!keeper->processes_dead && send_bare(keeper->init.socket, INIT_CLEAR) == 0)
		while (!keeper->processes_dead && keeper->init.socket >= 0 &&
		       poll(&(struct pollfd){ keeper->init.socket, POLLIN }, 1, CLEAR_WAIT_MS) > 0)
			keeper_hear_init(keeper);
	if (!keeper->processes_dead)
		end_init(keeper);
}

/* A jail whose changes cannot be told is kept. */
static bool is_worth_keeping(struct keeper *keeper)
{
	const struct keeper_order *order = &keeper->order;
	struct outcome *outcome = &keeper->command.outcome;
	scoped(changes_free) changes list = { 0 };
	struct error err;

	outcome->changed_files = -1;
	if (order->retention == KEEP_NEVER || !keeper->command.id ||
	    (outcome->misfire.step && outcome->status == STATUS_FAILED))
		return false;
	if ((order->retention == KEEP_ALWAYS && !order->count_changes) ||
	    jail_changes_under(order->jail, &order->view->rules, &list, &err) < 0)
		return true;
	outcome->changed_files = 0;
	vec_each(change, &list)
		outcome->changed_files += !change_is_directory(change);
	return order->retention == KEEP_ALWAYS || list.count;
}

/* The client has its answer as soon as nothing can change any more. The teardown comes after. */
static void finish(struct keeper *keeper, const struct error *failure)
{
	scoped(message_free) struct message ended = { .type = TELL_ENDED };
	struct outcome *outcome = &keeper->command.outcome;
	struct jail *jail = keeper->order.jail;
	struct error ignored;

	if (!failure)
		end_processes(keeper);
	network_stop(&keeper->network);
	presence_withdraw(jail->dir);
	if (keeper->command.id)
		keeper_settle_outcome(keeper);
	outcome->jail_kept = is_worth_keeping(keeper) || jail_discard(jail, &ignored) < 0;
	governor_close(&keeper->governor);
	put_bytes(&ended, outcome, sizeof *outcome);
	if (failure)
		message_send_text(keeper->owner, TELL_FAILED, failure->text);
	else
		message_send(keeper->owner, &ended);

	close_fd(&keeper->watchdog.root);
	end_init(keeper);
	presence_forget(jail->dir);
	flock(jail->dir, LOCK_UN);
	store_sweep(jail->store);
}

static void keep(const struct keeper_order *order, int owner)
{
	struct keeper keeper = {
		.order = *order, .owner = owner, .init = { 0, -1, -1 }, .watchdog.root = -1
	};
	struct error err;
	bool started = start(&keeper, &err) == 0;

	while (started && !keeper.is_ending)
		serve_once(&keeper);
	finish(&keeper, started ? NULL : &err);
}

int keeper_start(const struct keeper_order *order, struct error *err)
{
	int ends[2];
	pid_t pid;

	if (message_socketpair(ends) < 0)
		return fail_errno(err, "start the jail's keeper");
	if ((pid = fork()) == 0) {
		keep(order, ends[1]);
		_exit(0);
	}
	close_fd(&ends[1]);
	if (pid < 0) {
		close_fd(&ends[0]);
		return fail_errno(err, "start the jail's keeper");
	}
	close_fd(&order->jail->dir);
	return ends[0];
}
