#include "jail/seccomp/compile.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "fsview/broker/syscall_table.h"
#include "jail/seccomp/filter.h"
#include "jail/seccomp/foreign_ids.h"
#include "jail/seccomp/syscall_lists.h"

#define SOCKET_TYPE_MASK 0xf
#define INIT_PID 1

/* Compares an argument that the kernel takes as an int. The kernel ignores the upper half of the
 * register, so a plain SCMP_CMP_EQ could be dodged by setting a bit there. */
#define INT_ARG_IS(index, value) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, UINT32_MAX, (unsigned)(value))
#define ARG_HAS_BIT(index, bit) SCMP_CMP(index, SCMP_CMP_MASKED_EQ, bit, bit)

static void add_rule_when(struct filter *filter, uint32_t action, int number,
			  struct scmp_arg_cmp condition)
{
	filter_add_rule(filter, action, number, 1, &condition);
}

static void add_rule(struct filter *filter, uint32_t action, int number)
{
	filter_add_rule(filter, action, number, 0, NULL);
}

static bool contains(const syscall_numbers *numbers, int wanted)
{
	vec_each(number, numbers)
		if (*number == wanted)
			return true;
	return false;
}

/* Adds a rule for each name in a list of syscall_lists.h, but for those in `except`, if given. */
static void add_rules_by_name(struct filter *filter, uint32_t action, const char *names,
			      const syscall_numbers *except)
{
	autofree char *copy = xstrdup(names);

	for (char *rest = copy; rest;) {
		int number = seccomp_syscall_resolve_name(strsep(&rest, " "));

		if (!except || !contains(except, number))
			add_rule(filter, action, number);
	}
}

/* These requests inject input into a terminal, or change its line discipline. */
static void guard_terminals(struct filter *filter)
{
	static const unsigned requests[] = { TIOCSTI, TIOCLINUX, TIOCSETD };

	array_each(request, requests)
		add_rule_when(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl),
			      INT_ARG_IS(1, *request));
}

/* prlimit64 lets a process set the rlimits of any other with its uid. An init that could open no
 * more files would not find the processes that a timeout has to kill. */
static void guard_init_rlimits(struct filter *filter)
{
	const struct scmp_arg_cmp sets_limit_of_init[] = {
		INT_ARG_IS(0, INIT_PID),
		SCMP_A2(SCMP_CMP_NE, 0),
	};

	filter_add_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64),
			ARRAY_LEN(sets_limit_of_init), sets_limit_of_init);
}

/* For clone and unshare. Without a new user namespace the caller has no capabilities, so the kernel
 * itself refuses every other kind of namespace.
 *
 * --nested allows every kind but one. The owner of a cgroup namespace can mount its cgroup, whose
 * files belong to the user. It could lift its own limits, or in a jail without a cgroup kill the
 * host's processes that share one with it. */
static void guard_namespaces(struct filter *filter, int number, bool nested)
{
	unsigned refused = nested ? CLONE_NEWCGROUP : CLONE_NEWUSER;

	add_rule_when(filter, SCMP_ACT_ERRNO(EPERM), number, ARG_HAS_BIT(0, refused));
}

/* A child of init enters user namespaces and a cgroup namespace (jail/setup/root_namespace.h,
 * cgroups/cgroup_namespace.h), so this filter has to let those two kinds of setns through. The
 * filter of each command refuses them too. */
static void guard_setns(struct filter *filter)
{
	static const unsigned others[] = { CLONE_NEWNS,	 CLONE_NEWUTS, CLONE_NEWIPC,
					   CLONE_NEWPID, CLONE_NEWNET, CLONE_NEWTIME };

	/* 0 stands for any kind. */
	add_rule_when(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(setns), INT_ARG_IS(1, 0));
	array_each(kind, others)
		add_rule_when(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(setns),
			      ARG_HAS_BIT(1, *kind));
}

static void guard_socketpair(struct filter *filter)
{
	add_rule_when(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), SCMP_SYS(socketpair),
		      SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

/* Leaves AF_UNIX, AF_INET, AF_INET6 and AF_NETLINK. Some other families, such as vsock, ignore
 * network namespaces. The rest make the kernel load modules that no build needs. */
static void guard_socket_families(struct filter *filter)
{
	uint32_t refusal = SCMP_ACT_ERRNO(EAFNOSUPPORT);

	add_rule_when(filter, refusal, SCMP_SYS(socket), SCMP_A0(SCMP_CMP_GT, AF_NETLINK));
	for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++)
		if (family != AF_INET6)
			add_rule_when(filter, refusal, SCMP_SYS(socket),
				      SCMP_A0(SCMP_CMP_EQ, family));
}

/* The rarer IP protocols load modules too, and IPPROTO_SMC is AF_SMC by another name. DCCP's number
 * lies among the common ones, and it can also be asked for by its socket type alone. */
static void guard_socket_protocols(struct filter *filter)
{
	const struct scmp_arg_cmp rare[] = {
		SCMP_A2(SCMP_CMP_GT, IPPROTO_ICMPV6),
		SCMP_A2(SCMP_CMP_EQ, IPPROTO_DCCP),
		SCMP_A1(SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, SOCK_DCCP),
	};

	array_each(condition, rare)
		add_rule_when(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket),
			      *condition);
}

/* The guards need a filter of their own: libseccomp silently drops a rule with conditions if the
 * same filter has one without for that syscall, as the allow-list does. */
static int compile_guards(const struct spec *spec, const struct owner *only_ids, int state,
			  struct buf *stack)
{
	scoped(filter_free) struct filter filter = { .default_action = SCMP_ACT_ALLOW };
	const syscall_numbers *extra = &spec->allowed_syscalls;
	bool nested = spec->nested;

	if (only_ids)
		foreign_ids_refuse(*only_ids, &filter.prologue);

	/* No configuration lifts these two. */
	guard_terminals(&filter);
	guard_init_rlimits(&filter);

	if (!contains(extra, SCMP_SYS(clone)))
		guard_namespaces(&filter, SCMP_SYS(clone), nested);
	if (!contains(extra, SCMP_SYS(unshare)))
		guard_namespaces(&filter, SCMP_SYS(unshare), nested);
	if (!nested && !contains(extra, SCMP_SYS(setns)))
		guard_setns(&filter);
	if (!contains(extra, SCMP_SYS(socketpair)))
		guard_socketpair(&filter);
	if (!contains(extra, SCMP_SYS(socket))) {
		guard_socket_families(&filter);
		guard_socket_protocols(&filter);
	}
	return filter_compile(&filter, state, stack);
}

/* With an audit log the broker refuses these syscalls. SECCOMP_RET_ERRNO would outrank the trap
 * filter's verdict, so this filter traps them too. Having no listener, alone it gives ENOSYS. */
static uint32_t refusal_for(const struct spec *spec)
{
	return log_is_on(&spec->log) ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPERM);
}

static int compile_allow_list(const syscall_numbers *extra, uint32_t refusal, int state,
			      struct buf *stack)
{
	scoped(filter_free) struct filter filter = { .default_action = SCMP_ACT_ERRNO(ENOSYS) };

	filter.is_binary_tree = true;
	add_rules_by_name(&filter, SCMP_ACT_ALLOW, allowed_syscalls, NULL);
	add_rules_by_name(&filter, refusal, refused_syscalls, extra);
	vec_each(number, extra)
		add_rule(&filter, SCMP_ACT_ALLOW, *number);
	return filter_compile(&filter, state, stack);
}

static void add_numbers_by_name(syscall_numbers *numbers, const char *names)
{
	autofree char *copy = xstrdup(names);

	for (char *rest = copy; rest;)
		vec_push(numbers, seccomp_syscall_resolve_name(strsep(&rest, " ")));
}

static syscall_numbers extra_syscalls(const struct spec *spec)
{
	syscall_numbers extra = { 0 };

	vec_each(number, &spec->allowed_syscalls)
		vec_push(&extra, *number);
	if (spec->nested)
		add_numbers_by_name(&extra, namespace_syscalls);
	return extra;
}

int policy_compile(const struct spec *spec, const struct owner *only_ids, int state,
		   struct buf *stack)
{
	syscall_numbers extra;
	int result;

	if (compile_guards(spec, only_ids, state, stack) < 0)
		return -1;
	extra = extra_syscalls(spec);
	result = compile_allow_list(&extra, refusal_for(spec), state, stack);
	vec_free(&extra);
	return result;
}

/* Adds a rule for each syscall that the allow-list refuses with EPERM, but not for `except`. */
static void add_refused(struct filter *filter, uint32_t action, const struct spec *spec,
			const syscall_numbers *except)
{
	syscall_numbers skipped = extra_syscalls(spec);

	if (except)
		vec_each(number, except)
			vec_push(&skipped, *number);
	add_rules_by_name(filter, action, refused_syscalls, &skipped);
	vec_free(&skipped);
}

static int syscall_number(const struct syscall_entry *entry)
{
	return seccomp_syscall_resolve_name(entry->name);
}

/* `position` counts the arguments from 1, as the broker's table does. */
static void add_rule_on_any_bit(struct filter *filter, uint32_t action, int number,
				unsigned position, unsigned bits)
{
	for (unsigned bit = 1; bit && bit <= bits; bit <<= 1)
		if (bits & bit)
			add_rule_when(filter, action, number, ARG_HAS_BIT(position - 1, bit));
}

static void trap_on_any_bit(struct filter *filter, int number, unsigned position, unsigned bits)
{
	add_rule_on_any_bit(filter, SCMP_ACT_NOTIFY, number, position, bits);
}

/* A syscall of the utime family that has a path and no times, as when git freshens a pack. */
static void trap_freshening(struct filter *filter, int number, const struct syscall_entry *entry)
{
	const struct scmp_arg_cmp has_only_path[] = {
		SCMP_CMP(entry->operands[0].path - 1u, SCMP_CMP_NE, 0),
		SCMP_CMP(entry->value - 1u, SCMP_CMP_EQ, 0),
	};

	filter_add_rule(filter, SCMP_ACT_NOTIFY, number, ARRAY_LEN(has_only_path), has_only_path);
}

static void trap_minimally(struct filter *filter, const struct syscall_entry *entry,
			   bool traps_setuid)
{
	int number = syscall_number(entry);

	if (entry->operation == OP_RENAME)
		add_rule(filter, SCMP_ACT_NOTIFY, number);
	else if (sets_times(entry))
		trap_freshening(filter, number, entry);
	else if (entry->operation == OP_MKNOD)
		trap_on_any_bit(filter, number, entry->value, S_IFCHR & S_IFBLK);
	else if (entry->operation == OP_CHMOD && traps_setuid)
		trap_on_any_bit(filter, number, entry->value, SETID_BITS);
}

static void trap_changes(struct filter *filter, const struct syscall_entry *entry)
{
	int number = syscall_number(entry);

	if (entry->operation == OP_OPEN && entry->flags)
		trap_on_any_bit(filter, number, entry->flags, OPEN_CHANGES);
	else if (entry->operation == OP_ACCESS)
		trap_on_any_bit(filter, number, entry->value, W_OK);
	else
		add_rule(filter, SCMP_ACT_NOTIFY, number);
}

/* Of the filters that trap a syscall the newest gets it, so a command with a listener of its own
 * could continue what the broker refuses. The kernel allows no second listener, but only while the
 * first is open, and a killed keeper's is closed before the jail's processes die. A null program is
 * how libseccomp asks whether the flag exists. */
static void guard_listener(struct filter *filter)
{
	const struct scmp_arg_cmp makes_listener[] = {
		ARG_HAS_BIT(1, SECCOMP_FILTER_FLAG_NEW_LISTENER),
		SCMP_A2(SCMP_CMP_NE, 0),
	};

	filter_add_rule(filter, SCMP_ACT_ERRNO(EBUSY), SCMP_SYS(seccomp), ARRAY_LEN(makes_listener),
			makes_listener);
}

int policy_compile_traps(struct trap_policy policy, int state, struct buf *stack)
{
	scoped(filter_free) struct filter filter = { .default_action = SCMP_ACT_ALLOW };

	filter.is_binary_tree = true;
	for (const struct syscall_entry *entry = syscall_table; entry->name; entry++) {
		if (policy.is_minimal)
			trap_minimally(&filter, entry, policy.traps_setuid);
		else
			trap_changes(&filter, entry);
	}
	if (policy.audited)
		add_refused(&filter, SCMP_ACT_NOTIFY, policy.audited, NULL);
	guard_listener(&filter);
	return filter_compile(&filter, state, stack);
}

static void guard_rlimit(struct filter *filter, int resource)
{
	const struct scmp_arg_cmp sets_that_limit[] = {
		INT_ARG_IS(1, resource),
		SCMP_A2(SCMP_CMP_NE, 0),
	};

	add_rule_when(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(setrlimit), INT_ARG_IS(0, resource));
	filter_add_rule(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(prlimit64),
			ARRAY_LEN(sets_that_limit), sets_that_limit);
}

/* The mode of an open() counts only with O_CREAT or O_TMPFILE, and can be anything otherwise. */
static void refuse_setuid_open(struct filter *filter, const struct syscall_entry *entry)
{
	static const unsigned creations[] = { O_CREAT, O_TMPFILE & ~O_DIRECTORY };
	static const unsigned bits[] = { S_ISUID, S_ISGID };

	array_each(creation, creations) {
		array_each(bit, bits) {
			const struct scmp_arg_cmp conditions[] = {
				ARG_HAS_BIT(entry->flags - 1u, *creation),
				ARG_HAS_BIT(entry->value - 1u, *bit),
			};

			filter_add_rule(filter, SCMP_ACT_ERRNO(EPERM), syscall_number(entry),
					ARRAY_LEN(conditions), conditions);
		}
	}
}

static void guard_setuid(struct filter *filter, const struct command_policy *policy)
{
	for (const struct syscall_entry *entry = syscall_table; entry->name; entry++) {
		enum operation operation = entry->operation;
		bool is_refused_chmod = operation == OP_CHMOD && policy->setuid == SETUID_REFUSED;
		int number = syscall_number(entry);

		if (contains(policy->denied, number))
			continue;
		/* A filter cannot read the mode that openat2() is given. Programs fall back. */
		if (operation == OP_OPEN_HOW && !policy->is_file_op)
			add_rule(filter, SCMP_ACT_ERRNO(ENOSYS), number);
		else if (operation == OP_OPEN && entry->flags)
			refuse_setuid_open(filter, entry);
		else if (operation == OP_OPEN || operation == OP_MKNOD || is_refused_chmod)
			add_rule_on_any_bit(filter, SCMP_ACT_ERRNO(EPERM), number, entry->value,
					    SETID_BITS);
	}
}

static bool is_allowed(const struct command_policy *policy, int number)
{
	return policy->allowed && contains(policy->allowed, number);
}

int policy_compile_for_command(const struct command_policy *policy, int state, struct buf *stack)
{
	scoped(filter_free) struct filter filter = { .default_action = SCMP_ACT_ALLOW };

	vec_each(number, policy->denied)
		add_rule(&filter, SCMP_ACT_ERRNO(EPERM), *number);
	if (policy->audited_without_broker)
		add_refused(&filter, SCMP_ACT_ERRNO(EPERM), policy->audited_without_broker,
			    policy->denied);
	if (!policy->is_nested && !is_allowed(policy, SCMP_SYS(setns)))
		add_rule(&filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(setns));
	/* A filter cannot read its flags, so it is for init alone. libc falls back to clone. */
	if (!is_allowed(policy, SCMP_SYS(clone3)) && !contains(policy->denied, SCMP_SYS(clone3)))
		add_rule(&filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3));
	/* An errno of 0 skips the syscall, and makes it return 0. Of two errnos the later filter's
	 * wins, so this overrides the EPERM that the jail's gives for a foreign id. */
	if (policy->fakes_ids)
		add_rules_by_name(&filter, SCMP_ACT_ERRNO(0), faked_syscalls, policy->denied);
	if (policy->setuid != SETUID_ALLOWED)
		guard_setuid(&filter, policy);
	if (policy->pin_cpus)
		add_rule(&filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(sched_setaffinity));
	if (policy->tag_rlimit >= 0)
		guard_rlimit(&filter, policy->tag_rlimit);
	return filter_compile(&filter, state, stack);
}

int policy_compile_for_broker(struct buf *stack)
{
	scoped(filter_free) struct filter filter = { .default_action = SCMP_ACT_ERRNO(ENOSYS) };
	const struct scmp_arg_cmp is_seccomp_request = SCMP_A1(
		SCMP_CMP_MASKED_EQ, _IOC(0, UINT8_MAX, 0, 0), _IOC(0, SECCOMP_IOC_MAGIC, 0, 0));

	filter.is_binary_tree = true;
	add_rules_by_name(&filter, SCMP_ACT_ALLOW, broker_syscalls, NULL);
	add_rule_when(&filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), ARG_HAS_BIT(0, CLONE_THREAD));
	add_rule_when(&filter, SCMP_ACT_ALLOW, SCMP_SYS(ioctl), is_seccomp_request);
	return filter_compile(&filter, NO_FILTER_CACHE, stack);
}
