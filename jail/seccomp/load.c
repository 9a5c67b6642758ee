#include "jail/seccomp/load.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cgroups/fallback/tag.h"
#include "jail/seccomp/compile.h"

bool filter_permits_mounts(const struct spec *spec)
{
	vec_each(number, &spec->allowed_syscalls)
		if (*number == SYS_mount || *number == SYS_move_mount || *number == SYS_umount2 ||
		    *number == SYS_pivot_root)
			return true;
	return spec->nested;
}

/* In a user namespace of its own making, a command can have other ids than the jail's. */
static bool may_make_namespaces(const struct spec *spec)
{
	vec_each(number, &spec->allowed_syscalls)
		if (*number == SYS_unshare || *number == SYS_clone || *number == SYS_clone3)
			return true;
	return spec->nested;
}

int filters_make(const struct mount_plan *plan, int state, struct filters *out, struct error *err)
{
	const struct rules *rules = &plan->rules;
	/* Root maps every id into its jails, so there the kernel gives EPERM by itself. */
	bool has_one_id = geteuid() != 0 && !may_make_namespaces(rules->spec);
	const struct owner *only_ids = has_one_id ? &plan->identity.owner : NULL;
	struct trap_policy traps = {
		.is_minimal = rules->write_mode != WRITE_MIXED,
		.traps_setuid = spec_has_writable_mounts(rules->spec),
		.audited = log_is_on(&rules->spec->log) ? rules->spec : NULL,
	};

	if (tag_check_available(err) < 0)
		return -1;
	out->permit_mounts = filter_permits_mounts(rules->spec);
	if (policy_compile(rules->spec, only_ids, state, &out->jail) < 0)
		return fail_errno(err, "compile the seccomp filter");
	if (policy_compile_traps(traps, state, &out->traps) < 0)
		return fail_errno(err, "compile the seccomp filter that traps syscalls");
	return 0;
}

void filters_free(struct filters *filters)
{
	buf_free(&filters->jail);
	buf_free(&filters->traps);
}

static enum setuid_policy choose_setuid_policy(const struct spec *spec,
					       const struct command_traits *traits)
{
	if (!traits->as_root || !spec_has_writable_mounts(spec))
		return SETUID_ALLOWED;
	return traits->has_broker ? SETUID_BROKERED : SETUID_REFUSED;
}

int filter_make_for_command(const struct mount_plan *plan, const struct command_traits *traits,
			    int state, struct buf *out)
{
	const struct spec *spec = plan->spec;
	struct command_policy policy = {
		.denied = &spec->denied_syscalls,
		.allowed = &spec->allowed_syscalls,
		.pin_cpus = traits->pins_cpus,
		/* Even a jail's only command has its tag pinned: `update` can add a limit later,
		 * and the watchdog ends only what has the tag. */
		.tag_rlimit = tag_resource(),
		.is_nested = spec->nested,
		.fakes_ids = traits->as_root,
		.setuid = choose_setuid_policy(spec, traits),
		.is_file_op = traits->is_file_op,
		.audited_without_broker =
			log_is_on(&spec->log) && !traits->has_broker ? spec : NULL,
	};

	return policy_compile_for_command(&policy, state, out);
}

static int load_program(char *program, size_t size, unsigned flags)
{
	struct sock_fprog header = {
		.len = (unsigned short)(size / sizeof(struct sock_filter)),
		.filter = (struct sock_filter *)program,
	};

	return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &header);
}

int filter_load(const struct buf *stack, unsigned flags)
{
	size_t offset = 0;

	for (;;) {
		size_t size;

		if (stack->length - offset < sizeof size)
			return fail_with(EINVAL);
		memcpy(&size, stack->data + offset, sizeof size);
		offset += sizeof size;
		if (size > stack->length - offset)
			return fail_with(EINVAL);
		if (offset + size == stack->length)
			return load_program(stack->data + offset, size, flags);
		if (load_program(stack->data + offset, size, 0) < 0)
			return -1;
		offset += size;
	}
}

int filter_load_for_broker(void)
{
	scoped(buf_free) struct buf stack = { 0 };

	if (policy_compile_for_broker(&stack) < 0)
		return -1;
	return filter_load(&stack, 0);
}
