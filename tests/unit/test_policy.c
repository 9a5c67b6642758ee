/* Interprets the compiled seccomp filters as the kernel would, for every syscall number. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fsview/broker/syscall_table.h"
#include "jail/seccomp/compile.h"
#include "jail/seccomp/filter.h"
#include "jail/seccomp/load.h"
#include "jail/seccomp/syscall_lists.h"
#include "tests/unit/support.h"

#define NUMBERS 600
#define ALLOW SECCOMP_RET_ALLOW
#define FAILS_WITH(errnum) (SECCOMP_RET_ERRNO | (errnum))
#define HIGH_BIT (1ull << 32)

/* The verdict on a native syscall with these arguments. */
#define VERDICT(stack, number, ...)                                                                \
	run_stack(stack, (struct seccomp_data){ .nr = (number),                                    \
						.arch = seccomp_arch_native(),                     \
						.args = { __VA_ARGS__ } })

SUITE(policy);

static bool condition_holds(const struct sock_filter *jump, uint32_t value)
{
	switch (BPF_OP(jump->code)) {
	case BPF_JEQ:
		return value == jump->k;
	case BPF_JGE:
		return value >= jump->k;
	case BPF_JGT:
		return value > jump->k;
	default:
		return value & jump->k;
	}
}

static uint32_t run_program(const char *program, size_t size, const struct seccomp_data *data)
{
	uint32_t value = 0;

	for (const struct sock_filter *at = (const void *)program;
	     (const char *)at < program + size; at++) {
		if (at->code == (BPF_RET | BPF_K))
			return at->k;
		if (at->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&value, (const char *)data + at->k, sizeof value);
		else if (at->code == (BPF_ALU | BPF_AND | BPF_K))
			value &= at->k;
		else if (at->code == (BPF_JMP | BPF_JA))
			at += at->k;
		else
			at += condition_holds(at, value) ? at->jt : at->jf;
	}
	return SECCOMP_RET_KILL_THREAD;
}

/* The lowest action, taken as a signed number, wins. In a tie, that of the later filter does. */
static uint32_t run_stack(const struct buf *stack, struct seccomp_data data)
{
	uint32_t verdict = ALLOW;
	size_t size;

	for (size_t offset = 0; offset < stack->length; offset += sizeof size + size) {
		memcpy(&size, stack->data + offset, sizeof size);

		uint32_t next = run_program(stack->data + offset + sizeof size, size, &data);

		if ((int32_t)(next & SECCOMP_RET_ACTION_FULL) <=
		    (int32_t)(verdict & SECCOMP_RET_ACTION_FULL))
			verdict = next;
	}
	return verdict;
}

static bool is_listed(const char *list, const char *name)
{
	autofree char *words = xformat(" %s ", list);
	autofree char *word = xformat(" %s ", name);

	return strstr(words, word);
}

static uint32_t listed_verdict(int number)
{
	autofree char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

	if (name && is_listed(allowed_syscalls, name))
		return ALLOW;
	if (name && is_listed(refused_syscalls, name))
		return FAILS_WITH(EPERM);
	return FAILS_WITH(ENOSYS);
}

Test(policy, answers_every_number_as_the_lists_say_whatever_is_added)
{
	uint32_t listed[NUMBERS];

	for (int number = 0; number < NUMBERS; number++)
		listed[number] = listed_verdict(number);
	for (size_t count = 0; count < 60; count++) {
		scoped(buf_free) struct buf stack = { 0 };
		uint32_t expected[NUMBERS];
		int extra[60];

		memcpy(expected, listed, sizeof listed);
		for (size_t i = 0; i < count; i++) {
			extra[i] = (int)random_below(NUMBERS);
			expected[extra[i]] = ALLOW;
		}
		cr_assert_eq(
			policy_compile(&(struct spec){ .allowed_syscalls = { .at = extra,
									     .count = count } },
				       NULL, NO_FILTER_CACHE, &stack),
			0);
		for (int number = 0; number < NUMBERS; number++) {
			/* No guard objects to these arguments. */
			uint64_t second = number == SCMP_SYS(setns) ? CLONE_NEWUSER : 0;

			if (VERDICT(&stack, number, AF_UNIX, second) != expected[number])
				cr_assert_fail("syscall %d, with %zu added", number, count);
		}
		cr_expect_eq(VERDICT(&stack, -1, 0), FAILS_WITH(ENOSYS));
		cr_expect_eq(
			run_stack(&stack, (struct seccomp_data){ .arch = ~seccomp_arch_native() }),
			SECCOMP_RET_KILL_PROCESS);
	}
}

Test(policy, allowing_every_syscall_leaves_the_guards_on_terminals_and_init)
{
	scoped(buf_free) struct buf stack = { 0 };
	int all[1024];

	for (size_t i = 0; i < ARRAY_LEN(all); i++)
		all[i] = (int)i;
	cr_assert_eq(
		policy_compile(&(struct spec){ .allowed_syscalls = { .at = all,
								     .count = ARRAY_LEN(all) } },
			       NULL, NO_FILTER_CACHE, &stack),
		0);
	array_each(number, all)
		cr_expect_eq(VERDICT(&stack, *number, 0), ALLOW, "syscall %d", *number);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(unshare), CLONE_NEWUSER), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(socket), AF_VSOCK), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(ioctl), 0, HIGH_BIT | TIOCSTI), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(prlimit64), 1, RLIMIT_NOFILE, 8), FAILS_WITH(EPERM));
}

Test(policy, traps_only_what_changes_a_file)
{
	scoped(buf_free) struct buf changes = { 0 };
	scoped(buf_free) struct buf renames = { 0 };

	cr_assert_eq(policy_compile_traps((struct trap_policy){ 0 }, NO_FILTER_CACHE, &changes), 0);
	cr_assert_eq(policy_compile_traps((struct trap_policy){ .is_minimal = true },
					  NO_FILTER_CACHE, &renames),
		     0);
	cr_expect_eq(VERDICT(&changes, SCMP_SYS(openat), 0, 0, O_RDONLY | O_CLOEXEC), ALLOW);
	cr_expect_eq(VERDICT(&changes, SCMP_SYS(openat), 0, 0, O_TRUNC), SECCOMP_RET_USER_NOTIF);
	cr_expect_eq(VERDICT(&renames, SCMP_SYS(openat), 0, 0, O_TRUNC), ALLOW);
	cr_expect_eq(VERDICT(&renames, SCMP_SYS(renameat2), 0), SECCOMP_RET_USER_NOTIF);
	cr_expect_eq(VERDICT(&renames, SCMP_SYS(utimensat), 0, 8, 0), SECCOMP_RET_USER_NOTIF);
	cr_expect_eq(VERDICT(&renames, SCMP_SYS(utimensat), 0, 8, 8), ALLOW);
	cr_expect_eq(VERDICT(&renames, SCMP_SYS(utimensat), 0, 0, 0), ALLOW);
}

Test(policy, a_denied_syscall_is_refused_whatever_the_guard_on_the_tag_allows)
{
	scoped(buf_free) struct buf stack = { 0 };
	int denied[] = { SCMP_SYS(setrlimit), SCMP_SYS(sched_setaffinity) };
	struct command_policy policy = {
		.denied = &(syscall_numbers){ .at = denied, .count = ARRAY_LEN(denied) },
		.pin_cpus = true,
		.tag_rlimit = RLIMIT_LOCKS,
	};

	cr_assert_eq(policy_compile_for_command(&policy, NO_FILTER_CACHE, &stack), 0);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(setrlimit), RLIMIT_CORE), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(sched_setaffinity), 0), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(prlimit64), 0, RLIMIT_LOCKS, 8), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(prlimit64), 0, RLIMIT_LOCKS, 0), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(prlimit64), 0, RLIMIT_CORE, 8), ALLOW);
}

static struct buf command_filter(struct command_policy policy)
{
	struct buf stack = { 0 };

	policy.denied = policy.denied ?: &(syscall_numbers){ 0 };
	policy.tag_rlimit = -1;
	cr_assert_eq(policy_compile_for_command(&policy, NO_FILTER_CACHE, &stack), 0);
	return stack;
}

Test(policy, init_may_enter_only_a_user_namespace_and_a_command_none)
{
	scoped(buf_free) struct buf jail = { 0 };
	scoped(buf_free) struct buf command = command_filter((struct command_policy){ 0 });

	cr_assert_eq(policy_compile(&(struct spec){ 0 }, NULL, NO_FILTER_CACHE, &jail), 0);
	cr_expect_eq(VERDICT(&jail, SCMP_SYS(setns), 3, CLONE_NEWUSER), ALLOW);
	cr_expect_eq(VERDICT(&jail, SCMP_SYS(setns), 3, 0), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&jail, SCMP_SYS(setns), 3, CLONE_NEWUSER | CLONE_NEWNS),
		     FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&command, SCMP_SYS(setns), 3, CLONE_NEWUSER), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&jail, SCMP_SYS(setns), 3, CLONE_NEWCGROUP), ALLOW);
	cr_expect_eq(VERDICT(&command, SCMP_SYS(setns), 3, CLONE_NEWCGROUP), FAILS_WITH(EPERM));
}

Test(policy, clone3_is_for_init_alone)
{
	scoped(buf_free) struct buf jail = { 0 };
	scoped(buf_free) struct buf command =
		command_filter((struct command_policy){ .is_nested = true });

	cr_assert_eq(policy_compile(&(struct spec){ .nested = true }, NULL, NO_FILTER_CACHE, &jail),
		     0);
	cr_expect_eq(VERDICT(&jail, SCMP_SYS(clone3), 0), ALLOW);
	cr_expect_eq(VERDICT(&command, SCMP_SYS(clone3), 0), FAILS_WITH(ENOSYS));
}

Test(policy, only_a_change_to_a_foreign_id_is_refused)
{
	const struct owner own = { .uid = 1000, .gid = 100 };
	scoped(buf_free) struct buf stack = { 0 };
	scoped(buf_free) struct buf of_root =
		command_filter((struct command_policy){ .fakes_ids = true });

	cr_assert_eq(policy_compile(&(struct spec){ 0 }, &own, NO_FILTER_CACHE, &stack), 0);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0, 0, 1000, 100), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0, 0, UINT64_MAX, UINT32_MAX), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0, 0, 0, 100), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0, 0, 1000, 1000), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(setns), 0), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(getpid), 0), ALLOW);
	buf_add(&stack, of_root.data, of_root.length);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0, 0, 0, 0), FAILS_WITH(0));
}

Test(policy, a_denied_syscall_is_not_faked)
{
	int denied[] = { SCMP_SYS(fchownat) };
	scoped(buf_free) struct buf stack = command_filter((struct command_policy){
		.denied = &(syscall_numbers){ .at = denied, .count = ARRAY_LEN(denied) },
		.fakes_ids = true,
	});

	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchownat), 0), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(setuid), 7), FAILS_WITH(0));
}

Test(policy, without_a_broker_root_cannot_chmod_to_setuid)
{
	scoped(buf_free) struct buf stack =
		command_filter((struct command_policy){ .setuid = SETUID_REFUSED });

	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchmodat), 0, 0, 04755), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchmod), 0, 02755), FAILS_WITH(EPERM));
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(fchmod), 0, 01777), ALLOW);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(openat), 0, 0, O_RDWR, 04755), ALLOW);
}

Test(policy, an_empty_or_cut_stack_does_not_load)
{
	scoped(buf_free) struct buf stack = { 0 };

	cr_expect(filter_load(&stack, 0) < 0 && errno == EINVAL);
	cr_assert_eq(policy_compile_traps((struct trap_policy){ .is_minimal = true },
					  NO_FILTER_CACHE, &stack),
		     0);
	buf_resize(&stack, stack.length - 1);
	cr_expect(filter_load(&stack, 0) < 0 && errno == EINVAL);
}

/* As when the keeper has been killed, and the jail's processes are not dead yet. */
Test(policy, no_listener_can_follow_a_closed_one)
{
	const unsigned flag = SECCOMP_FILTER_FLAG_NEW_LISTENER;
	scoped(buf_free) struct buf stack = { 0 };
	int listener;

	cr_assert_eq(policy_compile_traps((struct trap_policy){ .is_minimal = true },
					  NO_FILTER_CACHE, &stack),
		     0);
	cr_assert_eq(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	listener = filter_load(&stack, flag);
	if (listener < 0 && errno == EBUSY)
		cr_skip_test("an outer sandbox has the one seccomp listener");
	cr_assert_eq(close(listener), 0);
	cr_expect(filter_load(&stack, flag) < 0 && errno == EBUSY);
	cr_expect_eq(filter_load(&stack, 0), 0);
}

/* The broker, and the keeper in its place, may continue any syscall of the table. */
Test(policy, no_refused_syscall_is_in_the_brokers_table)
{
	for (const struct syscall_entry *entry = syscall_table; entry->name; entry++)
		cr_expect(!is_listed(refused_syscalls, entry->name), "%s", entry->name);
}

Test(policy, without_a_broker_an_audited_jail_traps_nothing)
{
	const struct spec spec = { .log.syslog = true };
	scoped(buf_free) struct buf stack = { 0 };
	scoped(buf_free) struct buf command =
		command_filter((struct command_policy){ .audited_without_broker = &spec });

	cr_assert_eq(policy_compile(&spec, NULL, NO_FILTER_CACHE, &stack), 0);
	cr_expect_eq(VERDICT(&stack, SCMP_SYS(bpf), 0), SECCOMP_RET_USER_NOTIF);
	buf_add(&stack, command.data, command.length);
	for (int number = 0; number < NUMBERS; number++)
		if (listed_verdict(number) == FAILS_WITH(EPERM))
			cr_expect_eq(VERDICT(&stack, number, 0), FAILS_WITH(EPERM), "%d", number);
}
