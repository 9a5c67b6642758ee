#include "jail/filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "jail/policy.h"
#include "policy.inc"

int filters_make(const struct rules *rules, bool pin_cpus, struct filters *out, struct error *err)
{
	const struct spec *spec = rules->spec;
	call_numbers denied = { 0 };
	int result = 0;

	if (spec->allowed_calls.count)
		result = policy_compile(spec->allowed_calls.at, spec->allowed_calls.count,
					&out->jail);
	else
		buf_add(&out->jail, built_in_policy, sizeof built_in_policy);
	if (rules->write_mode == WRITE_MIXED)
		buf_add(&out->traps, traps_for_changes, sizeof traps_for_changes);
	else
		buf_add(&out->traps, traps_for_renames, sizeof traps_for_renames);
	vec_each(call, &spec->denied_calls)
		vec_push(&denied, *call);
	if (pin_cpus)
		vec_push(&denied, SYS_sched_setaffinity);
	if (denied.count)
		result = result ?: policy_compile_denial(denied.at, denied.count, &out->command);
	vec_free(&denied);
	return result < 0 ? fail_errno(err, "compile the seccomp filter") : 0;
}

void filters_free(struct filters *filters)
{
	buf_free(&filters->jail);
	buf_free(&filters->traps);
	buf_free(&filters->command);
}

int filter_load(const struct buf *program, unsigned flags)
{
	struct sock_fprog header = { (unsigned short)(program->length / sizeof(struct sock_filter)),
				     (void *)program->data };

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header);
}

int filter_load_for_broker(void)
{
	return filter_load(&(struct buf){ (char *)broker_policy, sizeof broker_policy }, 0);
}
