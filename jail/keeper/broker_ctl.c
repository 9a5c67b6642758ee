#include "jail/keeper/broker_ctl.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/caps.h"
#include "base/fd.h"
#include "base/host.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "cgroups/fallback/rlimits.h"
#include "fsview/broker/broker.h"
#include "jail/seccomp/load.h"

#define RETIRE_WAIT_MS 1000

/* The broker's side: it confines itself, then serves. */

struct new_broker {
	const struct broker_ctl *ctl;
	pid_t keeper;
	struct broker_setup setup;
};

/* The steps report by errno. */

static int open_host_proc(struct new_broker *broker)
{
	broker->setup.proc = open("/proc", O_PATH | O_CLOEXEC);
	return broker->setup.proc;
}

/* Not the PID namespace, so no command can see the broker. */
static int join_namespaces(struct new_broker *broker)
{
	return setns(broker->ctl->init_pidfd, CLONE_NEWUSER | CLONE_NEWNS);
}

/* Under mixed rules the jail's own workspace is read-only. The broker has a root of its own, in
 * which it is writable. */
static bool has_own_root(const struct new_broker *broker)
{
	return broker->ctl->root->broker_root >= 0;
}

static int enter_own_root(struct new_broker *broker)
{
	if (!has_own_root(broker))
		return 0;
	return fchdir(broker->ctl->root->broker_root);
}

static int chroot_to_own_root(struct new_broker *broker)
{
	if (!has_own_root(broker))
		return 0;
	return chroot(".");
}

static int open_writable_workspace(struct new_broker *broker)
{
	if (!has_own_root(broker))
		return 0;
	broker->setup.writable =
		open(workspace_base(broker->ctl->mount_plan->spec), O_PATH | O_CLOEXEC);
	return broker->setup.writable;
}

static int identify_writable_mount(struct new_broker *broker)
{
	struct statx st;

	if (!has_own_root(broker))
		return 0;
	if (statx(broker->setup.writable, "", AT_EMPTY_PATH, STATX_MNT_ID, &st) < 0)
		return -1;
	broker->setup.writable_mount_id = st.stx_mnt_id;
	return 0;
}

static int identify_workspace(struct new_broker *broker)
{
	struct stat st;

	if (fstat(broker->ctl->root->workspace, &st) < 0)
		return -1;
	broker->setup.workspace_device = st.st_dev;
	return 0;
}

static int identify_command_namespace(struct new_broker *broker)
{
	struct stat st;
	int result;

	if (broker->ctl->command_namespace >= 0)
		result = fstat(broker->ctl->command_namespace, &st);
	else
		result = fstatat(broker->setup.proc, "self/ns/user", &st, 0);
	if (result < 0)
		return -1;
	broker->setup.command_namespace = st.st_ino;
	return 0;
}

static int enter_host_proc(struct new_broker *broker)
{
	return fchdir(broker->setup.proc);
}

static int close_keeper_fds(struct new_broker *broker)
{
	const struct broker_setup *setup = &broker->setup;
	const int kept[] = {
		setup->listener, setup->jail_root, setup->writable, setup->proc, setup->log,
	};

	return close_others(kept, ARRAY_LEN(kept));
}

/* The broker writes files for the jail, so the disk limit holds for it too. Past the limit it is to
 * get EFBIG, and not a signal. */
static int limit_file_size(struct new_broker *broker)
{
	const struct spec *spec = broker->ctl->mount_plan->spec;

	signal(SIGXFSZ, SIG_IGN);
	return rlimits_apply(&(struct rlimits){ .file_size = spec->limits.of[LIMIT_DISK] });
}

/* For an ordinary user CAP_DAC_OVERRIDE reaches only that user's files, whose modes the broker
 * could change anyway. Root maps every id into the jail, so there it would reach everyone's. */
static int drop_caps(struct new_broker *broker)
{
	unsigned kept = BROKER_CAPS;

	broker->setup.has_root_caps = geteuid() != 0 && !broker->ctl->mount_plan->spec->nested;
	if (broker->setup.has_root_caps)
		kept |= BROKER_ROOT_CAPS;
	return caps_drop_with_groups(broker->ctl->mount_plan->identity.owner,
				     &broker->ctl->mount_plan->spec->groups, kept);
}

static int set_pdeathsig(struct new_broker *broker)
{
	(void)broker;
	return prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int check_parent(struct new_broker *broker)
{
	if (getppid() != broker->keeper)
		return fail_with(ESRCH);
	return 0;
}

static int load_filter(struct new_broker *broker)
{
	(void)broker;
	return filter_load_for_broker();
}

static int confine_broker(struct new_broker *broker, struct error *err)
{
	static const struct {
		const char *name;
		int (*run)(struct new_broker *);
	} steps[] = {
		/* Before setns: the jail's own /proc has other pids than seccomp reports. */
		{ .name = "open the host's /proc", .run = open_host_proc },
		{ .name = "join the jail's namespaces", .run = join_namespaces },
		/* After setns, which resets the root directory and grants CAP_SYS_CHROOT. */
		{ .name = "enter the broker's root", .run = enter_own_root },
		{ .name = "chroot to the broker's root", .run = chroot_to_own_root },
		{ .name = "open the writable workspace", .run = open_writable_workspace },
		{ .name = "examine the writable mount", .run = identify_writable_mount },
		{ .name = "examine the workspace", .run = identify_workspace },
		{ .name = "examine the user namespace", .run = identify_command_namespace },
		{ .name = "enter the host's /proc", .run = enter_host_proc },
		/* After the last use of init's pidfd and of the root's fd. */
		{ .name = "close the keeper's file descriptors", .run = close_keeper_fds },
		{ .name = "set RLIMIT_FSIZE", .run = limit_file_size },
		{ .name = "drop capabilities", .run = drop_caps },
		/* After the drop: a change of user clears the setting. */
		{ .name = "set the parent-death signal", .run = set_pdeathsig },
		/* After that: a keeper that had already died would have sent no signal. */
		{ .name = "find the keeper", .run = check_parent },
		/* Last: it forbids the steps above, and needs no-new-privs from the drop. */
		{ .name = "load the seccomp filter", .run = load_filter },
	};

	array_each(step, steps)
		if (step->run(broker) < 0)
			return fail_errno(err, "%s", step->name);
	return 0;
}

static void __attribute__((noreturn)) become_broker(const struct broker_ctl *ctl, pid_t keeper)
{
	struct new_broker broker = { .ctl = ctl, .keeper = keeper };
	struct error err;

	broker.setup = (struct broker_setup){
		.rules = &ctl->mount_plan->rules,
		.workspace_paths = &ctl->root->workspace_paths,
		.listener = ctl->listener,
		.jail_root = ctl->root->root,
		.writable = -1,
		.proc = -1,
		.log = ctl->log,
		.inflight = ctl->inflight,
	};
	process_retitle("stockade-broker");
	if (confine_broker(&broker, &err) == 0) {
		broker_serve(&broker.setup);
		error_set(&err, errno, "cannot serve trapped syscalls");
	}
	log_write(ctl->log, LOG_NOTICE, "broker", "cannot start, so no change will be granted",
		  err.text);
	_exit(EXIT_FAILURE);
}

/* The keeper's side. */

static bool is_wsl(void)
{
	autofree char *release = read_text(AT_FDCWD, "/proc/sys/kernel/osrelease");

	return release && (strstr(release, "microsoft") || strstr(release, "WSL"));
}

/* NULL if this host allows a broker. Otherwise why not, and what to do about it. */
static const char *broker_obstacle(bool has_listener)
{
	if (!has_listener && is_wsl())
		return "with mirrored networking, WSL's init has the one seccomp listener that a "
		       "process can have. Set networkingMode=nat under [wsl2] in "
		       "%UserProfile%\\.wslconfig and run `wsl --shutdown`";
	if (!has_listener)
		return "an outer sandbox has the one seccomp listener that a process can have. "
		       "Run Stockade outside it";
	if (sysctl_is("kernel/yama/ptrace_scope", "3"))
		return "kernel.yama.ptrace_scope is 3, "
		       "so the broker cannot read a syscall's arguments. "
		       "Boot with it at 2 or lower";
	return NULL;
}

int broker_ctl_check(struct broker_ctl *ctl, strings *notices, struct error *err)
{
	const char *obstacle = broker_obstacle(ctl->listener >= 0);
	char *notice;

	ctl->is_unavailable = obstacle != NULL;
	if (!obstacle)
		return 0;
	if (ctl->mount_plan->rules.write_mode == WRITE_MIXED)
		return fail(err,
			    "these rules make some paths writable and others not, "
			    "which takes the broker; but %s, or hide files with --secret alone",
			    obstacle);
	notice = xformat("renaming a directory of the codebase will fail with EXDEV: %s", obstacle);
	strings_take(notices, notice);
	return 0;
}

const int *broker_ctl_source(const struct broker_ctl *ctl)
{
	return ctl->pid ? &ctl->pidfd : &ctl->listener;
}

static int start_broker(struct broker_ctl *ctl)
{
	pid_t keeper = getpid(), pid;

	if (!ctl->inflight) {
		void *shared = mmap(NULL, sizeof *ctl->inflight, PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		if (shared == MAP_FAILED)
			return -1;
		ctl->inflight = shared;
	}
	pid = fork_watched(&ctl->pidfd);
	if (pid < 0)
		return -1;
	if (pid == 0)
		become_broker(ctl, keeper);
	ctl->pid = pid;
	return 0;
}

static void pass(const struct broker_ctl *ctl, const struct seccomp_notif *request)
{
	broker_pass(ctl->listener, ctl->mount_plan->spec, ctl->has_root_commands, request);
}

/* The syscalls that the broker had received and not answered are passed on to the kernel, which
 * refuses or performs them itself. Their callers would otherwise wait for ever. */
static void reap_broker(struct broker_ctl *ctl)
{
	int status = 0;

	waitpid(ctl->pid, &status, 0);
	close_fd(&ctl->pidfd);
	ctl->pid = 0;
	/* It exits with a failure only if it could not start, and neither could the next. */
	ctl->is_unavailable = WIFEXITED(status) && WEXITSTATUS(status);
	array_each(request, ctl->inflight->by_thread)
		if (request->id)
			pass(ctl, request);
	memset(ctl->inflight, 0, sizeof *ctl->inflight);
}

static bool has_trapped_syscall(const struct broker_ctl *ctl)
{
	struct pollfd listener = { .fd = ctl->listener, .events = POLLIN };

	return poll(&listener, 1, 0) > 0 && listener.revents & POLLIN;
}

static void pass_to_kernel(const struct broker_ctl *ctl)
{
	struct seccomp_notif request = { 0 };

	if (ioctl(ctl->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) == 0)
		pass(ctl, &request);
}

void broker_ctl_act(struct broker_ctl *ctl)
{
	if (ctl->pid) {
		reap_broker(ctl);
		return;
	}
	if (!has_trapped_syscall(ctl))
		return;
	if (ctl->is_unavailable || start_broker(ctl) < 0)
		pass_to_kernel(ctl);
}

void broker_ctl_retire(const struct broker_ctl *ctl)
{
	if (ctl->pid)
		pidfd_signal(ctl->pidfd, BROKER_RETIRE_SIGNAL);
}

void broker_ctl_replace(struct broker_ctl *ctl)
{
	struct pollfd death = { .fd = ctl->pidfd, .events = POLLIN };

	broker_ctl_retire(ctl);
	if (ctl->pid && poll(&death, 1, RETIRE_WAIT_MS) > 0)
		reap_broker(ctl);
}

void broker_ctl_stop(struct broker_ctl *ctl)
{
	if (!ctl->pid)
		return;
	pidfd_signal(ctl->pidfd, SIGKILL);
	reap_broker(ctl);
}
