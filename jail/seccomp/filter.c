#include "jail/seccomp/filter.h"

#include <linux/filter.h>
#include <string.h>
#include <sys/socket.h>

#include "base/cache_file.h"
#include "base/error.h"
#include "base/fd.h"

#define PROGRAM_MAX (BPF_MAXINSNS * sizeof(struct sock_filter))
#define OPTIMIZE_AS_BINARY_TREE 2
/* Raise it when run_libseccomp() changes within a release. */
#define FORMAT 1

/* In a filter's list, `count` conditions follow each of these. */
struct filter_rule {
	uint32_t action;
	int32_t number;
	uint32_t count;
};

void filter_add_rule(struct filter *filter, uint32_t action, int number, unsigned count,
		     const struct scmp_arg_cmp *conditions)
{
	const struct filter_rule rule = { .action = action, .number = number, .count = count };

	if (number < 0)
		return;
	buf_add(&filter->rules, &rule, sizeof rule);
	if (count)
		buf_add(&filter->rules, conditions, count * sizeof *conditions);
}

/* Like libseccomp's own functions, these two return 0 or a negated errno. */
static int set_attributes(scmp_filter_ctx context, const struct filter *filter)
{
	/* By default, a syscall by a foreign ABI would kill only the thread that made it. */
	int status = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);

	if (status < 0 || !filter->is_binary_tree)
		return status;
	return seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, OPTIMIZE_AS_BINARY_TREE);
}

static int add_rules(scmp_filter_ctx context, const struct buf *rules)
{
	for (size_t at = 0; at < rules->length;) {
		struct scmp_arg_cmp conditions[FILTER_CONDITIONS_MAX];
		struct filter_rule rule;
		int status;

		memcpy(&rule, rules->data + at, sizeof rule);
		at += sizeof rule;
		if (rule.count > ARRAY_LEN(conditions))
			return -E2BIG;
		memcpy(conditions, rules->data + at, rule.count * sizeof *conditions);
		at += rule.count * sizeof *conditions;
		status = seccomp_rule_add_array(context, rule.action, rule.number, rule.count,
						conditions);
		if (status < 0)
			return status;
	}
	return 0;
}

/* libseccomp exports only to a file descriptor, in one write. A packet socket delivers that whole,
 * and unlike a memfd is not subject to the caller's RLIMIT_FSIZE. */
static int export_program(scmp_filter_ctx context, struct buf *program)
{
	autoclose int reader = -1, writer = -1;
	int ends[2], status;
	ssize_t received;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
		return -1;
	reader = ends[0];
	writer = ends[1];
	status = seccomp_export_bpf(context, writer);
	if (status < 0)
		return fail_with(-status);
	received = recv(reader, buf_room(program, PROGRAM_MAX), PROGRAM_MAX, MSG_TRUNC);
	if (received < 0)
		return -1;
	if ((size_t)received > PROGRAM_MAX)
		return fail_with(E2BIG);
	buf_resize(program, (size_t)received);
	return 0;
}

static void release_context(scmp_filter_ctx *context)
{
	seccomp_release(*context);
}

static int run_libseccomp(const struct filter *filter, struct buf *program)
{
	scoped(release_context) scmp_filter_ctx context = seccomp_init(filter->default_action);
	int status;

	if (!context)
		return fail_with(ENOMEM);
	status = set_attributes(context, filter);
	if (status < 0)
		return fail_with(-status);
	status = add_rules(context, &filter->rules);
	if (status < 0)
		return fail_with(-status);
	return export_program(context, program);
}

static void find_entry(const struct filter *filter, int state, struct cache_entry *out)
{
	const uint32_t inputs[] = {
		FORMAT,
		seccomp_arch_native(),
		filter->default_action,
		filter->is_binary_tree,
	};

	buf_add(&out->key, STOCKADE_VERSION, sizeof STOCKADE_VERSION);
	buf_add(&out->key, seccomp_version(), sizeof(struct scmp_version));
	buf_add(&out->key, inputs, sizeof inputs);
	/* With the length, no key is the start of another. */
	buf_add(&out->key, &filter->rules.length, sizeof filter->rules.length);
	buf_add(&out->key, buf_text(&filter->rules), filter->rules.length);
	cache_entry_locate(out, state, FILTER_CACHE_DIR);
}

static int obtain_program(const struct filter *filter, int state, struct buf *program)
{
	scoped(cache_entry_free) struct cache_entry entry = { 0 };

	if (state == NO_FILTER_CACHE)
		return run_libseccomp(filter, program);
	find_entry(filter, state, &entry);
	if (cache_entry_load(&entry, program))
		return 0;
	if (run_libseccomp(filter, program) < 0)
		return -1;
	cache_entry_save(&entry, program);
	return 0;
}

int filter_compile(const struct filter *filter, int state, struct buf *stack)
{
	scoped(buf_free) struct buf program = { 0 };
	size_t size;

	if (obtain_program(filter, state, &program) < 0)
		return -1;
	size = filter->prologue.length + program.length;
	buf_add(stack, &size, sizeof size);
	buf_add(stack, buf_text(&filter->prologue), filter->prologue.length);
	buf_add(stack, program.data, program.length);
	return 0;
}

void filter_free(struct filter *filter)
{
	buf_free(&filter->rules);
	buf_free(&filter->prologue);
}
