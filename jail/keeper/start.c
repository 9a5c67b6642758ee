/* The keeper's steps in the start of a jail. Every jail takes all of them, whatever it is for. They
 * are listed at the end of this file, and drawn in docs/internals/start-sequence.md. */
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/log.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/live/eviction_journal.h"
#include "jail/keeper/internal.h"
#include "jail/keeper/port_holder.h"
#include "jail/review/prune_applied.h"
#include "jail/setup/builder.h"
#include "jail/store/index.h"
#include "jail/store/picked_ports.h"
#include "jail/store/projects.h"
#include "jail/store/runtime_files.h"

/* After a restart on demand nothing is sent. To its owner that jail has been running all along, and
 * they had the notices when it first started. */
static void send_start_notices(struct keeper *keeper)
{
	if (!keeper->is_restart_on_demand)
		send_notices(keeper->peers.at[0]->fd, &keeper->jail->mount_plan.notices);
}

/* SIGTERM, as at a system shutdown, then stops the jail in good order. */
static int block_signals(struct keeper *keeper, struct error *err)
{
	sigset_t endings = ending_signals();

	if (sigprocmask(SIG_BLOCK, &endings, NULL) < 0)
		return fail_errno(err, "block signals in the jail's keeper");
	keeper->signals = signalfd(-1, &endings, SFD_CLOEXEC);
	if (keeper->signals < 0)
		return fail_errno(err, "make a signalfd for the jail's keeper");
	return 0;
}

/* Returns the child's exit status. */
static int prune_applied_in_child(struct keeper *keeper, pid_t parent)
{
	struct jail *jail = keeper->jail;
	struct error ignored;

	if (die_with_parent(parent) < 0)
		return STATUS_FAILED;
	/* The keeper does these four itself next, and will report the error then. */
	if (userns_enter(&ignored) < 0)
		return 0;
	if (jail_load(jail, &ignored) < 0)
		return 0;
	if (jail_open_mount_plan(jail, &ignored) < 0)
		return 0;
	if (eviction_finish(jail->dir) < 0)
		return 0;
	jail_prune_applied(jail, NULL, &jail->mount_plan.notices);
	send_start_notices(keeper);
	return 0;
}

/* Pruning rewrites the record, environment variables included. Those must never be in the keeper's
 * memory, so a child does it. The keeper's client holds the operation lock meanwhile. */
static int prune_applied(struct keeper *keeper, struct error *err)
{
	pid_t parent = getpid(), child;
	int status;

	if (!jail_needs_prune(keeper->jail))
		return 0;
	child = fork();
	if (child == 0)
		_exit(prune_applied_in_child(keeper, parent));
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return fail_errno(err, "take the applied files out of the jail's layers");
	if (status != 0) {
		error_set(err, 0, "the jail's start was interrupted");
		return fail_hint(err, "Try again");
	}
	return 0;
}

static int load_record(struct keeper *keeper, struct error *err)
{
	if (jail_load_without_env(keeper->jail, err) < 0)
		return -1;
	audit_open(keeper->jail, &keeper->audit);
	return jail_open_mount_plan(keeper->jail, err);
}

static int read_project_limits(struct jail *jail, struct error *err)
{
	struct bounds bounds;

	if (!jail->spec.project)
		return 0;
	if (project_read_bounds(jail->store, jail->spec.project, &bounds, err) < 0)
		return -1;
	jail->spec.project_limits.of[LIMIT_MEMORY] = bounds.of[BOUND_MEMORY];
	jail->spec.project_limits.of[LIMIT_CPUS] = bounds.of[BOUND_CPUS];
	return 0;
}

static int setup_cgroup(struct keeper *keeper, struct error *err)
{
	struct mount_plan *plan = &keeper->jail->mount_plan;
	bool is_shared = !keeper->options.ends_with_client;

	if (read_project_limits(keeper->jail, err) < 0)
		return -1;
	if (jail_limits_start(&keeper->jail_limits, keeper->jail->dir, plan->spec,
			      plan->identity.owner.uid, is_shared, &plan->notices, err) < 0)
		return -1;
	plan->cgroup = keeper->jail_limits.path;
	return 0;
}

/* In a user namespace of its own the keeper has CAP_DAC_OVERRIDE over the user's files, so it can
 * measure and compare what the jail has written, whatever the modes. */
static int enter_userns(struct keeper *keeper, struct error *err)
{
	/* These need the caller's own capabilities, which mean nothing after the unshare. */
	if (keeper_bind_privileged_ports(keeper, err) < 0)
		return -1;
	prepare_idmaps(&keeper->jail->mount_plan);
	return userns_enter(err);
}

static int clone_init(struct keeper *keeper, struct error *err)
{
	struct jail *jail = keeper->jail;

	if (eviction_finish(jail->dir) < 0)
		return fail_errno(err, "clear up after the last keeper of %s", jail->name);
	/* The refresher records how the codebase stands before the builder scans it. */
	refresher_init(&keeper->refresher, jail, &keeper->root);
	base_recorder_init(&keeper->base_recorder, &keeper->refresher);
	if (launch_init(jail, &keeper->init, err) < 0)
		return -1;
	keeper->refresher.init_pidfd = keeper->init.pidfd;
	return 0;
}

static int set_rlimit_and_signals(struct keeper *keeper, struct error *err)
{
	(void)keeper;
	(void)err;
	raise_file_limit();
	signal(SIGPIPE, SIG_IGN);
	signal(SIGIO, SIG_IGN);	  /* sent when a lease is broken: see prune_applied_live.c */
	signal(SIGXFSZ, SIG_IGN); /* a log that outgrows `ulimit -f` must not end the jail */
	return 0;
}

static int send_setup(struct keeper *keeper, struct error *err)
{
	return launch_send_setup(&keeper->init, keeper->jail, err);
}

static int run_builder(struct keeper *keeper, struct error *err)
{
	struct mount_plan *plan = &keeper->jail->mount_plan;

	/* For the builder's scan, and for the keeper's later ones. */
	plan->cache = (struct scan_cache){
		.state = plan->state_paths.at[0],
		.is_stored = plan->spec->stored,
		.is_immutable = plan->spec->image_codebase,
	};
	if (builder_run(keeper->jail, &keeper->init, &keeper->root, err) < 0)
		return launch_explain_failure(&keeper->init, err);
	return 0;
}

static int send_pivoted(struct keeper *keeper, struct error *err)
{
	return launch_send_pivoted(&keeper->init, err);
}

static int open_log(struct keeper *keeper, struct error *err)
{
	keeper->log = log_open(keeper->jail->dir);
	if (keeper->log < 0)
		return fail_errno(err, "open the jail's log");
	return keeper_audit_open(keeper, err);
}

static int borrow_ports(struct keeper *keeper, struct error *err)
{
	(void)err;
	port_holder_borrow(keeper->jail->dir, &keeper->network.ports);
	picked_ports_read(keeper->jail->dir, &keeper->jail->spec.net.published);
	ports_keep_published(&keeper->network.ports, &keeper->spec->net);
	return 0;
}

/* Writes the pid file, and binds the control socket. */
static int listen_for_clients(struct keeper *keeper, struct error *err)
{
	int dir = keeper->jail->dir;

	keeper->listener =
		runtime_files_create(dir, keeper->init.pid, keeper->jail_limits.path, err);
	restart_on_demand_cancel(dir);
	jail_mark_changed(keeper->jail);
	return keeper->listener < 0 ? -1 : 0;
}

static int await_init(struct keeper *keeper, struct error *err)
{
	keeper->broker = (struct broker_ctl){
		.mount_plan = &keeper->jail->mount_plan,
		.root = &keeper->root,
		.init_pidfd = keeper->init.pidfd,
		.log = keeper->helpers_log,
		.listener = -1,
		.pidfd = -1,
	};
	if (launch_await_ready(&keeper->init, &keeper->broker.listener, err) < 0)
		return -1;
	keeper->broker.command_namespace = keeper->init.for_commands.user;
	return 0;
}

static int check_broker(struct keeper *keeper, struct error *err)
{
	return broker_ctl_check(&keeper->broker, &keeper->jail->mount_plan.notices, err);
}

static int start_network(struct keeper *keeper, struct error *err)
{
	struct jail *jail = keeper->jail;

	return keeper_apply_with_ports(keeper, &jail->spec, &keeper->inputs,
				       &jail->mount_plan.notices, err);
}

/* A pthread_atfork handler takes no argument. */
static const struct keeper *forking_keeper;

static void wipe_requests(void)
{
	vec_each(peer, &forking_keeper->peers)
		buf_free(&(*peer)->request.body);
}

/* A broker or relay can be forked at any time, and parses input from the jail. It must inherit no
 * command line: neither from freed memory, nor from a request that is still being served. */
static int wipe_on_fork(struct keeper *keeper, struct error *err)
{
	forking_keeper = keeper;
	mem_wipe_from_now_on();
	errno = pthread_atfork(NULL, NULL, wipe_requests);
	if (errno)
		return fail_errno(err, "register the keeper's fork handler");
	return 0;
}

static bool is_throwaway(const struct keeper *keeper)
{
	return keeper->options.ends_with_client && keeper->jail->record.retention == KEEP_NEVER;
}

int keeper_start_jail(struct keeper *keeper, struct error *err)
{
	/* clang-format off */
	static int (*const steps[])(struct keeper *, struct error *) = {
		/* K1. First, or a signal could leave a cgroup and a pid file behind. */
		block_signals,
		/* K2. Before K3, as it changes the record's layer list. */
		prune_applied,
		/* K3 */
		load_record,
		/* K4. Before K6: it may move the keeper into a systemd scope, and an init that was
		 * already cloned would stay outside that. */
		setup_cgroup,
		/* K5. Before K6: the keeper joins the jail's user namespace from children, which it
		 * can do only if that lies beneath its own. */
		enter_userns,
		/* K6 */
		clone_init,
		/* K7. After K6, or every command would inherit these settings from init. */
		set_rlimit_and_signals,
		/* K7a. After K7: it may write to the filter cache, whatever `ulimit -f` is. */
		send_setup,
		/* K8 */
		run_builder,
		/* K9. After K8: init's Landlock rule for "/" must not be for the host's root. */
		send_pivoted,
		/* K10 */
		open_log,
		/* K11. Before K12, which ends the port holder and so would close the ports. */
		borrow_ports,
		/* K12. Before any command: if this keeper is killed, the next one finds this init
		 * by the pid file, and waits for its end before it mounts the same upper. */
		listen_for_clients,
		/* K13 */
		await_init,
		/* K14. After K13, which tells whether there is a seccomp listener. */
		check_broker,
		/* K15. After K13: only then is init sure to be in its network namespace. */
		start_network,
		/* K16. Before the first request is read. */
		wipe_on_fork,
	};
	/* clang-format on */

	array_each(step, steps)
		if ((*step)(keeper, err) < 0)
			return -1;
	keeper_audit_start(keeper);
	send_start_notices(keeper);
	keeper->last_used_ns = monotonic_ns();
	refresher_begin(&keeper->refresher);
	base_recorder_begin(&keeper->base_recorder, keeper->jail, is_throwaway(keeper));
	/* The first command needs no refresh, so it would not get the marks from one. */
	if (keeper->jail->mount_plan.tracks_hidden_files) {
		git_mark_hidden_files(&keeper->refresher);
		base_recorder_flush(&keeper->base_recorder);
	}
	return 0;
}
