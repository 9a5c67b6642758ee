#include "jail/init/spawn.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#include "base/caps.h"
#include "base/fd.h"
#include "base/process.h"
#include "cgroups/fallback/tag.h"
#include "jail/init/file_op.h"
#include "jail/seccomp/load.h"

/* The pseudo-terminal comes from the jail's own devpts, so that it has a name there. */
static int make_terminal(const struct stdio_plan *plan, int *slave, int *master)
{
	*master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*master < 0)
		return -1;
	if (unlockpt(*master) < 0)
		return -1;
	*slave = ioctl(*master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*slave < 0)
		return -1;
	if (plan->has_modes && tcsetattr(*slave, TCSANOW, &plan->modes) < 0)
		return -1;
	return ioctl(*slave, TIOCSWINSZ, &plan->size);
}

/* `inner` gets the command's ends, and `outer` the client's. */
static int make_streams(const struct stdio_plan *plan, struct streams *inner, struct streams *outer)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int ends[2];

		if (plan->on_terminal[fd]) {
			if (inner->terminal < 0 &&
			    make_terminal(plan, &inner->terminal, &outer->terminal) < 0)
				return -1;
		} else if (fd != STDERR_FILENO || !plan->one_output) {
			if (pipe2(ends, O_CLOEXEC) < 0)
				return -1;
			inner->pipes[fd] = ends[fd != STDIN_FILENO];
			outer->pipes[fd] = ends[fd == STDIN_FILENO];
		}
	}
	return 0;
}

static int attach_stdio(const struct stdio_plan *plan, const struct streams *inner)
{
	if (setsid() < 0)
		return -1;
	if (inner->terminal >= 0 && ioctl(inner->terminal, TIOCSCTTY, 0) < 0)
		return -1;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int source = plan->on_terminal[fd] ? inner->terminal : inner->pipes[fd];

		/* With one_output, stderr has no pipe of its own. */
		if (dup2(source < 0 ? STDOUT_FILENO : source, fd) < 0)
			return -1;
	}
	return 0;
}

/* Exits with the same wait status, so by the same signal if there was one. */
static void __attribute__((noreturn)) exit_like(int status)
{
	if (WIFSIGNALED(status)) {
		sigset_t fatal;

		sigemptyset(&fatal);
		sigaddset(&fatal, WTERMSIG(status));
		/* After fork_into_cgroup(), raise() might use init's cached thread id. */
		kill(getpid(), WTERMSIG(status));
		sigprocmask(SIG_UNBLOCK, &fatal, NULL);
	}
	_exit(WEXITSTATUS(status));
}

/* Passes each signal on to the child's process group until the child ends. Returns its wait
 * status. */
static int forward_signals(pid_t child, const sigset_t *blocked)
{
	for (;;) {
		int number = sigwaitinfo(blocked, NULL);
		int status;

		if (number != SIGCHLD) {
			kill(-child, number);
			continue;
		}
		if (waitpid(child, &status, WNOHANG | WUNTRACED) <= 0)
			continue;
		if (!WIFSTOPPED(status))
			return status;
		/* No job-control shell is there to continue it. */
		kill(-child, SIGCONT);
	}
}

/* When a session leader exits, the kernel sends SIGHUP to its terminal's foreground process group,
 * which would kill a server that a script has put in the background. So the command must not be the
 * leader. It returns from here as a child. The parent stays as the leader, forwards signals, and
 * takes the foreground back before it exits. */
static int fork_session_leader(int terminal)
{
	sigset_t all;
	int status;
	pid_t child;

	sigfillset(&all);
	if (sigprocmask(SIG_BLOCK, &all, NULL) < 0)
		return -1;
	child = fork();
	if (child < 0)
		return -1;
	if (child == 0) {
		if (setpgid(0, 0) < 0)
			return -1;
		return tcsetpgrp(terminal, getpid());
	}
	setpgid(child, child);
	close_others(&terminal, 1);
	status = forward_signals(child, &all);
	tcsetpgrp(terminal, getpid());
	exit_like(status);
}

static void __attribute__((noreturn)) run_file_op(const struct command *command)
{
	close_others(NULL, 0);
	_exit(file_op_run(command));
}

static void exec_shell(void)
{
	char *shell = getenv("SHELL");

	if (shell)
		execv(shell, (char *[]){ shell, NULL });
	execv("/bin/sh", (char *[]){ "/bin/sh", NULL });
}

/* Reports by errno. */
static int set_up_process(const struct spawn *spawn, const struct streams *inner, int tag_rlimit)
{
	/* "0" stands for the process that writes it. */
	if (spawn->cgroup_procs >= 0 && write_all(spawn->cgroup_procs, "0", 1) < 0)
		return -1;
	if (command_namespaces_enter(&spawn->namespaces) < 0)
		return -1;
	if (attach_stdio(&spawn->command->stdio, inner) < 0)
		return -1;
	if (rlimits_apply(&spawn->rlimits) < 0)
		return -1;
	if (tag_set_own(tag_rlimit, spawn->tag) < 0)
		return -1;
	if (spawn->is_shared && inner->terminal >= 0)
		return fork_session_leader(inner->terminal);
	return 0;
}

/* The jail's user owns the namespace, so needs no capability to enter it, and gets all of them
 * there. The process is still non-dumpable, so none in the jail can trace it meanwhile. */
static int become_root(const struct spawn *spawn)
{
	if (setns(spawn->root_namespace, CLONE_NEWUSER) < 0)
		return -1;
	return caps_limit_root(spawn->root_caps);
}

/* Returns only if the command could not run, with the step that failed. */
static struct spawn_error become_command(const struct spawn *spawn, const struct streams *inner,
					 int tag_rlimit, int errors)
{
	const struct command *command = spawn->command;
	const char *program = command->argv.count ? command->argv.at[0] : "/bin/sh";

	if (set_up_process(spawn, inner, tag_rlimit) < 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_SETUP, .code = errno };
	if (spawn->root_namespace >= 0 && become_root(spawn) < 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_SETUP, .code = errno };
	/* Close-on-exec would be too late: a symlink to /proc/self/fd/N could lead chdir() or the
	 * exec to any directory that init has open, as in CVE-2024-21626. */
	if (close_others(&errors, 1) < 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_SETUP, .code = errno };
	if (chdir(command->workdir) < 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_WORKDIR, .code = errno };
	umask(command->umask);
	environ = command->env.at;
	unblock_signals();
	/* Last, as this filter forbids setns, and changing the tag and the CPU affinity. */
	if (filter_load(spawn->filter, 0) < 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_SETUP, .code = errno };
	if (command->file_op)
		run_file_op(command);
	if (command->argv.count)
		execvp(program, command->argv.at);
	else
		exec_shell();
	/* ENOENT for a program that exists is about its #! interpreter or its ELF loader. */
	if (errno == ENOENT && strchr(program, '/') && access(program, F_OK) == 0)
		return (struct spawn_error){ .step = SPAWN_ERROR_INTERPRETER, .code = ENOENT };
	return (struct spawn_error){ .step = SPAWN_ERROR_EXEC, .code = errno };
}

/* A child that is not born in its cgroup moves there, which waits for an RCU grace period. */
static pid_t fork_command(struct spawn *spawn)
{
	pid_t pid = spawn->cgroup_dir < 0 ? -1 : fork_into_cgroup(spawn->cgroup_dir, 0, NULL);

	if (pid < 0)
		return fork();
	if (pid == 0)
		close_fd(&spawn->cgroup_procs);
	return pid;
}

int spawn_child(struct spawn *spawn, struct child *child, struct streams *outer)
{
	scoped(streams_close) struct streams inner = NO_STREAMS;
	/* Before the fork, as init may have tagged the child by the time that it runs. */
	int tag_rlimit = tag_resource();
	int errors[2];

	if (make_streams(&spawn->command->stdio, &inner, outer) < 0)
		return -1;
	if (pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	child->pid = fork_command(spawn);
	if (child->pid == 0) {
		struct spawn_error error = become_command(spawn, &inner, tag_rlimit, errors[1]);

		write_all(errors[1], &error, sizeof error);
		_exit(STATUS_FAILED);
	}
	close_fd(&errors[1]);
	if (child->pid < 0) {
		close_fd(&errors[0]);
		return -1;
	}
	child->spawn_errors = errors[0];
	/* The child tags itself too, but INIT_SIGNAL_TAGGED may come before it has run. */
	tag_set(child->pid, spawn->tag);
	return 0;
}

struct spawn_error child_take_spawn_error(struct child *child)
{
	autoclose int fd = take_fd(&child->spawn_errors);
	struct spawn_error error;

	if (read(fd, &error, sizeof error) != sizeof error)
		return (struct spawn_error){ .step = SPAWN_ERROR_NONE };
	return error;
}
