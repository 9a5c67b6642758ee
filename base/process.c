#include "base/process.h"

#include <limits.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

#define OUTPUT_MAX (1 << 20)

/* Fields of /proc/PID/stat */
#define START_TIME_FIELD 22
#define ARG_START_FIELD 48
#define ARG_END_FIELD 49

static uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return timespec_ns(now);
}

uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

uint64_t realtime_ns(void)
{
	return clock_ns(CLOCK_REALTIME);
}

int milliseconds_until(uint64_t due_ns)
{
	uint64_t now = monotonic_ns();

	if (due_ns == UINT64_MAX)
		return -1;
	if (due_ns <= now)
		return 0;
	return (int)MIN((due_ns - now) / NS_PER_MS + 1, INT_MAX);
}

void sleep_ms(unsigned milliseconds)
{
	poll(NULL, 0, (int)milliseconds);
}

char *random_hex(unsigned digits)
{
	unsigned long long bits;

	/* These are names, not secrets, and a board that has just booted may have no entropy. */
	if (getrandom(&bits, sizeof bits, GRND_INSECURE) != sizeof bits)
		bits = realtime_ns() * 0x9e3779b97f4a7c15ull;
	return xformat("%0*llx", (int)digits, bits >> (64 - 4 * digits));
}

pid_t fork_into(uint64_t namespaces, int *pidfd)
{
	/* On a 32-bit machine, a wider type would take up two of syscall()'s arguments. */
	unsigned long flags = (unsigned long)namespaces | CLONE_PIDFD | SIGCHLD;

	/* Not clone3: container engines' seccomp profiles refuse it even where they allow clone. */
	return (pid_t)syscall(SYS_clone, flags, NULL, pidfd, NULL, NULL);
}

pid_t fork_into_cgroup(int cgroup, uint64_t namespaces, int *pidfd)
{
	struct clone_args args = {
		.flags = namespaces | CLONE_INTO_CGROUP | (pidfd ? CLONE_PIDFD : 0),
		.pidfd = (uintptr_t)pidfd,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)cgroup,
	};

	return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

pid_t fork_watched(int *pidfd)
{
	pid_t pid = fork();

	if (pid <= 0)
		return pid;
	*pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (*pidfd >= 0)
		return pid;
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	return fail_with(EMFILE);
}

int pidfd_signal(int pidfd, int signal)
{
	return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

int wait_for_errno(pid_t child)
{
	int status;

	if (waitpid(child, &status, 0) < 0)
		return -1;
	if (status == 0)
		return 0;
	return fail_with(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR);
}

uint64_t stat_field(const char *text, int number)
{
	/* The second field is a name in brackets, which may hold anything. */
	const char *at = text ? strrchr(text, ')') : NULL;

	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t process_start_time(pid_t pid)
{
	autofree char *path = xformat("/proc/%d/stat", pid);
	autofree char *text = read_text(AT_FDCWD, path);

	return stat_field(text, START_TIME_FIELD);
}

void process_retitle(const char *title)
{
	autofree char *stat = read_text(AT_FDCWD, "/proc/self/stat");
	size_t room = stat_field(stat, ARG_END_FIELD) - stat_field(stat, ARG_START_FIELD);

	prctl(PR_SET_NAME, title);
	if (room)
		*stpncpy(program_invocation_name, title, room - 1) = '\0';
}

void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

int process_end(pid_t pid, uint64_t start_time)
{
	autoclose int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
	struct pollfd death = { .fd = pidfd, .events = POLLIN };

	/* Checked after pidfd_open, so the pidfd cannot be that of a later owner of the pid. */
	if (process_start_time(pid) != start_time)
		return 0;
	if (pidfd < 0 || pidfd_signal(pidfd, SIGKILL) < 0)
		return errno == ESRCH ? 0 : -1;
	return TEMP_FAILURE_RETRY(poll(&death, 1, -1)) < 0 ? -1 : 0;
}

static pid_t spawn_with_output(const char *const argv[], int output)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;
	int code;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	code = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (code)
		return fail_with(code);
	return pid;
}

int run_program(const char *const argv[], struct buf *out)
{
	int ends[2], status, result;
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -1;
	pid = spawn_with_output(argv, ends[1]);
	close_fd(&ends[1]);
	if (pid < 0) {
		close_fd(&ends[0]);
		return -1;
	}
	result = read_all(ends[0], OUTPUT_MAX, out);
	/* Before the wait: a program that is still writing then ends with SIGPIPE. */
	close_fd(&ends[0]);
	if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
		return -1;
	if (result < 0)
		return -1;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

sigset_t ending_signals(void)
{
	sigset_t endings;

	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGHUP);
	return endings;
}

void unblock_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

/* Uses the raw syscall, because libc's sigaction refuses to touch the two signals that libc
 * reserves, and its posix_spawn leaves those ignored. All zeros means the default action, whatever
 * the layout of the kernel's struct on this architecture. */
static void reset_signals(void)
{
	static const struct sigaction by_default;

	for (int number = 1; number < NSIG; number++)
		syscall(SYS_rt_sigaction, number, &by_default, NULL, NSIG / 8);
	unblock_signals();
}

int process_detach(const int *keep, size_t count)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null < 0)
		return -1;
	if (setsid() < 0)
		return -1;
	if (chdir("/") < 0)
		return -1;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(null, fd) < 0)
			return -1;
	reset_signals();
	return close_others(keep, count);
}

uint64_t keyed_number(const char *text, const char *key)
{
	for (const char *line = text; line; line = strchr(line, '\n')) {
		const char *value;

		if (*line == '\n')
			line++;
		value = after_prefix(line, key);
		if (value && (*value == ' ' || *value == '\t'))
			return strtoull(value, NULL, 10);
	}
	return 0;
}

int die_with_parent(pid_t parent)
{
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return -1;
	return getppid() == parent ? 0 : fail_with(ESRCH);
}
