#include "jail/init/init.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "cgroups/fallback/tag.h"
#include "jail/init/confine.h"
#include "jail/init/session_fifos.h"
#include "jail/init/spawn.h"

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

/* The keeper never stops reading this socket, so init can wait for room in a full one. */
static void send_to_keeper(const struct message *message)
{
	struct pollfd writable = { .fd = INIT_SOCKET, .events = POLLOUT };

	while (message_send(INIT_SOCKET, message) < 0) {
		if (errno != EAGAIN)
			_exit(STATUS_FAILED);
		if (poll(&writable, 1, -1) < 0)
			_exit(STATUS_FAILED);
	}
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
	put_exit(&message, &exit);
	send_to_keeper(&message);
}

/* `pid` may also be an orphan that init has inherited, which no one asks about. */
static void record_exit(struct init *init, pid_t pid, int status, const struct rusage *usage)
{
	vec_each(child, &init->children) {
		if (child->pid != pid)
			continue;
		child->exit = (struct exit){
			.wait_status = status,
			.spawn_error = child_take_spawn_error(child),
			.usage.cpu_ns = cpu_ns(usage),
			.usage.peak_memory = (uint64_t)usage->ru_maxrss * 1024,
		};
		child->pid = 0;
	}
}

/* Reaps every dead child before it reports any, so that the keeper finds no zombie in /proc. */
static void reap(struct init *init, int options)
{
	struct rusage usage;
	int status;

	for (pid_t pid; (pid = wait4(-1, &status, options | __WALL, &usage)) > 0;)
		if (!WIFSTOPPED(status))
			record_exit(init, pid, status, &usage);
	for (size_t i = init->children.count; i--;) {
		struct child *child = &init->children.at[i];

		if (child->pid)
			continue;
		if (child->has_session_fifos)
			session_fifos_remove(child->id);
		report_exit(child->id, child->exit);
		*child = init->children.at[--init->children.count];
	}
}

static void report_streams(uint64_t id, const struct streams *streams)
{
	scoped(message_free) struct message reply = { .type = INIT_SPAWNED };

	put_number(&reply, id);
	put_streams(&reply, streams);
	send_to_keeper(&reply);
}

/* After a malformed request init cannot know what the keeper meant, so it exits, which ends the
 * whole jail. */
static void require_whole(const struct message *request)
{
	if (!message_is_whole(request))
		_exit(STATUS_FAILED);
}

/* The variables are used where they lie in the mapped file, so init's heap never has a copy for a
 * later command's process to inherit. */
static int spawn_with_environment(const struct spawn *spawn, int *env_file, struct child *child,
				  struct streams *streams)
{
	struct command command = *spawn->command;
	struct spawn completed = *spawn;
	struct stat st;
	size_t size;
	char *text;
	int result, saved;

	if (*env_file < 0)
		return spawn_child(&completed, child, streams);
	if (fstat(*env_file, &st) < 0)
		return -1;
	size = (size_t)st.st_size;
	text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, *env_file, 0);
	if (text == MAP_FAILED)
		return -1;
	close_fd(env_file);
	if (text[size - 1]) {
		munmap(text, size);
		return fail_with(EBADMSG);
	}
	for (char *at = text; at < text + size; at += strlen(at) + 1)
		vec_push(&command.env, at);
	/* execve needs a NULL at the end, which is no part of the count. */
	vec_push(&command.env, NULL);
	command.env.count--;
	completed.command = &command;
	result = spawn_child(&completed, child, streams);
	saved = errno;
	vec_free(&command.env);
	munmap(text, size);
	errno = saved;
	return result;
}

static void handle_spawn(struct init *init, struct message *request)
{
	scoped(streams_close) struct streams streams = NO_STREAMS;
	scoped(command_free) struct command command = { 0 };
	scoped(buf_free) struct buf filter = { 0 };
	struct spawn spawn = {
		.command = &command,
		.filter = &filter,
		.cgroup_dir = -1,
		.namespaces = NO_COMMAND_NAMESPACES,
	};
	struct child child = { .id = get_number(request) };
	autoclose int env_file = get_command(request, &command);

	get_rlimits(request, &spawn.rlimits);
	get_buf(request, &filter);
	spawn.is_shared = get_flag(request);
	spawn.cgroup_procs = get_fd(request);
	spawn.root_namespace = get_fd(request);
	spawn.root_caps = (unsigned)get_number_up_to(request, UINT32_MAX);
	if (request->read_at < request->body.length) {
		spawn.namespaces.user = get_required_fd(request);
		spawn.namespaces.cgroup = get_required_fd(request);
		spawn.cgroup_dir = get_fd(request);
	}
	require_whole(request);
	spawn.tag = make_tag(child.id, 0);
	if (spawn_with_environment(&spawn, &env_file, &child, &streams) < 0) {
		struct spawn_error error = { .step = SPAWN_ERROR_SETUP, .code = errno };

		report_exit(child.id, (struct exit){ .spawn_error = error });
	} else {
		vec_push(&init->children, child);
		report_streams(child.id, &streams);
	}
	close_fd(&spawn.cgroup_procs);
	close_fd(&spawn.cgroup_dir);
	command_namespaces_close(&spawn.namespaces);
	close_fd(&spawn.root_namespace);
}

static struct child *find_child(const struct init *init, uint64_t id)
{
	vec_each(child, &init->children)
		if (child->id == id)
			return child;
	return NULL;
}

static void handle_session_command(const struct init *init, struct message *request)
{
	scoped(streams_close) struct streams streams = NO_STREAMS;
	uint64_t id = get_number(request);
	uint64_t tag = get_number(request);
	bool has_input = get_flag(request);
	const char *text = get_text(request);
	struct child *shell = find_child(init, id);

	require_whole(request);
	if (shell) {
		shell->has_session_fifos = true;
		if (tag_set(shell->pid, tag) == 0 &&
		    session_fifos_make(id, text, has_input, &streams) < 0)
			streams_close(&streams);
	}
	/* No streams means that it failed. */
	report_streams(id, &streams);
}

static void handle_signal_tagged(const struct init *init, struct message *request)
{
	const struct child *spared = find_child(init, get_number(request));
	uint64_t first = get_number(request);
	uint64_t last = get_number(request);
	struct tag_range tags = { .first = first, .last = last };
	int number = get_signal(request);

	require_whole(request);
	tag_signal(tags, spared ? spared->pid : 0, number);
}

/* Signals the command's whole process group, as a terminal would. A child that has only just been
 * forked has no group of its own yet. */
static void handle_signal(const struct init *init, struct message *request)
{
	const struct child *child = find_child(init, get_number(request));
	int number = get_signal(request);

	require_whole(request);
	if (child && kill(-child->pid, number) < 0)
		kill(child->pid, number);
}

/* Init's own exit would kill every process too, but only after the slow teardown of its mounts. */
static void handle_kill_all(struct init *init)
{
	scoped(message_free) struct message reply = { .type = INIT_KILLED_ALL };
	struct rusage usage;

	kill(-1, SIGKILL);
	reap(init, 0);
	getrusage(RUSAGE_CHILDREN, &usage);
	put_number(&reply, cpu_ns(&usage));
	send_to_keeper(&reply);
}

/* Returns false if init is to exit. */
static bool handle_message(struct init *init)
{
	scoped(message_free) struct message request = { 0 };

	if (message_receive(INIT_SOCKET, &request) <= 0)
		return false;
	if (request.type == INIT_SPAWN)
		handle_spawn(init, &request);
	else if (request.type == INIT_SIGNAL)
		handle_signal(init, &request);
	else if (request.type == INIT_SESSION_COMMAND)
		handle_session_command(init, &request);
	else if (request.type == INIT_SIGNAL_TAGGED)
		handle_signal_tagged(init, &request);
	else if (request.type == INIT_KILL_ALL && message_is_whole(&request))
		handle_kill_all(init);
	else
		return false;
	return true;
}

static void serve(struct init *init)
{
	struct pollfd sources[] = {
		{ .fd = INIT_SOCKET, .events = POLLIN },
		{ .fd = init->signals, .events = POLLIN },
	};
	const struct pollfd *keeper = &sources[0], *sigchld = &sources[1];
	struct signalfd_siginfo info;

	for (int timeout_ms = MEM_TRIM_DELAY_MS;;) {
		int ready = TEMP_FAILURE_RETRY(poll(sources, ARRAY_LEN(sources), timeout_ms));

		if (ready < 0)
			return;
		if (!ready)
			mem_trim();
		timeout_ms = ready ? MEM_TRIM_DELAY_MS : -1;
		if (sigchld->revents && read(init->signals, &info, sizeof info) > 0)
			reap(init, WNOHANG);
		if (keeper->revents && !handle_message(init))
			return;
	}
}

/* Init is a new exec, so after an upgrade it can be of another release than the sender. */
static int receive_setup(struct init *init, struct error *err)
{
	scoped(message_free) struct message setup = { 0 };
	struct confinement *confinement = &init->confinement;

	if (message_receive(INIT_SOCKET, &setup) <= 0 || WITHOUT_VERSION(setup.type) != INIT_SETUP)
		return fail(err, "init got no instructions");
	if (setup.type != WITH_VERSION(INIT_SETUP))
		return fail(err, PROGRAM_WAS_REPLACED);
	confinement->owner.uid = (uid_t)get_number_up_to(&setup, UINT32_MAX);
	confinement->owner.gid = (gid_t)get_number_up_to(&setup, UINT32_MAX);
	confinement->workspace = xstrdup(get_text(&setup));
	confinement->filters.permit_mounts = get_flag(&setup);
	get_buf(&setup, &confinement->filters.jail);
	get_buf(&setup, &confinement->filters.traps);
	while (setup.read_at < setup.body.length && confinement->groups.count < SPEC_GROUPS_MAX)
		vec_push(&confinement->groups, (gid_t)get_number_up_to(&setup, UINT32_MAX));
	if (!message_is_whole(&setup))
		return fail(err, "init got malformed instructions");
	return 0;
}

static int drop_privileges(struct init *init, struct error *err)
{
	return confine(&init->confinement, err);
}

/* Init reads SIGCHLD from a signalfd and installs no handler. The kernel delivers to PID 1 only the
 * signals that it has handlers for, so none from inside the jail can reach it. */
static int open_signalfd(struct init *init, struct error *err)
{
	sigset_t sigchld;

	sigemptyset(&sigchld);
	sigaddset(&sigchld, SIGCHLD);
	if (sigprocmask(SIG_BLOCK, &sigchld, NULL) < 0)
		return fail_errno(err, "block SIGCHLD in init");
	init->signals = signalfd(-1, &sigchld, SFD_CLOEXEC);
	if (init->signals < 0)
		return fail_errno(err, "make init's signalfd");
	return 0;
}

static int await_pivot(struct init *init, struct error *err)
{
	scoped(message_free) struct message pivoted = { 0 };
	int received = message_receive(INIT_SOCKET, &pivoted);

	(void)init;
	if (received <= 0 || pivoted.type != INIT_PIVOTED || !message_is_whole(&pivoted))
		return fail(err, "the jail's root was not built");
	return 0;
}

static int enforce_landlock(struct init *init, struct error *err)
{
	return confine_to_root(&init->confinement, err);
}

/* Init keeps no copy of the seccomp listener: whoever has it can answer trapped syscalls. */
static int send_ready(struct init *init, struct error *err)
{
	scoped(message_free) struct message ready = { .type = INIT_READY };

	(void)err;
	put_fd(&ready, init->confinement.listener);
	send_to_keeper(&ready);
	close_fd(&init->confinement.listener);
	return 0;
}

/* The numbers are those of docs/internals/start-sequence.md. The steps before the exec, I1 to I5,
 * are in jail/setup/launch.c. */
static int start(struct init *init, struct error *err)
{
	/* clang-format off */
	static int (*const steps[])(struct init *, struct error *) = {
		/* I6 */
		receive_setup,
		/* I7 */
		drop_privileges,
		/* I8 */
		open_signalfd,
		/* I9 */
		await_pivot,
		/* I10. After I9: until the pivot, "/" is the host's root, and a rule for it would
		 * allow the whole host. */
		enforce_landlock,
		/* I11. Last: the keeper sends commands from here on. */
		send_ready,
	};
	/* clang-format on */

	close(INIT_EXEC_PIPE);
	/* Executed from a file descriptor, init would go by that number or by the memfd's name. */
	if (prctl(PR_SET_NAME, INIT_NAME) < 0)
		return fail_errno(err, "set init's name");
	mem_wipe_from_now_on();
	array_each(step, steps)
		if ((*step)(init, err) < 0)
			return -1;
	return 0;
}

int init_main(void)
{
	struct init init = { 0 };
	struct error err;

	if (start(&init, &err) < 0)
		message_send_text(INIT_SOCKET, INIT_FAILED, error_message(&err));
	else
		serve(&init);
	_exit(0);
}
