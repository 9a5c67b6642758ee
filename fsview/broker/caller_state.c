/* Reads the memory, file descriptors and umask of the thread that made a trapped syscall.
 *
 * All of it is untrusted, and may change as soon as it has been read. The caller may even die and
 * its pid be reused. Other supervisors guard against that with SECCOMP_IOCTL_NOTIF_ID_VALID. Here
 * what is read only selects a change, which authorize.c then checks against the rules, and those
 * are the same for every process in the jail. */
#include <stdio.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/broker/trapped_syscall.h"

#define SMALLEST_PAGE 4096
/* Most paths are shorter than this, so the first read need not fetch more. */
#define FIRST_READ_SIZE 256

int caller_read(const struct trapped_syscall *trap, uint64_t address, void *bytes, size_t size)
{
	pid_t caller = (pid_t)trap->request->pid;
	struct iovec local = { .iov_base = bytes, .iov_len = size };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in another process. */
	struct iovec remote = { .iov_base = (void *)(uintptr_t)address, .iov_len = size };

	if (process_vm_readv(caller, &local, 1, &remote, 1, 0) != (ssize_t)size)
		return fail_with(EFAULT);
	return 0;
}

int caller_read_string(const struct trapped_syscall *trap, uint64_t address, char *text,
		       size_t size)
{
	for (size_t done = 0; done < size;) {
		/* Never read across the end of a page: the next one may not be mapped. */
		size_t left_in_page = SMALLEST_PAGE - (address + done) % SMALLEST_PAGE;
		size_t chunk = MIN(size - done, left_in_page);

		if (done == 0)
			chunk = MIN(chunk, FIRST_READ_SIZE);
		if (caller_read(trap, address + done, text + done, chunk) < 0)
			return -1;
		if (memchr(text + done, '\0', chunk))
			return 0;
		done += chunk;
	}
	return fail_with(ENAMETOOLONG);
}

static char *read_status(const struct trapped_syscall *trap)
{
	char path[32];

	snprintf(path, sizeof path, "%u/status", trap->request->pid);
	return read_text(trap->setup->proc, path);
}

int caller_dup_fd(const struct trapped_syscall *trap, int fd)
{
	/* A notification names a thread, and pidfd_open() wants its thread-group leader. */
	autofree char *status = read_status(trap);
	pid_t leader = (pid_t)keyed_number(status, "Tgid:");
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, leader, 0);

	if (pidfd < 0)
		return -1;
	return (int)syscall(SYS_pidfd_getfd, pidfd, fd, 0);
}

/* The magic link to one of the caller's fds or to its AT_FDCWD, relative to the host's /proc. */
static struct fd_path magic_link(const struct trapped_syscall *trap, int fd)
{
	struct fd_path link;

	if (fd == AT_FDCWD)
		snprintf(link.text, sizeof link.text, "%u/cwd", trap->request->pid);
	else
		snprintf(link.text, sizeof link.text, "%u/fd/%d", trap->request->pid, fd);
	return link;
}

int caller_path_fd(const struct trapped_syscall *trap, int fd)
{
	int path_fd = openat(trap->setup->proc, magic_link(trap, fd).text, O_PATH | O_CLOEXEC);

	/* /proc/PID/fd belongs to root if the process is not dumpable. */
	if (path_fd < 0 && errno == EACCES)
		return caller_dup_fd(trap, fd);
	return path_fd;
}

char *caller_fd_path(const struct trapped_syscall *trap, int fd)
{
	return read_link(trap->setup->proc, magic_link(trap, fd).text);
}

int caller_statx(const struct trapped_syscall *trap, int fd, const char *path, struct statx *st)
{
	const unsigned wanted = STATX_TYPE | STATX_INO | STATX_MNT_ID;
	autofree char *through_proc = NULL;

	if (*path == '/')
		return statx(trap->root, path + strspn(path, "/"), AT_EMPTY_PATH, wanted, st);
	through_proc = path_join(magic_link(trap, fd).text, path);
	return statx(trap->setup->proc, through_proc, 0, wanted, st);
}

int caller_open_root(const struct trapped_syscall *trap)
{
	char path[32];

	snprintf(path, sizeof path, "%u/root", trap->request->pid);
	return openat(trap->setup->proc, path, O_PATH | O_CLOEXEC);
}

/* The file stays open from one syscall to the next. That is safe against pid reuse: an open file in
 * /proc is tied to its thread, and a read fails once that thread has gone. */
static ssize_t read_start_of_status(const struct trapped_syscall *trap, char *text, size_t size)
{
	struct broker_thread *thread = trap->thread;
	pid_t caller = (pid_t)trap->request->pid;
	char path[32];

	if (thread->status_pid == caller) {
		ssize_t length = pread(thread->status_fd, text, size, 0);

		if (length >= 0)
			return length;
	}
	snprintf(path, sizeof path, "%d/status", caller);
	close_fd(&thread->status_fd);
	thread->status_fd = openat(trap->setup->proc, path, O_RDONLY | O_CLOEXEC);
	thread->status_pid = caller;
	return pread(thread->status_fd, text, size, 0);
}

int caller_adopt_umask(const struct trapped_syscall *trap)
{
	static const char key[] = "\nUmask:";
	char status[160]; /* Umask is the second line */
	ssize_t length = read_start_of_status(trap, status, sizeof status - 1);
	const char *line;

	if (length < 0)
		return -1;
	status[length] = '\0';
	line = strstr(status, key);
	if (!line)
		return fail_with(ESRCH);
	umask((mode_t)strtoul(line + strlen(key), NULL, 8));
	return 0;
}

/* NStgid and NSpid list one id for each PID namespace, from the broker's inwards. */
static unsigned long innermost_id(const char *status, const char *key)
{
	char *at = status ? strstr(status, key) : NULL;
	unsigned long id = 0;

	if (!at)
		return 0;
	at += strlen(key);
	while (*at == '\t')
		id = strtoul(at, &at, 10);
	return id;
}

char *caller_proc_path(const struct trapped_syscall *trap, bool of_thread)
{
	autofree char *status = read_status(trap);
	unsigned long tgid = innermost_id(status, "\nNStgid:");

	if (of_thread)
		return xformat("%lu/task/%lu", tgid, innermost_id(status, "\nNSpid:"));
	return xformat("%lu", tgid);
}
