#include "cgroups/cgroup_namespace.h"

#include <sched.h>

#include "base/caps.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/userns.h"

/* A short-lived child. It is born in the cgroup, so its new cgroup namespace has that root. */
struct namespace_child {
	pid_t pid;
	int pidfd;
	int lifeline; /* a pipe; the child exits once it is closed */
};

static int child_start(const char *path, uint64_t namespaces, struct namespace_child *out)
{
	autoclose int cgroup = open_dir(AT_FDCWD, path);
	int ends[2];
	char byte;

	if (cgroup < 0)
		return -1;
	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;

	autoclose int reader = ends[0];
	autoclose int writer = ends[1];

	out->pid = fork_into_cgroup(cgroup, namespaces, &out->pidfd);
	if (out->pid < 0)
		return -1;
	if (out->pid == 0) {
		close_fd(&writer);
		_exit(read(reader, &byte, sizeof byte) == 0 ? 0 : EIO);
	}
	out->lifeline = take_fd(&writer);
	return 0;
}

/* Fails if the child was killed, as a command that is born in the same way would be. */
static int child_end(struct namespace_child *child)
{
	close_fd(&child->lifeline);
	close_fd(&child->pidfd);
	return wait_for_errno(child->pid);
}

/* /proc may belong to another PID namespace than the caller, and so have other numbers. */
static pid_t pid_in_proc(int pidfd)
{
	autofree char *path = xformat("/proc/self/fdinfo/%d", pidfd);
	autofree char *info = read_text(AT_FDCWD, path);

	return (pid_t)keyed_number(info, "Pid:");
}

static int open_namespace(pid_t pid, const char *kind)
{
	autofree char *path = xformat("/proc/%d/ns/%s", pid, kind);

	return open(path, O_RDONLY | O_CLOEXEC);
}

static int map_and_open(const struct namespace_child *child, struct command_namespaces *out)
{
	pid_t pid = pid_in_proc(child->pidfd);
	struct error err;

	if (userns_map_child(pid, &err) < 0)
		return fail_with(err.errnum);
	out->user = open_namespace(pid, "user");
	if (out->user < 0)
		return -1;
	out->cgroup = open_namespace(pid, "cgroup");
	return out->cgroup < 0 ? -1 : 0;
}

int command_namespaces_make(const char *path, struct command_namespaces *out)
{
	autofree char *pids_max = xformat("%s/pids.max", path);
	struct namespace_child child;
	int result;

	*out = NO_COMMAND_NAMESPACES;
	/* The fallback for this controller, RLIMIT_NPROC, counts in the jail's user namespace. */
	if (access(pids_max, F_OK) < 0)
		return -1;
	if (child_start(path, CLONE_NEWUSER | CLONE_NEWCGROUP, &child) < 0)
		return -1;
	result = map_and_open(&child, out);
	if (child_end(&child) < 0)
		result = -1;
	if (result < 0)
		command_namespaces_close(out);
	return result;
}

/* The caller's uid owns the user namespace, so it needs no capability to enter. It then has all of
 * them there. */
int command_namespaces_enter(const struct command_namespaces *namespaces)
{
	if (namespaces->user < 0)
		return 0;
	if (setns(namespaces->user, CLONE_NEWUSER) < 0)
		return -1;
	if (setns(namespaces->cgroup, CLONE_NEWCGROUP) < 0)
		return -1;
	return caps_clear();
}

void command_namespaces_close(struct command_namespaces *namespaces)
{
	close_fd(&namespaces->user);
	close_fd(&namespaces->cgroup);
}

int cgroup_namespace_enter(const char *path)
{
	struct namespace_child child;
	int errnum = 0;

	if (child_start(path, CLONE_NEWCGROUP, &child) < 0)
		return -1;
	if (setns(child.pidfd, CLONE_NEWCGROUP) < 0)
		errnum = errno;
	child_end(&child);
	return errnum ? fail_with(errnum) : 0;
}
