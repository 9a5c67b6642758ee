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
	view_claim(keeper->order.view);
	return userns_enter(err);
}

static int start_init(struct keeper *keeper, struct error *err)
{
	scoped(filters_free) struct filters filters = { 0 };
	struct view *view = keeper->order.view;

	if (filters_make(&view->rules, keeper->governor.by[LIMIT_CPUS] == BY_AFFINITY, &filters,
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

static int hear_news(struct keeper *keeper, enum message_type type, struct message *news,
		     struct error *err)
{
	if (message_receive(keeper->init.socket, news) <= 0)
		return fail(err, "the jail's init died as it started");
	return news->type == type ? 0 : fail(err, "%s", get_text(news));
}

static int await_builder(struct keeper *keeper, struct error *err)
{
	scoped(message_free) struct message news = { 0 };
	struct view *view = keeper->order.view;
	struct root *root = &keeper->root;

	if (hear_news(keeper, INIT_BUILT, &news, err) < 0)
		return -1;
	strings_free(&view->notices);
	get_strings(&news, &view->notices);
	get_strings(&news, &root->workspace_paths);
	root->root = get_fd(&news);
	root->mask = get_fd(&news);
	root->workspace = get_fd(&news);
	root->broker_root = get_fd(&news);
	keeper->watchdog =
		(struct watchdog){ &keeper->governor, keeper->order.jail->dir, root->root };
	return aliases_read(keeper->order.jail->dir, &view->rules, err);
}

static int await_init(struct keeper *keeper, struct error *err)
{
	scoped(message_free) struct message news = { 0 };

	if (hear_news(keeper, INIT_READY, &news, err) < 0)
		return -1;
	keeper->brokerage =
		(struct brokerage){ keeper->order.view, &keeper->root, keeper->init.pidfd,
				    keeper->log,	get_fd(&news), -1 };
	return brokerage_check(&keeper->brokerage, &keeper->order.view->notices, err);
}

static int start(struct keeper *keeper, struct error *err)
{
	/* clang-format off */
	static int (*const steps[])(struct keeper *, struct error *) = {
		leave_client, /* so that Ctrl-Z on the client stops no timer */
		govern,
		gain_powers,  /* to measure and compare what the jail wrote, whatever its modes */
		start_init,
		announce,     /* while the root is built, and before any command runs */
		await_builder,
		await_init,
	};
	/* clang-format on */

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
		BROKER,
		SIGNALS,
		LISTENER,
		VISITORS
	};
	size_t count = VISITORS + keeper->visitors.count;
	autofree struct pollfd *sources = xcalloc(count, sizeof *sources);
	int visitor;

	sources[INIT] = (struct pollfd){ keeper->init.socket, POLLIN };
	sources[OWNER] = (struct pollfd){ keeper->owner, POLLIN };
	sources[BROKER] = brokerage_wants(&keeper->brokerage);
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
	if (sources[BROKER].revents & POLLIN)
		brokerage_act(&keeper->brokerage);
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
	brokerage_stop(&keeper->brokerage);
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

	root_close(&keeper->root);
	end_init(keeper);
	presence_forget(jail->dir);
	flock(jail->dir, LOCK_UN);
	store_sweep(jail->store);
}

static void keep(const struct keeper_order *order, int owner)
{
	struct keeper keeper = {
		.order = *order, .owner = owner, .init = { 0, -1, -1 }, .root = NO_ROOT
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
