#include "jail/launch.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/userns.h"
#include "fsview/mounts.h"
#include "fsview/root.h"
#include "fsview/system.h"
#include "jail/confine.h"
#include "jail/init.h"
#include "jail/protocol.h"
#include "netns/loopback.h"

#define NAMESPACES                                                                                 \
	(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP)

/* A mount from another namespace cannot be copied, so the program has to be found by its path. */
static int mount_own_program(int self, int stage)
{
	autofree char *path = read_link(AT_FDCWD, "/proc/self/exe");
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
 * environment and arguments, and all that the scan learnt. */
static int exec_init(const struct root *root, int socket, struct error *err)
{
	autoclose int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	autoclose int program = self < 0 ? -1 : mount_own_program(self, root->stage);
	autoclose int moved = -1;

	if (self < 0 || (program < 0 && (program = copy_own_program(self)) < 0) ||
	    (moved = fcntl(program, F_DUPFD_CLOEXEC, INIT_SOCKET + 1)) < 0)
		return fail_errno(err, "make a read-only copy of this program");
	if (fchdir(root->root) < 0 || confine_keep_powers() < 0 || dup2(socket, INIT_SOCKET) < 0 ||
	    fcntl(INIT_SOCKET, F_SETFD, 0) < 0)
		return fail_errno(err, "hand over to init");
	execveat(moved, "", (char *[]){ INIT_NAME, NULL }, (char *[]){ NULL }, AT_EMPTY_PATH);
	return fail_errno(err, "start init");
}

static int become_init(const struct view *view, int socket, struct error *err)
{
	scoped(message_free) struct message mapped = { 0 };
	struct root root;

	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
	    sethostname(JAIL_HOSTNAME, sizeof JAIL_HOSTNAME - 1) < 0) {
		error_set(err, errno, "cannot name the jail's host");
		return userns_explain_powerless(err);
	}
	if (!view->spec->host_network && loopback_raise(err) < 0)
		return userns_explain_powerless(err);
	if (message_receive(socket, &mapped) <= 0)
		return fail(err, "the keeper is gone");
	return root_build(view, &root, err) < 0 ? -1 : exec_init(&root, socket, err);
}

static int send_setup(int socket, const struct view *view, const struct filters *filters)
{
	scoped(message_free) struct message setup = { .type = INIT_SETUP };

	put_bytes(&setup, &view->identity.owner, sizeof view->identity.owner);
	put_number(&setup, view->spec->host_network);
	put_buf(&setup, &filters->jail);
	put_buf(&setup, &filters->command);
	return message_send(socket, &setup);
}

int launch_init(const struct view *view, int jail_dir, const struct filters *filters,
		struct init_handle *out, struct error *err)
{
	int ends[2];

	/* Unlike a descriptor, the current directory carries over to the new mount namespace. */
	if (fchdir(jail_dir) < 0 || message_socketpair(ends) < 0)
		return fail_errno(err, "prepare for init");
	out->socket = ends[0];
	out->pid =
		fork_into(NAMESPACES | (view->spec->host_network ? 0 : CLONE_NEWNET), &out->pidfd);
	if (out->pid == 0) {
		close(ends[0]);
		become_init(view, ends[1], err);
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
	     send_setup(out->socket, view, filters) < 0) &&
	    errno != EPIPE && errno != ECONNRESET)
		return fail_errno(err, "instruct init");
	return 0;
}
