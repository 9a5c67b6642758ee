#include "jail/setup/launch.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/root/mnt.h"
#include "fsview/root/root.h"
#include "fsview/root/system_dirs.h"
#include "jail/init/confine.h"
#include "jail/init/init.h"
#include "jail/init_exe_path.h"
#include "jail/protocol.h"
#include "jail/seccomp/load.h"
#include "netns/loopback.h"

/* The builder needs only these. Init makes the others while the builder works. */
#define CLONED_NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUTS)

#define MALFORMED_FROM_INIT "the jail's init sent a malformed message as it started"

/* Init's side, from the clone to the exec. */

struct early_init {
	const struct spec *spec;
	uid_t uid;		   /* the one that it will have */
	const char *cgroup;	   /* the path of the jail's cgroup, or NULL */
	bool has_cgroup_namespace; /* init or its commands */
	struct command_namespaces for_commands;
	int socket;
	struct root root;
	int exec_pipe; /* the write end */
};

static int await_id_maps(struct early_init *init, struct error *err)
{
	scoped(message_free) struct message mapped = { 0 };

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return fail_errno(err, "set init's parent-death signal");
	if (message_receive(init->socket, &mapped) <= 0)
		return fail(err, "the keeper is gone");
	if (mapped.type != INIT_MAPPED || !message_is_whole(&mapped))
		return fail(err, "init got malformed instructions");
	return 0;
}

static int set_hostname(struct early_init *init, struct error *err)
{
	(void)init;
	if (sethostname(JAIL_HOSTNAME, sizeof JAIL_HOSTNAME - 1) == 0)
		return 0;
	error_set(err, errno, "cannot set the jail's host name");
	return userns_explain_eperm(err);
}

/* No protection depends on where the namespace is rooted. If both ways fail, as they do where
 * clone3 is refused, unshare_namespaces() makes one that is rooted at init's own cgroup. */
static int make_cgroup_namespace(struct early_init *init, struct error *err)
{
	(void)err;
	if (!init->cgroup)
		return 0;
	/* With --user, init will have no right to clone into the cgroups, which are root's. */
	if (init->uid == geteuid() &&
	    command_namespaces_make(init->cgroup, &init->for_commands) == 0)
		init->has_cgroup_namespace = true;
	else
		init->has_cgroup_namespace = cgroup_namespace_enter(init->cgroup) == 0;
	return 0;
}

static int mount_stage(struct early_init *init, struct error *err)
{
	scoped(message_free) struct message staged = { .type = INIT_STAGED };
	int ends[2];

	if (root_stage(&init->root, err) < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return fail_errno(err, "make a pipe for init");
	init->exec_pipe = ends[1];
	put_fd(&staged, init->root.jail_dir);
	put_fd(&staged, init->root.stage);
	put_fd(&staged, init->root.proc);
	put_fd(&staged, ends[0]);
	if (message_send(init->socket, &staged) < 0)
		return fail_errno(err, "send init's mounts to the builder");
	return 0;
}

static int send_command_namespaces(struct early_init *init, struct error *err)
{
	scoped(message_free) struct message made = { .type = INIT_NAMESPACES };

	if (init->for_commands.user < 0)
		return 0;
	put_fd(&made, init->for_commands.user);
	put_fd(&made, init->for_commands.cgroup);
	if (message_send(init->socket, &made) < 0)
		return fail_errno(err, "send the commands' namespaces to the keeper");
	return 0;
}

static int unshare_namespaces(struct early_init *init, struct error *err)
{
	bool has_netns = !init->spec->host_network;
	int namespaces = CLONE_NEWIPC;

	if (has_netns)
		namespaces |= CLONE_NEWNET;
	if (!init->has_cgroup_namespace)
		namespaces |= CLONE_NEWCGROUP;
	if (unshare(namespaces) < 0) {
		error_set(err, errno, "cannot make the jail's namespaces");
		return userns_explain_refusal(err);
	}
	if (has_netns && loopback_raise(err) < 0)
		return userns_explain_eperm(err);
	return 0;
}

/* Returns a read-only bind mount of the program that `exe` is open on. That fd belongs to a mount
 * of the host's namespace, which cannot be cloned from here, so the program is found again by its
 * path. It may have been replaced or deleted there. */
static int bind_program(int exe, int stage)
{
	autofree char *path = read_link(AT_FDCWD, FD_PATH(exe));
	autoclose int mount = -1;

	if (!path)
		return -1;
	mount = mnt_clone(AT_FDCWD, path, MNT_RO_NOSUID_NODEV);
	if (mount < 0 || !fds_are_same_file(exe, mount))
		return -1;
	if (mknodat(stage, "init", S_IFREG, 0) < 0)
		return -1;
	if (mnt_attach(mount, stage, "init") < 0)
		return -1;
	return take_fd(&mount);
}

static int copy_program_to_memfd(int exe, struct error *err)
{
	autoclose int copy = memfd_create(INIT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (copy < 0)
		return fail_errno(err, "make a memfd for init's program");
	if (copy_contents(exe, copy) < 0)
		return fail_errno(err, "copy init's program");
	if (fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
		return fail_errno(err, "seal the copy of init's program");
	return take_fd(&copy);
}

/* A command can name /proc/self/exe as its interpreter, and so get hold of the file that init runs
 * from (CVE-2019-5736). It must not be able to write the host's program that way, so init runs from
 * a read-only mount or, failing that, from a sealed copy. */
static int open_read_only_program(int stage, struct error *err)
{
	autoclose int exe = open(init_exe_path(), O_RDONLY | O_CLOEXEC);
	int mount;

	if (exe < 0)
		return fail_errno(err, "open init's program %s", init_exe_path());
	mount = bind_program(exe, stage);
	if (mount >= 0)
		return mount;
	return copy_program_to_memfd(exe, err);
}

static int exec_init(struct early_init *init, struct error *err)
{
	autoclose int program = open_read_only_program(init->root.stage, err);
	int socket = init->socket, exec_pipe = init->exec_pipe, executed = program;
	int *const needed[] = { &socket, &exec_pipe, &executed };

	if (program < 0)
		return -1;
	/* Any of the three may have one of the fixed numbers, which dup2 is about to overwrite. */
	array_each(fd, needed) {
		**fd = fcntl(**fd, F_DUPFD_CLOEXEC, INIT_EXEC_PIPE + 1);
		if (**fd < 0)
			return fail_errno(err, "duplicate init's file descriptors");
	}
	init->socket = socket;
	/* pivot_root moves a process's current directory only if that is the old root. */
	if (chdir("/") < 0)
		return fail_errno(err, "change init's directory to /");
	if (confine_keep_caps() < 0)
		return fail_errno(err, "keep init's capabilities across exec");
	if (dup2(socket, INIT_SOCKET) < 0)
		return fail_errno(err, "pass init its socket");
	if (dup2(exec_pipe, INIT_EXEC_PIPE) < 0)
		return fail_errno(err, "pass init its pipe");
	execveat(executed, "", (char *[]){ INIT_NAME, NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	return fail_errno(err, "start init");
}

/* init_main() carries on from I6. */
static void __attribute__((noreturn)) become_init(const struct mount_plan *plan, int socket)
{
	/* clang-format off */
	static int (*const steps[])(struct early_init *, struct error *) = {
		/* I1. First: a process whose ids are not mapped can create no file. */
		await_id_maps,
		/* I2 */
		set_hostname,
		/* I2a. Before I3, so that the builder finds no process but init in /proc. */
		make_cgroup_namespace,
		/* I3. Before I4, so that the builder does not wait for the network namespace. */
		mount_stage,
		/* I3a. After I3, as the builder takes the first message. */
		send_command_namespaces,
		/* I4. Before I5, which keeps too few capabilities to raise the loopback device. */
		unshare_namespaces,
		/* I5. Leaves behind the keeper's memory and file descriptors. */
		exec_init,
	};
	/* clang-format on */
	struct early_init init = {
		.spec = plan->spec,
		.uid = plan->identity.owner.uid,
		.cgroup = plan->cgroup,
		.for_commands = NO_COMMAND_NAMESPACES,
		.socket = socket,
		.exec_pipe = -1,
	};
	struct error err;

	array_each(step, steps)
		if ((*step)(&init, &err) < 0)
			break;
	message_send_text(init.socket, INIT_FAILED, error_message(&err));
	_exit(STATUS_FAILED);
}

/* The side of the keeper and the builder. */

/* A hang-up is no error here: init has then failed, and its INIT_FAILED, which says why, is waiting
 * for the next read. */
static int send_to_init(const struct init_handle *init, const struct message *message,
			struct error *err)
{
	if (message_send(init->socket, message) < 0 && errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "send a message to the jail's init");
	return 0;
}

static int receive_from_init(const struct init_handle *init, struct message *message,
			     struct error *err)
{
	message_free(message);
	if (message_receive(init->socket, message) <= 0)
		return fail(err, "the jail's init died as it started");
	if (message->type == INIT_FAILED)
		return fail(err, "%s", get_only_text(message) ?: MALFORMED_FROM_INIT);
	return 0;
}

int launch_send_setup(const struct init_handle *init, const struct jail *jail, struct error *err)
{
	scoped(message_free) struct message setup = { .type = WITH_VERSION(INIT_SETUP) };
	scoped(filters_free) struct filters filters = { 0 };
	const struct mount_plan *plan = &jail->mount_plan;

	if (filters_make(plan, jail->store->dir, &filters, err) < 0)
		return -1;
	put_number(&setup, plan->identity.owner.uid);
	put_number(&setup, plan->identity.owner.gid);
	put_text(&setup, workspace_base(plan->spec));
	put_number(&setup, filters.permit_mounts);
	put_buf(&setup, &filters.jail);
	put_buf(&setup, &filters.traps);
	vec_each(group, &plan->spec->groups)
		put_number(&setup, *group);
	return send_to_init(init, &setup, err);
}

int launch_init(struct jail *jail, struct init_handle *out, struct error *err)
{
	int ends[2];

	/* A file descriptor stays tied to the old mount namespace, but clone moves the current
	 * directory into the new one. That is how init finds the jail's directory. */
	if (fchdir(jail->dir) < 0)
		return fail_errno(err, "enter the jail's directory");
	if (message_socketpair(ends) < 0)
		return fail_errno(err, "make a socket for init");
	out->socket = ends[0];
	out->pid = fork_into(CLONED_NAMESPACES, &out->pidfd);
	if (out->pid == 0) {
		close(ends[0]);
		become_init(&jail->mount_plan, ends[1]);
	}
	close_fd(&ends[1]);
	if (out->pid < 0) {
		error_set(err, errno, "cannot make the jail's namespaces");
		return userns_explain_refusal(err);
	}
	if (userns_map_child(out->pid, err) < 0)
		return -1;
	return send_to_init(out, &(struct message){ .type = INIT_MAPPED }, err);
}

int launch_await_stage(const struct init_handle *init, struct root *root, int *exec_pipe,
		       struct error *err)
{
	scoped(message_free) struct message staged = { 0 };

	if (receive_from_init(init, &staged, err) < 0)
		return -1;
	root->jail_dir = get_required_fd(&staged);
	root->stage = get_required_fd(&staged);
	root->proc = get_required_fd(&staged);
	*exec_pipe = get_required_fd(&staged);
	if (staged.type != INIT_STAGED || !message_is_whole(&staged))
		return fail(err, MALFORMED_FROM_INIT);
	return 0;
}

int launch_send_pivoted(const struct init_handle *init, struct error *err)
{
	return send_to_init(init, &(struct message){ .type = INIT_PIVOTED }, err);
}

int launch_await_ready(struct init_handle *init, int *listener, struct error *err)
{
	scoped(message_free) struct message message = { 0 };

	if (receive_from_init(init, &message, err) < 0)
		return -1;
	if (message.type == INIT_NAMESPACES) {
		init->for_commands.user = get_required_fd(&message);
		init->for_commands.cgroup = get_required_fd(&message);
		if (!message_is_whole(&message))
			return fail(err, MALFORMED_FROM_INIT);
		if (receive_from_init(init, &message, err) < 0)
			return -1;
	}
	*listener = get_fd(&message);
	if (message.type != INIT_READY || !message_is_whole(&message))
		return fail(err, MALFORMED_FROM_INIT);
	return 0;
}

int launch_explain_failure(const struct init_handle *init, struct error *err)
{
	struct pollfd readable = { .fd = init->socket, .events = POLLIN };

	while (poll(&readable, 1, 0) > 0) {
		scoped(message_free) struct message message = { 0 };
		const char *failure;

		if (message_receive(init->socket, &message) <= 0)
			break;
		if (message.type != INIT_FAILED)
			continue;
		failure = get_only_text(&message);
		if (failure)
			error_set(err, 0, "%s", failure);
	}
	return -1;
}
