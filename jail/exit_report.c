#include "jail/exit_report.h"

#include <signal.h>

#include "base/process.h"
#include "base/text.h"
#include "config/units.h"

/* The kernel enforces some limits by making a syscall fail, without telling the keeper. A command
 * that reached such a limit and then failed counts as ended by it. */
static void attribute_to_limit(struct exit_info *exit_info)
{
	if (exit_info->status == 128 + SIGXFSZ)
		exit_info->usage.reached |= 1u << LIMIT_DISK;
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		/* An OOM kill without a memory limit came from the host's own shortage. */
		if (!exit_info->limits.of[limit])
			exit_info->usage.reached &= ~(1u << limit);
		if (exit_info->usage.reached & 1u << limit && exit_info->status &&
		    exit_info->ending == ENDED_BY_ITSELF) {
			exit_info->ending = ENDED_BY_LIMIT;
			exit_info->limit = limit;
		}
	}
}

void exit_info_complete(struct exit_info *exit_info)
{
	struct spawn_error spawn_error = exit_info->spawn_error;

	if (spawn_error.step == SPAWN_ERROR_SETUP || spawn_error.step == SPAWN_ERROR_WORKDIR)
		exit_info->status = STATUS_FAILED;
	else if (spawn_error.step)
		exit_info->status =
			spawn_error.code == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	else if (exit_info->ending == ENDED_BY_LIMIT && exit_info->limit == LIMIT_TIMEOUT)
		exit_info->status = STATUS_TIMEOUT;
	else
		attribute_to_limit(exit_info);
}

const char *exit_info_ending(const struct exit_info *exit_info)
{
	if (exit_info->spawn_error.step)
		return "not-started";
	if (exit_info->ending == ENDED_BY_ITSELF)
		return exit_info->signal ? "signal" : "exit";
	if (exit_info->ending == ENDED_BY_CANCEL)
		return "cancel";
	return exit_info->ending == ENDED_BY_LIMIT ? limit_name(exit_info->limit) : "stop";
}

static json_t *seconds(uint64_t nanoseconds)
{
	return json_real((double)nanoseconds / NS_PER_SECOND);
}

json_t *limit_json(enum limit limit, uint64_t value)
{
	if (limit == LIMIT_CPUS)
		return json_real((double)value / CPU_PERIOD_US);
	return limit == LIMIT_TIMEOUT ? seconds(value) : json_integer((json_int_t)value);
}

static json_t *limit_report_json(const struct exit_info *exit_info, enum limit limit)
{
	/* clang-format off */
	return json_pack("{so ss sb}",
			 "value", limit_json(limit, exit_info->limits.of[limit]),
			 "enforced_by", enforcer_name(exit_info->enforced_by[limit]),
			 "reached", exit_info->usage.reached & 1u << limit);
	/* clang-format on */
}

json_t *report_json(const struct exit_info *exit_info)
{
	json_t *limits = json_object();

	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
		if (exit_info->limits.of[limit])
			json_object_set_new(limits, limit_name(limit),
					    limit_report_json(exit_info, limit));
	/* clang-format off */
	return json_pack("{si ss so so so sI so}",
			 "exit_status", exit_info->status,
			 "ended_by", exit_info_ending(exit_info),
			 "signal", exit_info->signal ? json_integer(exit_info->signal) : json_null(),
			 "wall_seconds", seconds(exit_info->wall_ns),
			 "cpu_seconds", seconds(exit_info->usage.cpu_ns),
			 "peak_memory_bytes", (json_int_t)exit_info->usage.peak_memory,
			 "limits", limits);
	/* clang-format on */
}

static int describe_spawn_error(const struct exit_info *exit_info, const struct command *command,
				struct error *out)
{
	const char *program = command->argv.count ? command->argv.at[0] : "/bin/sh";
	struct spawn_error error = exit_info->spawn_error;
	uintmax_t pids = exit_info->limits.of[LIMIT_PIDS];

	/* A command on a terminal forks once in its setup, when the limit already applies. */
	if (error.step == SPAWN_ERROR_SETUP && error.code == EAGAIN && pids)
		return fail_about(out, ERR_LIMIT_REACHED, limit_name(LIMIT_PIDS),
				  "cannot start the command within the pids limit of %ju", pids);
	if (error.step == SPAWN_ERROR_SETUP)
		return fail(out, "cannot start the command: %s%s", strerror(error.code),
			    rlimit_hint(error.code));
	if (error.step == SPAWN_ERROR_WORKDIR)
		return fail_as(out, ERR_BAD_WORKDIR, "cannot start in %s: %s", command->workdir,
			       strerror(error.code));
	if (error.step == SPAWN_ERROR_INTERPRETER)
		return fail(out, "%s: its interpreter or loader is not found in the jail", program);
	if (error.code == ENOENT)
		return fail(out, "%s: command not found in the jail", program);
	return fail(out, "%s: %s", program, strerror(error.code));
}

static int describe_limit(const struct exit_info *exit_info, enum limit limit, struct error *out)
{
	autofree char *amount = limit_format(limit, exit_info->limits.of[limit]);
	const char *name = limit_name(limit);
	bool was_fatal = exit_info->ending == ENDED_BY_LIMIT && exit_info->limit == limit;

	if (limit == LIMIT_TIMEOUT)
		return fail_as(out, ERR_TIMED_OUT, "the command timed out after %s", amount);
	return fail_about(out, ERR_LIMIT_REACHED, name, "the command %s the %s limit of %s",
			  was_fatal ? "ended at" : "reached", name, amount);
}

void exit_info_explain(const struct exit_info *exit_info, const struct command *command,
		       struct notices *out)
{
	struct error cause;

	if (exit_info->spawn_error.step) {
		describe_spawn_error(exit_info, command, &cause);
		notice_add_error(out, &cause);
		return;
	}
	for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
		if (!(exit_info->usage.reached & 1u << limit))
			continue;
		describe_limit(exit_info, limit, &cause);
		notice_add_error(out, &cause);
	}
	if (exit_info->ending == ENDED_BY_STOP)
		notice_add(out, "the jail was stopped");
	else if (exit_info->closed_session)
		notice_add(out, "the session's shell has ended, so the session is closed");
	else if (exit_info->signal == SIGSYS)
		notice_add(out, "the command died of SIGSYS. A jail allows no 32-bit syscalls");
}

void report_diagnostics(const struct exit_info *exit_info, const struct command *command,
			strings *diagnostics)
{
	struct notices notices = { .list = *diagnostics };

	exit_info_explain(exit_info, command, &notices);
	*diagnostics = notices.list;
}
