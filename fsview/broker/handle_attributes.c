/* Handles the syscalls that change a file's mode, owner, times or extended attributes. */
#include <fnmatch.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "fsview/broker/trapped_syscall.h"

#define US_PER_SECOND 1000000
#define NS_PER_MICROSECOND 1000

/* The kernel's forms of a time. libc's structs differ from them where a 32-bit machine has a 64-bit
 * time_t. The fraction counts nanoseconds for utimensat(), and otherwise microseconds. */
struct old_time {
	long seconds, fraction;
};

struct wide_time {
	int64_t seconds, fraction;
};

static int read_wide_times(const struct trapped_syscall *trap, uint64_t address,
			   struct timespec times[2])
{
	struct wide_time given[2];

	if (caller_read(trap, address, given, sizeof given) < 0)
		return -1;
	/* Like the kernel, this ignores the fraction's upper half, which is padding to libc. */
	for (int i = 0; i < 2; i++)
		times[i] = (struct timespec){ .tv_sec = (time_t)given[i].seconds,
					      .tv_nsec = (long)given[i].fraction };
	return 0;
}

static int read_old_times(const struct trapped_syscall *trap, uint64_t address,
			  struct old_time times[2])
{
	long seconds[2];

	if (trap->entry->operation != OP_UTIME)
		return caller_read(trap, address, times, 2 * sizeof *times);
	if (caller_read(trap, address, seconds, sizeof seconds) < 0)
		return -1;
	times[0] = (struct old_time){ .seconds = seconds[0] };
	times[1] = (struct old_time){ .seconds = seconds[1] };
	return 0;
}

/* Reads the times that any syscall of the utime family gives, in the form of utimensat(). */
static int read_times(const struct trapped_syscall *trap, struct timespec times[2])
{
	uint64_t address = trap_value(trap, 0);
	struct old_time given[2];

	times[0] = times[1] = (struct timespec){ .tv_nsec = UTIME_NOW };
	if (!address)
		return 0;
	if (trap->entry->is_wide)
		return read_wide_times(trap, address, times);

	if (read_old_times(trap, address, given) < 0)
		return -1;
	for (int i = 0; i < 2; i++) {
		times[i].tv_sec = given[i].seconds;
		times[i].tv_nsec = given[i].fraction;
		if (trap->entry->operation == OP_UTIMENS)
			continue;
		if (given[i].fraction < 0 || given[i].fraction >= US_PER_SECOND)
			return fail_with(EINVAL);
		times[i].tv_nsec *= NS_PER_MICROSECOND;
	}
	return 0;
}

/* An id of -1 leaves the owner or the group as it is. */
static uint32_t read_id(const struct trapped_syscall *trap, unsigned index)
{
	uint32_t id = (uint32_t)trap_value(trap, index);

	if (!trap->entry->has_16_bit_ids)
		return id;
	return (uint16_t)id == UINT16_MAX ? UINT32_MAX : (uint16_t)id;
}

static int change_xattr(const struct trapped_syscall *trap, const char *path)
{
	char name[XATTR_NAME_MAX + 1];
	autofree char *value = NULL;
	size_t size;

	if (caller_read_string(trap, trap_value(trap, 0), name, sizeof name) < 0)
		return fail_with(errno == ENAMETOOLONG ? ERANGE : errno);
	if (trap->entry->operation == OP_REMOVEXATTR)
		return removexattr(path, name);

	size = trap_value(trap, 2);
	if (size > XATTR_SIZE_MAX)
		return fail_with(E2BIG);
	value = xcalloc(size, 1);
	if (caller_read(trap, trap_value(trap, 1), value, size) < 0)
		return -1;
	return setxattr(path, name, value, size, (int)trap_value(trap, 3));
}

/* `object` is an O_PATH fd, which most of these syscalls refuse, so they are given its magic link
 * in /proc. That leads to the object and no further, even if the object is itself a symlink. */
static int change_attribute(const struct trapped_syscall *trap, int object, mode_t type)
{
	int proc = trap->setup->proc;
	struct timespec times[2];

	switch (trap->entry->operation) {
	case OP_CHMOD:
		if (S_ISLNK(type))
			return fail_with(EOPNOTSUPP);
		return fchmodat(proc, SELF_FD(object), (mode_t)trap_value(trap, 0), 0);
	case OP_CHOWN:
		return fchownat(object, "", read_id(trap, 0), read_id(trap, 1), AT_EMPTY_PATH);
	case OP_SETXATTR:
	case OP_REMOVEXATTR:
		return change_xattr(trap, SELF_FD(object));
	default:
		if (read_times(trap, times) < 0)
			return -1;
		return utimensat(proc, SELF_FD(object), times, 0);
	}
}

/* git "freshens" an object that it already has, by utime() on its pack, and overlayfs would copy
 * the whole pack up for that. If the call fails, git writes a loose object instead. A pretended
 * success would be worse: the host's `git gc` could then prune an object that the jail counts on.
 *
 * The broker cannot tell which layer a file is in, so the jail's own packs are refused too, at the
 * cost of a loose duplicate. The trap is cheap: `touch` uses futimens(), and archivers give times,
 * so neither is trapped, and a commit has a broker anyway for its renames. */
static bool freshens_pack(const struct trapped_syscall *trap, const struct resolved_path *resolved)
{
	autofree char *directory = NULL;
	struct statfs fs;

	if (!sets_times(trap->entry) || trap_value(trap, 0))
		return false;
	if (!resolved_path_is_name(resolved) || resolved->lookup_errno)
		return false;
	if (fnmatch("*.pack", resolved->name, 0) != 0)
		return false;
	if (fstatfs(resolved->dir, &fs) < 0 || fs.f_type != OVERLAYFS_SUPER_MAGIC)
		return false;
	directory = guess_path(trap, resolved->dir);
	/* A linked worktree's git directory can have any name, so only the end is matched. */
	return directory && fnmatch("*/objects/pack", directory, 0) == 0;
}

/* Whether the syscall is given an fd that the broker opened. That is on the writable mount, so the
 * kernel needs no help. tar, cp and install make such calls for every file. The caller may swap the
 * fd afterwards, but the kernel then acts on that file's own mount, and finish_for_root() still
 * takes over a chmod to setuid. */
static bool is_on_writable_fd(const struct trapped_syscall *trap)
{
	struct statx st;

	if (trap->setup->writable < 0 || !operand_is_fd(trap, 0))
		return false;
	return caller_statx(trap, operand_fd(trap, 0), "", &st) == 0 &&
	       st.stx_mnt_id == trap->setup->writable_mount_id;
}

long handle_attributes(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	long reply;

	if (trap->flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return REPLY_CONTINUE;
	if (is_on_writable_fd(trap))
		return REPLY_CONTINUE;
	if (!resolve_operand(trap, 0, follow_mode_of_at_flags(trap->flags), &resolved))
		return REPLY_CONTINUE;
	if (freshens_pack(trap, &resolved))
		return -EPERM;
	reply = authorize_object(trap, &resolved, &target);
	if (reply)
		return reply;
	reply = copy_up_file_unlocked(trap, target.fd, &resolved.st);
	if (reply)
		return reply;
	return reply_from(change_attribute(trap, target.fd, resolved.st.stx_mode));
}
