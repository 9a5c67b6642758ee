#include "jail/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "jail/confine.h"
#include "jail/spawn.h"

struct init {
	struct confinement confinement;
	VEC(struct child) children;
	int signals;
};

static uint64_t cpu_ns(const struct rusage *usage)
{
	return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_SECOND +
	       (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * 1000;
}

/* The keeper always reads, so a full queue only calls for patience. */
static void tell_keeper(const struct message *message)
{
	while (message_send(INIT_SOCKET, message) < 0)
		if (errno != EAGAIN || poll(&(struct pollfd){ INIT_SOCKET, POLLOUT }, 1, -1) < 0)
			_exit(STATUS_FAILED);
}

static bool has_children(void)
{
	siginfo_t info;

	return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0;
}

static void report_exit(uint64_t id, struct exit exit)
{
	scoped(message_free) struct message message = { .type = INIT_EXITED };

	exit.was_last = !has_children();
	put_number(&message, id);
	put_bytes(&message, &exit, sizeof exit);
	tell_keeper(&message);
}

static void reap(struct init *init, int options)
{
	struct rusage usage;
	int status;

	for (pid_t pid; (pid = wait4(-1, &status, options | __WALL, &usage)) > 0;)
		vec_each(child, &init->children) {
			if (child->pid != pid || WIFSTOPPED(status))
				continue;
			report_exit(child->id,
				    (struct exit){
					    status,
					    child_take_misfire(child),
					    { cpu_ns(&usage), (uint64_t)usage.ru_maxrss << 10 } });
			*child = init->children.at[--init->children.count];
			break;
		}
}

static void on_spawn(struct init *init, struct message *request)
{
	scoped(message_free) struct message reply = { .type = INIT_SPAWNED };
	scoped(streams_close) struct streams streams = NO_STREAMS;
	scoped(command_free) struct command command = { 0 };
	struct spawn spawn = { .command = &command, .filter = &init->confinement.filters.command };
	struct child child = { .id = get_number(request) };

	get_command(request, &command);
	get_bytes(request, &spawn.restraints, sizeof spawn.restraints);
	spawn.cgroup_procs = get_fd(request);
	if (request->malformed || spawn_child(&spawn, &child, &streams) < 0) {
		report_exit(child.id, (struct exit){ .misfire = { MISFIRE_SETUP, errno } });
	} else {
		vec_push(&init->children, child);
		put_number(&reply, child.id);
		put_streams(&reply, &streams);
		tell_keeper(&reply);
	}
	close_fd(&spawn.cgroup_procs);
}

/* The whole group, as a terminal would. A child that is very young has none of its own yet. */
static void on_signal(const struct init *init, struct message *request)
{
	uint64_t id = get_number(request);
	int number = (int)get_number(request);

	vec_each(child, &init->children)
		if (child->id == id && kill(-child->pid, number) < 0)
			kill(child->pid, number);
}

/* Init's own exit would end them too, but only after the slow teardown of its mounts. */
static void on_clear(struct init *init)
{
	scoped(message_free) struct message reply = { .type = INIT_CLEARED };
	struct rusage usage;

	kill(-1, SIGKILL);
	reap(init, 0);
	getrusage(RUSAGE_CHILDREN, &usage);
	put_number(&reply, cpu_ns(&usage));
	tell_keeper(&reply);
}

static bool on_message(struct init *init)
{
	scoped(message_free) struct message request = { 0 };

	if (message_receive(INIT_SOCKET, &request) <= 0)
		return false;
	if (request.type == INIT_SPAWN)
		on_spawn(init, &request);
	else if (request.type == INIT_SIGNAL)
		on_signal(init, &request);
	else if (request.type == INIT_CLEAR)
		on_clear(init);
	return true;
}

static void serve(struct init *init)
{
	struct pollfd sources[] = { { INIT_SOCKET, POLLIN }, { init->signals, POLLIN } };
	struct signalfd_siginfo info;

	while (TEMP_FAILURE_RETRY(poll(sources, ARRAY_LEN(sources), -1)) > 0) {
		if (sources[1].revents && read(init->signals, &info, sizeof info) > 0)
			reap(init, WNOHANG);
		if (sources[0].revents && !on_message(init))
			return;
	}
}

static int set_up(struct init *init, struct error *err)
{
	scoped(message_free) struct message setup = { 0 }, ready = { .type = INIT_READY };
	autoclose int root = -1;
	sigset_t deaths;

	if (message_receive(INIT_SOCKET, &setup) <= 0 || setup.type != INIT_SETUP)
		return fail(err, "init got no instructions");
	get_bytes(&setup, &init->confinement.owner, sizeof init->confinement.owner);
	init->confinement.shares_network = get_number(&setup);
	get_buf(&setup, &init->confinement.filters.jail);
	get_buf(&setup, &init->confinement.filters.command);
	if (confine(&init->confinement, err) < 0)
		return -1;
	/* With no handler, the kernel lets no signal from inside the jail reach its init. */
	reset_signals();
	sigemptyset(&deaths);
	sigaddset(&deaths, SIGCHLD);
	if (sigprocmask(SIG_BLOCK, &deaths, NULL) < 0 || prctl(PR_SET_NAME, INIT_NAME) < 0 ||
	    (init->signals = signalfd(-1, &deaths, SFD_CLOEXEC)) < 0 ||
	    (root = open("/", O_PATH | O_CLOEXEC)) < 0)
		return fail_errno(err, "set up init");
	put_fd(&ready, root);
	tell_keeper(&ready);
	return 0;
}

int init_main(void)
{
	struct init init = { 0 };
	struct error err;

	if (set_up(&init, &err) < 0)
		message_send_text(INIT_SOCKET, TELL_FAILED, err.text);
	else
		serve(&init);
	_exit(0);
}
