/* What the broker does differently for a command that is uid 0 (jail/setup/root_namespace.h): it
 * gets past modes as the caller does, stands empty files in for devices, and keeps setuid bits out
 * of the host's directories. */
#include <stdio.h>

#include "base/caps.h"
#include "fsview/broker/trapped_syscall.h"

/* In doubt a caller counts as root, whose chmod is the more restricted. */
static bool caller_is_root(const struct trapped_syscall *trap)
{
	struct stat callers;
	char path[32];

	if (trap->setup->rules->spec->nested)
		return false;
	snprintf(path, sizeof path, "%u/ns/user", trap->request->pid);
	if (fstatat(trap->setup->proc, path, &callers, 0) < 0)
		return true;
	return callers.st_ino != trap->setup->command_namespace;
}

static void set_effective_caps(const struct broker_setup *setup, unsigned effective)
{
	unsigned permitted = BROKER_CAPS | (setup->has_root_caps ? BROKER_ROOT_CAPS : 0);

	if (caps_set(effective, permitted) < 0)
		_exit(EXIT_FAILURE);
}

void set_mode_override(const struct broker_setup *setup, enum mode_override override)
{
	unsigned added = override == OVERRIDE_ON ? BROKER_ROOT_CAPS : 0;

	if (setup->has_root_caps)
		set_effective_caps(setup, BROKER_CAPS | added);
}

bool caller_overrides_modes(const struct trapped_syscall *trap)
{
	return caps_thread_has((pid_t)trap->request->pid, CAP_DAC_OVERRIDE);
}

/* The device 0:0 is a whiteout, which anyone may make. */
bool fakes_device(const struct trapped_syscall *trap)
{
	mode_t mode = (mode_t)trap_value(trap, 0);
	bool is_whiteout = S_ISCHR(mode) && !(unsigned)trap_value(trap, 1);

	return (S_ISCHR(mode) || S_ISBLK(mode)) && !is_whiteout && caller_is_root(trap);
}

long make_fake_device(const struct trapped_syscall *trap, int dir, const char *name)
{
	mode_t mode = (mode_t)trap_value(trap, 0) & ACCESSPERMS;

	if (caller_adopt_umask(trap) < 0)
		return -errno;
	return reply_from(mknodat(dir, name, S_IFREG | mode, 0));
}

/* This runs on the jail's own mounts, so it can do nothing that the caller could not. */
static long mknod_on_jail_mount(const struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;

	if (!resolve_operand(trap, 0, FOLLOW_NEVER, &resolved))
		return REPLY_CONTINUE;
	if (!resolved_path_is_name(&resolved) || resolved.has_slash)
		return REPLY_CONTINUE;
	return make_fake_device(trap, resolved.dir, resolved.name);
}

/* Whether the file is on one of two file systems that the jail has made for itself. */
static bool is_in_root_or_workspace(const struct trapped_syscall *trap, const struct stat *st)
{
	struct stat root;

	if (st->st_dev == trap->setup->workspace_device)
		return true;
	return fstat(trap->setup->jail_root, &root) == 0 && st->st_dev == root.st_dev;
}

/* The kernel is never left to do this one, as the caller could swap the file after any check. On a
 * directory the bits give no privilege. */
static long chmod_on_jail_mount(const struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	mode_t mode = (mode_t)trap_value(trap, 0);
	autoclose int object = -1;
	struct stat st;

	if (trap->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;
	if (!resolve_operand(trap, 0, follow_mode_of_at_flags(trap->flags), &resolved))
		return -ENOENT;
	object = resolved_path_open(&resolved);
	if (object < 0)
		return -(resolved.lookup_errno ?: ENOTDIR);
	if (fstat(object, &st) < 0)
		return -errno;
	if (S_ISLNK(st.st_mode))
		return -EOPNOTSUPP;
	if (!S_ISDIR(st.st_mode) && !is_in_root_or_workspace(trap, &st))
		mode &= ~(mode_t)SETID_BITS;
	return reply_from(fchmodat(trap->setup->proc, SELF_FD(object), mode, 0));
}

/* With CAP_SYS_PTRACE the broker could follow the links in init's /proc/1/fd, which lead to files
 * of the host's. It can read a root command without that capability, as it owns root's namespace.
 */
static long chmod_with_callers_caps(const struct trapped_syscall *trap)
{
	bool overrides_modes = trap->setup->has_root_caps && caller_overrides_modes(trap);
	unsigned callers = overrides_modes ? BROKER_ROOT_CAPS : 0;
	long reply;

	set_effective_caps(trap->setup, callers);
	reply = chmod_on_jail_mount(trap);
	set_effective_caps(trap->setup, BROKER_CAPS | callers);
	return reply;
}

bool needs_setuid_guard(const struct spec *spec, const struct syscall_entry *entry,
			const struct seccomp_data *data)
{
	return entry->operation == OP_CHMOD && (data->args[entry->value - 1] & SETID_BITS) &&
	       spec_has_writable_mounts(spec);
}

long finish_for_root(const struct trapped_syscall *trap)
{
	const struct spec *spec = trap->setup->rules->spec;

	if (trap->entry->operation == OP_MKNOD && fakes_device(trap))
		return mknod_on_jail_mount(trap);
	if (needs_setuid_guard(spec, trap->entry, &trap->request->data) && caller_is_root(trap))
		return chmod_with_callers_caps(trap);
	return REPLY_CONTINUE;
}
