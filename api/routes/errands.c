#include "api/routes/errands.h"

#include <sys/file.h>

#include "api/routes/sandbox.h"
#include "jail/life.h"
#include "jail/presence.h"

#define CATALOG_MAX (64 << 20)

struct listener {
	struct call *call;
	struct buf *output;
};

static int receive(void *context, int stream, const char *bytes, size_t size, struct error *err)
{
	struct listener *listener = context;

	if (stream != STDOUT_FILENO)
		return 0;
	buf_add(listener->output ?: &listener->call->reply.unsent, bytes, size);
	if (!listener->output)
		return reply_push(listener->call, false, err);
	return listener->output->length > CATALOG_MAX
		       ? refuse(err, TOO_LARGE, "the list is too long. Give a smaller page_size")
		       : 0;
}

static int explain(const struct errand_order *order, const struct outcome *outcome,
		   struct error *err)
{
	static const char *const verbs[] = { [ERRAND_READ] = "read",
					     [ERRAND_WRITE] = "write",
					     [ERRAND_STAT] = "find",
					     [ERRAND_LIST] = "list",
					     [ERRAND_REMOVE] = "delete" };
	const char *verb = verbs[order->errand], *path = order->words[0];

	if (outcome->ending == ENDED_BY_LIMIT)
		return refuse(err, RESOURCE_EXHAUSTED,
			      "cannot %s %s: the sandbox is at its %s limit", verb, path,
			      limit_name(outcome->limit));
	if (outcome->misfire.step || outcome->signal)
		return fail(err, "cannot %s %s: that was cut short in the sandbox. Try again", verb,
			    path);
	if (outcome->status == EINVAL)
		return refuse(err, INVALID_PATH, "cannot %s %s: it is not a regular file", verb,
			      path);
	error_set(err, outcome->status, "cannot %s %s", verb, path);
	return blame_file(err);
}

/* Unless it has been started meanwhile, or is in use. */
static void stop_again(struct jail *jail, uint64_t started_ns)
{
	struct error ignored;

	if (jail_await_turn(jail, &ignored) == 0 &&
	    sandbox_marked(jail, MARK_STARTED) == started_ns && jail_pause(jail, &ignored) == 0) {
		presence_set_dormant(jail->dir, false);
		flock(jail->dir, LOCK_UN);
	}
	jail_end_turn(jail);
}

static int plan(struct jail *jail, const struct errand_order *order, struct message *request,
		struct error *err)
{
	scoped(command_free) struct command command = { order->errand };

	if (wish_plan(&(struct wish){ .workdir = WORKSPACE }, jail, &command, err) < 0)
		return -1;
	array_each(word, order->words)
		strings_add(&command.argv, *word ?: "");
	put_command(request, &command);
	return 0;
}

int run_errand(struct call *call, const struct errand_order *order, struct error *err)
{
	scoped(message_free) struct message request = { .type = ASK_RUN };
	scoped(client_close) struct client client = NEW_CLIENT(NULL);
	/* A write that was given up half way would leave part of a file. */
	struct audience audience = { receive, NULL, &(struct listener){ call, order->output },
				     order->errand == ERRAND_WRITE };
	uint64_t started_ns = sandbox_marked(call->jail, MARK_STARTED);
	int result = plan(call->jail, order, &request, err)
			     ?: sandbox_ask(call->jail, &request, &client, err);
	bool starts = result < 0 && err->code == -SANDBOX_NOT_RUNNING && order->may_start;

	if (starts)
		result = jail_ask(call->jail, &request, &client, err);
	result = result ?: attend(call, &client, order->feed, &audience, err);
	client_close(&client);
	if (starts)
		stop_again(call->jail, started_ns);
	return result < 0 || !client.outcome.status ? result : explain(order, &client.outcome, err);
}

int place_code(struct call *call, const struct wish *wish, struct error *err)
{
	struct errand_order order = { ERRAND_WRITE,
				      { wish->code_path },
				      { wish->code.data, wish->code.length, -1 } };

	return wish->code_path ? run_errand(call, &order, err) : 0;
}

void remove_code(struct call *call, const struct wish *wish)
{
	if (wish->code_path)
		run_errand(call,
			   &(struct errand_order){ ERRAND_REMOVE, { wish->code_path }, NO_FEED },
			   &(struct error){ 0 });
}
