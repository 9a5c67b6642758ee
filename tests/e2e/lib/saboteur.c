/* usage: saboteur DIR NAME PROGRAM [ARGUMENT...]
 *
 * Becomes PROGRAM, with a tracer beside it that can kill it, or any process of Stockade's that it
 * starts, just before a chosen step. A step is a syscall that changes a file or tells another
 * process something. The first process is NAME, its second child NAME.2, and so on.
 *
 *   DIR/plan   "PROCESS N VICTIM": at that process's Nth step, kill the victim; or if that is
 *              "disk", fail the call with ENOSPC. Whoever removes the file decides if this happens
 *   DIR/steps  gets the name of each that dies; with a plan, each step too, and then "struck"
 *   DIR/NAME   is a link to the pid of that process, until it is dead
 *   DIR        is locked, shared, until the last of the processes is gone */
#include <limits.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/statefile.h"
#include "base/text.h"

#define NONE (-1)

/* Which arguments hold the descriptor and the path that say where a call acts. */
static const struct call {
	const char *name;
	int fd, path;
} calls[] = {
	{ "openat", 0, 1 },	   { "openat2", 0, 1 },	       { "mkdirat", 0, 1 },
	{ "mknodat", 0, 1 },	   { "unlinkat", 0, 1 },       { "renameat", 2, 3 },
	{ "renameat2", 2, 3 },	   { "linkat", 2, 3 },	       { "symlinkat", 1, 2 },
	{ "write", 0, NONE },	   { "pwritev", 0, NONE },     { "sendfile", 0, NONE },
	{ "ftruncate", 0, NONE },  { "fchmod", 0, NONE },      { "utimensat", 0, NONE },
	{ "fsetxattr", 0, NONE },  { "setxattr", NONE, 0 },    { "fremovexattr", 0, NONE },
	{ "fsync", 0, NONE },	   { "syncfs", 0, NONE },      { "flock", 0, NONE },
	{ "bind", 0, NONE },	   { "connect", 0, NONE },     { "sendmsg", 0, NONE },
	{ "sendto", 0, NONE },	   { "splice", 2, NONE },      { "clone", NONE, NONE },
	{ "unshare", NONE, NONE }, { "setns", NONE, NONE },    { "fsmount", NONE, NONE },
	{ "umount2", NONE, NONE }, { "execveat", NONE, NONE }, { "pidfd_send_signal", NONE, NONE },
	{ "pwrite64", 0, NONE },
};

struct process {
	char *name;
	pid_t pid;
	unsigned children;
	bool is_foreign; /* a jail's command, or another program */
};

struct thread {
	pid_t id;
	struct process *process;
};

struct tracer {
	int dir, log;
	VEC(struct thread) threads;
	unsigned steps; /* of the plan's process */
};

static void check(bool is_fine, const char *what)
{
	if (is_fine)
		return;
	perror(what);
	_exit(EXIT_FAILURE);
}

static char *proc_text(pid_t id, const char *file)
{
	autofree char *path = xformat("/proc/%d/%s", id, file);

	return read_text(AT_FDCWD, path) ?: xstrdup("");
}

static struct thread *find_thread(struct tracer *tracer, uint64_t id)
{
	vec_each(thread, &tracer->threads)
		if (thread->id == (pid_t)id)
			return thread;
	return NULL;
}

static void add_process(struct tracer *tracer, char *name, pid_t pid, bool is_foreign)
{
	struct process *process = xcalloc(1, sizeof *process);

	*process = (struct process){ name, pid, 0, is_foreign };
	check(symlinkat(DECIMAL(pid), tracer->dir, name) == 0, name);
	vec_push(&tracer->threads, (struct thread){ pid, process });
}

/* A new thread's first stop and its maker's report come in either order. */
static void get_to_know(struct tracer *tracer, pid_t id)
{
	autofree char *status = find_thread(tracer, id) ? NULL : proc_text(id, "status");
	const struct thread *leader = find_thread(tracer, keyed_number(status, "Tgid:"));
	const struct thread *parent = find_thread(tracer, keyed_number(status, "PPid:"));
	struct process *kin = leader ? leader->process : parent ? parent->process : NULL;

	if (!keyed_number(status, "TracerPid:") || !kin)
		return;
	if (leader)
		vec_push(&tracer->threads, (struct thread){ id, kin });
	else
		add_process(tracer, xformat("%s.%u", kin->name, ++kin->children), id,
			    kin->is_foreign);
}

static void bury(struct tracer *tracer, struct thread *thread)
{
	if (thread->process->pid == thread->id) {
		dprintf(tracer->log, "%s\n", thread->process->name);
		unlinkat(tracer->dir, thread->process->name, 0);
	}
	*thread = tracer->threads.at[--tracer->threads.count];
}

static bool runs_stockade(pid_t id)
{
	autofree char *program = proc_text(id, "cmdline");

	return after_prefix(basename(program), "stockade");
}

static void read_memory(pid_t id, uint64_t address, void *bytes, size_t size)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	struct iovec theirs = { (void *)(uintptr_t)address, size };

	process_vm_readv(id, &(struct iovec){ bytes, size }, 1, &theirs, 1, 0);
}

static char *place_of(pid_t id, const struct call *call, const uint64_t *arguments)
{
	autofree char *link =
		xformat("/proc/%d/fd/%d", id, call->fd == NONE ? NONE : (int)arguments[call->fd]);
	autofree char *base = read_link(AT_FDCWD, link);
	char path[NAME_MAX + 1] = "";

	if (call->path != NONE)
		read_memory(id, arguments[call->path], path, sizeof path - 1);
	return xformat("%s%s%s", base ?: "", base && *path ? "/" : "", path);
}

/* A filter cannot see the flags of openat2. */
static bool only_reads(pid_t id, const struct call *call, const uint64_t *arguments)
{
	uint64_t flags = 0;

	if (!streq(call->name, "openat2"))
		return false;
	read_memory(id, arguments[2], &flags, sizeof flags);
	return !(flags & (O_WRONLY | O_RDWR | O_CREAT));
}

static void deny(pid_t id)
{
#ifdef __x86_64__
	ptrace(PTRACE_POKEUSER, id, offsetof(struct user, regs.orig_rax), -1L);
	ptrace(PTRACE_POKEUSER, id, offsetof(struct user, regs.rax), (long)-ENOSPC);
#else
	(void)id;
	abort();
#endif
}

/* It may be another tracer's. */
static void kill_named(const struct tracer *tracer, const char *name)
{
	autofree char *pid = read_link(tracer->dir, name);

	if (pid)
		kill((pid_t)strtol(pid, NULL, 10), SIGKILL);
}

static void follow_plan(struct tracer *tracer, const struct thread *thread, const struct call *call,
			char *plan)
{
	const char *name = strsep(&plan, " "), *number = strsep(&plan, " "), *victim = plan;

	if (!streq(name, thread->process->name) || ++tracer->steps != strtoul(number, NULL, 10))
		return;
	/* A race can give the step's number to another call. No full disk refuses a signal. */
	if (streq(victim, "disk") && streq(call->name, "pidfd_send_signal"))
		return;
	if (unlinkat(tracer->dir, "plan", 0) < 0)
		return;
	if (streq(victim, "disk"))
		deny(thread->id);
	else
		kill_named(tracer, victim);
	dprintf(tracer->log, "struck\n");
}

static void see_step(struct tracer *tracer, const struct thread *thread)
{
	autofree char *plan = thread->process->is_foreign ? NULL : read_text(tracer->dir, "plan");
	autofree char *place = NULL, *title = NULL;
	struct __ptrace_syscall_info info;
	const struct call *call;

	if (!plan || ptrace(PTRACE_GET_SYSCALL_INFO, thread->id, sizeof info, &info) <= 0)
		return;
	call = &calls[info.seccomp.ret_data];
	if (only_reads(thread->id, call, info.seccomp.args))
		return;
	place = place_of(thread->id, call, info.seccomp.args);
	title = proc_text(thread->id, "comm");
	dprintf(tracer->log, "%s\t%s\t%s\t%s\n", thread->process->name, title, call->name, place);
	follow_plan(tracer, thread, call, plan);
}

static void see_stop(struct tracer *tracer, pid_t id, int status)
{
	int event = status >> 16;
	const struct thread *thread;
	unsigned long child;

	get_to_know(tracer, id);
	thread = find_thread(tracer, id);
	if (thread && event == PTRACE_EVENT_SECCOMP)
		see_step(tracer, thread);
	else if (thread && event == PTRACE_EVENT_EXEC)
		thread->process->is_foreign = !runs_stockade(id);
	else if (event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_CLONE &&
		 ptrace(PTRACE_GETEVENTMSG, id, 0, &child) == 0)
		get_to_know(tracer, (pid_t)child);
	ptrace(PTRACE_CONT, id, 0, event ? 0 : WSTOPSIG(status));
}

static void trace(int dir, const char *name, pid_t first, int attached)
{
	struct tracer tracer = { dir, openat(dir, "steps", O_WRONLY | O_CREAT | O_APPEND, 0600) };
	int status;

	check(ptrace(PTRACE_SEIZE, first, 0,
		     PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
			     PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC) == 0,
	      "trace");
	add_process(&tracer, xstrdup(name), first, true);
	check(setsid() >= 0 && write(attached, "", 1) == 1, "detach");
	close_range(STDIN_FILENO, STDERR_FILENO, 0);
	for (pid_t id; (id = waitpid(-1, &status, __WALL)) > 0;) {
		struct thread *thread = find_thread(&tracer, id);

		if (WIFSTOPPED(status))
			see_stop(&tracer, id, status);
		else if (thread)
			bury(&tracer, thread);
	}
	_exit(0);
}

/* The tracer is no child of the program's, which might wait for it. */
static void start_tracer(const char *path, const char *name)
{
	autoclose int dir = open_dir(AT_FDCWD, path);
	pid_t first = getpid(), middle;
	int attached[2];

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	check(dir >= 0 && flock(dir, LOCK_SH) == 0 && pipe2(attached, O_CLOEXEC) == 0, path);
	if ((middle = fork()) == 0) {
		if (fork() == 0)
			trace(dir, name, first, attached[1]);
		_exit(0);
	}
	close(attached[1]);
	check(waitpid(middle, NULL, 0) > 0 && read(attached[0], &(char){ 0 }, 1) == 1, "attach");
}

static void stop_at_steps(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	array_each(call, calls)
		seccomp_rule_add(filter, SCMP_ACT_TRACE(call - calls),
				 seccomp_syscall_resolve_name(call->name),
				 streq(call->name, "openat"),
				 SCMP_A2(SCMP_CMP_MASKED_EQ, O_CREAT, O_CREAT));
	check(seccomp_load(filter) == 0, "load the filter");
}

int main(int argc, char **argv)
{
	check(argc >= 4, "usage: saboteur DIR NAME PROGRAM [ARGUMENT...]");
	start_tracer(argv[1], argv[2]);
	stop_at_steps();
	execvp(argv[3], argv + 3);
	check(false, argv[3]);
}
