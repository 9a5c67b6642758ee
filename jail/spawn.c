#include "jail/spawn.h"

#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/process.h"
#include "jail/filter.h"

/* From the jail's own devpts, so that the terminal has a name there. */
static int make_terminal(const struct stdio_plan *plan, int *inner, int *outer)
{
	*outer = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
	if (*outer < 0 || unlockpt(*outer) < 0 ||
	    (*inner = ioctl(*outer, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
	    tcsetattr(*inner, TCSANOW, &plan->modes) < 0)
		return -1;
	return ioctl(*inner, TIOCSWINSZ, &plan->size);
}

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

static int take_streams(const struct stdio_plan *plan, const struct streams *inner)
{
	if (setsid() < 0 || (inner->terminal >= 0 && ioctl(inner->terminal, TIOCSCTTY, 0) < 0))
		return -1;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		int source = plan->on_terminal[fd] ? inner->terminal : inner->pipes[fd];

		if (dup2(source < 0 ? STDOUT_FILENO : source, fd) < 0)
			return -1;
	}
	return close_range(STDERR_FILENO + 1, UINT_MAX, CLOSE_RANGE_CLOEXEC);
}

static void exec_shell(void)
{
	char *shell = getenv("SHELL");

	if (shell)
		execv(shell, (char *[]){ shell, NULL });
	execv("/bin/sh", (char *[]){ "/bin/sh", NULL });
}

/* Returns only if the command could not run, with the step that failed. */
static struct misfire become_command(const struct spawn *spawn, const struct streams *inner)
{
	const struct command *command = spawn->command;
	const char *program = command->argv.count ? command->argv.at[0] : "/bin/sh";

	if ((spawn->cgroup_procs >= 0 && write_all(spawn->cgroup_procs, "0", 1) < 0) ||
	    take_streams(&command->stdio, inner) < 0 || restraints_apply(&spawn->restraints) < 0)
		return (struct misfire){ MISFIRE_SETUP, errno };
	if (chdir(command->workdir) < 0)
		return (struct misfire){ MISFIRE_WORKDIR, errno };
	umask(command->umask);
	environ = command->env.at;
	unblock_signals();
	if (spawn->filter->length && filter_load(spawn->filter, 0) < 0)
		return (struct misfire){ MISFIRE_SETUP, errno };
	if (command->argv.count)
		execvp(program, command->argv.at);
	else
		exec_shell();
	if (errno == ENOENT && strchr(program, '/') && access(program, F_OK) == 0)
		return (struct misfire){ MISFIRE_INTERPRETER, ENOENT };
	return (struct misfire){ MISFIRE_EXEC, errno };
}

int spawn_child(const struct spawn *spawn, struct child *child, struct streams *outer)
{
	scoped(streams_close) struct streams inner = NO_STREAMS;
	int ends[2];

	if (make_streams(&spawn->command->stdio, &inner, outer) < 0 ||
	    pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -1;
	child->misfires = ends[0];
	child->pid = fork();
	if (child->pid == 0) {
		struct misfire misfire = become_command(spawn, &inner);

		write_all(ends[1], &misfire, sizeof misfire);
		_exit(STATUS_FAILED);
	}
	close_fd(&ends[1]);
	if (child->pid < 0)
		close_fd(&child->misfires);
	return child->pid < 0 ? -1 : 0;
}

struct misfire child_take_misfire(struct child *child)
{
	autoclose int fd = take_fd(&child->misfires);
	struct misfire misfire;

	return read(fd, &misfire, sizeof misfire) == sizeof misfire ? misfire
								    : (struct misfire){ 0 };
}
