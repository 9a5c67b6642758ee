#include "jail/launch.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/mounts.h"
#include "fsview/system.h"
#include "jail/build.h"
#include "jail/confine.h"
#include "jail/init.h"
#include "jail/jailer.h"
#include "jail/protocol.h"
#include "netns/loopback.h"

/* Those that the builder needs come first. Init makes the rest while the builder works. */
#define FIRST_NAMESPACES (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID)
#define OTHER_NAMESPACES (CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

/* A mount from another namespace cannot be copied, so the program has to be found by its path. */
static int mount_own_program(int self, int stage)
{
	autofree char *path = read_link(AT_FDCWD, FD_PATH(self));
	autoclose int tree = path ? tree_clone(AT_FDCWD, path, SEALED) : -1;
	struct stat wanted, found;

	if (tree < 0 || fstat(self, &wanted) < 0 || fstat(tree, &found) < 0 ||
	    wanted.st_dev != found.st_dev || wanted.st_ino != found.st_ino ||
	    mknodat(stage, "init", S_IFREG, 0) < 0 || tree_attach(tree, stage, "init") < 0)
		return -1;
	return take_fd(&tree);
}

static int copy_own_program(int self)
{
	autoclose int copy = memfd_create(INIT_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (copy < 0 || copy_contents(self, copy) < 0 ||
	    fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
		return -1;
	return take_fd(&copy);
}

/* A command can name /proc/self/exe as its interpreter, and so get hold of the file that init runs
 * from (CVE-2019-5736). That must not be the host's. The exec also leaves behind the client's
 * environment and arguments. */
static int exec_init(const struct root *root, int socket, int loaded, struct error *err)
{
	autoclose int self = open(jailer_path(), O_RDONLY | O_CLOEXEC);
	autoclose int program = self < 0 ? -1 : mount_own_program(self, root->stage);
	int handed[] = { socket, loaded, -1 };

	if (self < 0 || (program < 0 && (program = copy_own_program(self)) < 0))
		return fail_errno(err, "make a read-only copy of this program");
	handed[2] = program;
	array_each(fd, handed)
		if ((*fd = fcntl(*fd, F_DUPFD_CLOEXEC, INIT_LOADED + 1)) < 0)
			return fail_errno(err, "hand over to init");
	if (chdir("/") < 0 || confine_keep_powers() < 0 || dup2(handed[0], INIT_SOCKET) < 0 ||
	    dup2(handed[1], INIT_LOADED) < 0)
		return fail_errno(err, "hand over to init");
	execveat(handed[2], "", (char *[]){ INIT_NAME, NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	return fail_errno(err, "start init");
}

static int make_other_namespaces(const struct spec *spec, struct error *err)
{
	if (unshare(OTHER_NAMESPACES | (spec->host_network ? 0 : CLONE_NEWNET)) < 0) {
		error_set(err, errno, "cannot make the jail's namespaces");
		return userns_explain_refusal(err);
	}
	if (sethostname(JAIL_HOSTNAME, sizeof JAIL_HOSTNAME - 1) < 0) {
		error_set(err, errno, "cannot name the jail's host");
		return userns_explain_powerless(err);
	}
	return !spec->host_network && loopback_raise(err) < 0 ? userns_explain_powerless(err) : 0;
}

/* The scheduler tends to queue a new child behind its parent, which here is about to be busy. */
static void send_elsewhere(pid_t child)
{
	cpu_set_t others;

	if (sched_getaffinity(0, sizeof others, &others) < 0)
		return;
	CPU_CLR(sched_getcpu(), &others);
	sched_setaffinity(child, sizeof others, &others);
}

static int become_init(struct jail *jail, int socket, struct error *err)
{
	scoped(message_free) struct message mapped = { 0 };
	struct root root;
	int loaded[2];
	pid_t builder;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || message_receive(socket, &mapped) <= 0)
		return fail(err, "the keeper is gone");
	if (root_stage(&root, err) < 0)
		return -1;
	if (pipe2(loaded, O_CLOEXEC) < 0 || (builder = fork()) < 0)
		return fail_errno(err, "start the jail's builder");
	if (builder == 0) {
		close(loaded[1]);
		_exit(build_jail(jail, &root, socket, loaded[0]));
	}
	send_elsewhere(builder);
	return make_other_namespaces(jail->view.spec, err) < 0
		       ? -1
		       : exec_init(&root, socket, loaded[1], err);
}

static int send_setup(int socket, const struct view *view, const struct filters *filters)
{
	scoped(message_free) struct message setup = { .type = INIT_SETUP };

	put_bytes(&setup, &view->identity.owner, sizeof view->identity.owner);
	put_number(&setup, filters->permit_mounts);
	put_buf(&setup, &filters->jail);
	put_buf(&setup, &filters->traps);
	return message_send(socket, &setup);
}

int launch_init(struct jail *jail, const struct filters *filters, struct init_handle *out,
		struct error *err)
{
	int ends[2];

	/* Unlike a descriptor, the current directory carries over to the new mount namespace. */
	if (fchdir(jail->dir) < 0 || message_socketpair(ends) < 0)
		return fail_errno(err, "prepare for init");
	out->socket = ends[0];
	out->pid = fork_into(FIRST_NAMESPACES, &out->pidfd);
	if (out->pid == 0) {
		close(ends[0]);
		become_init(jail, ends[1], err);
		message_send_text(ends[1], TELL_FAILED, err->text);
		_exit(STATUS_FAILED);
	}
	close_fd(&ends[1]);
	if (out->pid < 0) {
		error_set(err, errno, "cannot make the jail's namespaces");
		return userns_explain_refusal(err);
	}
	if (userns_map_child(out->pid, err) < 0)
		return -1;
	/* If init has failed already, its own account of that is waiting to be read. */
	if ((send_bare(out->socket, INIT_MAPPED) < 0 ||
	     send_setup(out->socket, &jail->view, filters) < 0) &&
	    errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "instruct init");
	return 0;
}
