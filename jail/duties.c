#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/lines.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/keeping.h"

static int send_spawn(struct keeper *keeper, const struct command *command)
{
	scoped(message_free) struct message spawn = { .type = INIT_SPAWN };
	struct restraints restraints = governor_restraints(&keeper->governor);
	struct running *running = &keeper->command;
	autoclose int procs = -1;

	/* The kernel judges a write to cgroup.procs by who opened it, so a jailed process can do
	 * it. */
	if (keeper->governor.path &&
	    ((running->cgroup = governor_add_command(&keeper->governor, running->id)) < 0 ||
	     (procs = openat(running->cgroup, "cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0))
		return -1;
	put_number(&spawn, running->id);
	put_command(&spawn, command);
	put_bytes(&spawn, &restraints, sizeof restraints);
	put_fd(&spawn, procs);
	return message_send(keeper->init.socket, &spawn);
}

static void log_command(const struct keeper *keeper, const struct command *command)
{
	scoped(buf_free) struct buf line = { 0 };

	vec_each(word, &command->argv) {
		buf_add_text(&line, line.length ? " " : "");
		add_shell_word(&line, *word);
	}
	log_rotate(keeper->order.jail->dir, keeper->log);
	log_write(keeper->log, LOG_COMMAND, DECIMAL(keeper->command.id), buf_text(&line), "");
}

static void start_command(struct keeper *keeper, struct message *request)
{
	scoped(command_free) struct command command = { 0 };
	uint64_t now = monotonic_ns(), timeout = keeper->governor.limits.of[LIMIT_TIMEOUT];

	get_command(request, &command);
	keeper->command = (struct running){ 1, -1, now, timeout ? now + timeout : UINT64_MAX };
	keeper->command.outcome.ending = ENDED_BY_STOP;
	if (send_spawn(keeper, &command) < 0) {
		keeper->command.outcome.misfire = (struct misfire){ MISFIRE_SETUP, errno };
		keeper->is_ending = true;
	}
	log_command(keeper, &command);
}

void keeper_hear_owner(struct keeper *keeper)
{
	scoped(message_free) struct message request = { 0 };

	if (message_receive(keeper->owner, &request) <= 0 || request.type == ASK_STOP)
		keeper->is_ending = true;
	else if (request.type == ASK_RUN && !keeper->command.id)
		start_command(keeper, &request);
	else if (request.type == ASK_SIGNAL)
		send_numbers(keeper->init.socket, INIT_SIGNAL, 2,
			     (uint64_t[]){ keeper->command.id, get_number(&request) });
}

bool keeper_hear_visitor(struct keeper *keeper, int visitor)
{
	scoped(message_free) struct message request = { 0 };

	if (message_receive(visitor, &request) > 0 && request.type == ASK_STOP)
		keeper->is_ending = true;
	return false;
}

static void pass_on_streams(const struct keeper *keeper, struct message *news)
{
	scoped(message_free) struct message started = { .type = TELL_STARTED };
	scoped(streams_close) struct streams streams;

	get_streams(news, &streams);
	put_streams(&started, &streams);
	message_send(keeper->owner, &started);
}

static void note_exit(struct keeper *keeper, struct message *news)
{
	struct outcome *outcome = &keeper->command.outcome;
	struct exit exit;

	get_bytes(news, &exit, sizeof exit);
	keeper->processes_dead = exit.was_last;
	keeper->command.has_exited = true;
	outcome->misfire = exit.misfire;
	outcome->usage = exit.usage;
	outcome->wall_ns = monotonic_ns() - keeper->command.started_ns;
	outcome->signal = WIFSIGNALED(exit.wait_status) ? WTERMSIG(exit.wait_status) : 0;
	outcome->status = outcome->signal ? 128 + outcome->signal : WEXITSTATUS(exit.wait_status);
	if (!keeper->is_ending) {
		outcome->ending = ENDED_BY_ITSELF;
		watchdog_last_look(&keeper->watchdog);
	}
	keeper->is_ending = true;
}

void keeper_hear_init(struct keeper *keeper)
{
	scoped(message_free) struct message news = { 0 };
	uint64_t number;

	if (message_receive(keeper->init.socket, &news) <= 0) {
		close_fd(&keeper->init.socket);
		keeper->is_ending = true;
		return;
	}
	number = get_number(&news);
	if (news.type == INIT_SPAWNED) {
		pass_on_streams(keeper, &news);
	} else if (news.type == INIT_EXITED) {
		note_exit(keeper, &news);
	} else if (news.type == INIT_CLEARED) {
		keeper->command.outcome.usage.cpu_ns = number;
		keeper->processes_dead = true;
	}
}

uint64_t keeper_next_check(const struct keeper *keeper)
{
	if (!keeper->command.id)
		return UINT64_MAX;
	return MIN(keeper->command.deadline_ns, watchdog_due(&keeper->watchdog));
}

void keeper_check_limits(struct keeper *keeper)
{
	struct running *running = &keeper->command;
	enum limit exceeded;

	if (!running->id || keeper->is_ending)
		return;
	exceeded = monotonic_ns() >= running->deadline_ns ? LIMIT_TIMEOUT
							  : watchdog_check(&keeper->watchdog);
	if (exceeded == LIMIT_COUNT)
		return;
	running->outcome.ending = ENDED_BY_LIMIT;
	running->outcome.limit = exceeded;
	keeper->watchdog.seen.reached |= 1u << exceeded;
	keeper->is_ending = true;
}

/* The kernel enforces some limits with no word to us. A command that then fails was ended by them.
 */
static void blame_limit(struct outcome *outcome)
{
	if (outcome->limits.of[LIMIT_DISK] && outcome->status == 128 + SIGXFSZ)
		outcome->usage.reached |= 1u << LIMIT_DISK;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		/* The host's own shortage of memory is no limit of ours. */
		if (!outcome->limits.of[limit])
			outcome->usage.reached &= ~(1u << limit);
		if (outcome->usage.reached & 1u << limit && outcome->status &&
		    outcome->ending == ENDED_BY_ITSELF) {
			outcome->ending = ENDED_BY_LIMIT;
			outcome->limit = limit;
		}
	}
}

static int misfire_status(struct misfire misfire)
{
	if (misfire.step == MISFIRE_SETUP || misfire.step == MISFIRE_WORKDIR)
		return STATUS_FAILED;
	return misfire.code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

void keeper_settle_outcome(struct keeper *keeper)
{
	struct running *running = &keeper->command;
	struct outcome *outcome = &running->outcome;

	outcome->limits = keeper->governor.limits;
	memcpy(outcome->enforced_by, keeper->governor.by, sizeof outcome->enforced_by);
	if (!running->has_exited) {
		outcome->signal = SIGKILL;
		outcome->status = 128 + SIGKILL;
		outcome->wall_ns = monotonic_ns() - running->started_ns;
	}
	outcome->usage.reached = keeper->watchdog.seen.reached;
	outcome->usage.peak_memory =
		MAX(outcome->usage.peak_memory, keeper->watchdog.seen.peak_memory);
	if (running->cgroup >= 0) {
		cgroup_read_usage(running->cgroup, &outcome->usage);
		if (cgroup_refused_forks(keeper->governor.dir))
			outcome->usage.reached |= 1u << LIMIT_PIDS;
	}
	if (outcome->misfire.step)
		outcome->status = misfire_status(outcome->misfire);
	else if (outcome->ending == ENDED_BY_LIMIT && outcome->limit == LIMIT_TIMEOUT)
		outcome->status = STATUS_TIMEOUT;
	else
		blame_limit(outcome);
}
