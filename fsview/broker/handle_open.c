/* Handles open() and its relatives, truncate(), and access() with W_OK.
 *
 * The caller is only ever given the fd of a regular file. With the fd of a directory on the
 * writable mount, it could write to every name beneath that directory. */
#include <endian.h>
#include <linux/openat2.h>

#include "fsview/broker/trapped_syscall.h"

/* The flags that concern the lookup of the name, and would be wrong for a magic link. */
#define LOOKUP_FLAGS (O_CREAT | O_EXCL | O_NOFOLLOW)

static bool is_exclusive_create(int flags)
{
	return (flags & O_CREAT) && (flags & O_EXCL);
}

/* O_TMPFILE is two bits, one of which is O_DIRECTORY. */
static bool is_tmpfile(int flags)
{
	return (flags & O_TMPFILE) == O_TMPFILE;
}

static enum follow_mode follow_mode_of_open_flags(int flags)
{
	if (is_exclusive_create(flags))
		return FOLLOW_NEVER;
	return flags & O_NOFOLLOW ? FOLLOW_AT_SLASH : FOLLOW_ALWAYS;
}

/* Turns the O_PATH fd of an authorized file into a real one, through its magic link.
 *
 * An open can block: on the copy-up of a large file, or until another process gives up a lease
 * (F_SETLEASE), which O_NONBLOCK detects. Either way it is done with the lock released. That is
 * safe, as it goes by the fd and looks no name up. */
static int reopen(struct trapped_syscall *trap, int object, const struct statx *st, int flags)
{
	int proc = trap->setup->proc;
	int fd;

	if (!is_slow_to_copy_up(st)) {
		fd = openat(proc, SELF_FD(object), flags | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 && !(flags & O_NONBLOCK))
			fcntl(fd, F_SETFL, flags);
		if (fd >= 0 || errno != EWOULDBLOCK)
			return fd;
	}
	broker_unlock(trap);
	fd = openat(proc, SELF_FD(object), flags | O_CLOEXEC);
	broker_relock(trap);
	return fd;
}

static long open_existing(struct trapped_syscall *trap, const struct resolved_path *resolved)
{
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	int flags = trap->flags;
	long reply;
	int fd;

	/* The kernel opens a FIFO or a device for writing even on a read-only mount. If that
	 * blocks, it is then the caller that waits and not the broker. */
	if (!S_ISREG(resolved->st.stx_mode))
		return REPLY_CONTINUE;
	/* These fail with EEXIST or ENOTDIR. */
	if (is_exclusive_create(flags) || (flags & O_DIRECTORY))
		return REPLY_CONTINUE;
	/* O_RDONLY | O_CREAT changes nothing in a file that exists. */
	if (!(flags & (O_ACCMODE | O_TRUNC)))
		return REPLY_CONTINUE;

	reply = authorize_object(trap, resolved, &target);
	if (reply)
		return reply;
	fd = reopen(trap, target.fd, &resolved->st, flags & ~LOOKUP_FLAGS);
	return reply_with_fd(trap, fd);
}

static long create_for_caller(struct trapped_syscall *trap, int dir, const char *name, int flags,
			      mode_t mode)
{
	int fd;

	if (caller_adopt_umask(trap) < 0)
		return -errno;
	fd = openat(dir, name, flags | O_CLOEXEC, mode);
	return reply_with_fd(trap, fd);
}

static long open_new(struct trapped_syscall *trap, const struct resolved_path *resolved,
		     mode_t mode)
{
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	long reply;

	if (!(trap->flags & O_CREAT) || (trap->flags & O_DIRECTORY) || resolved->has_slash)
		return REPLY_CONTINUE;
	reply = authorize_new_name(trap, resolved, &target);
	if (reply)
		return reply;
	/* With O_EXCL the result is a new regular file, and no symlink at that name is followed. */
	return create_for_caller(trap, target.fd, target.name, trap->flags | O_EXCL, mode);
}

/* The file has no name for the rules to check until it is linked: see handle_link(). So it is
 * allowed in any directory where some name could be writable. */
static long open_tmpfile(struct trapped_syscall *trap, const struct resolved_path *resolved,
			 mode_t mode)
{
	scoped(writable_path_close) struct writable_path dir = NO_WRITABLE_PATH;
	long reply;

	if (resolved->lookup_errno || !S_ISDIR(resolved->st.stx_mode))
		return REPLY_CONTINUE;
	reply = locate_object(trap, resolved, &dir);
	if (reply)
		return reply;
	if (!may_contain_writable(trap, dir.path)) {
		reply = check_writable(trap, dir.path);
		if (reply)
			return reply;
	}
	return create_for_caller(trap, dir.fd, ".", trap->flags, mode);
}

static long open_resolved(struct trapped_syscall *trap, const struct resolved_path *resolved,
			  mode_t mode)
{
	if (is_tmpfile(trap->flags))
		return open_tmpfile(trap, resolved, mode);
	if (resolved->lookup_errno)
		return open_new(trap, resolved, mode);
	return open_existing(trap, resolved);
}

long handle_open(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	bool creates_file = is_exclusive_create(trap->flags) && !(trap->flags & O_DIRECTORY);
	mode_t mode = (mode_t)trap_value(trap, 0);

	if (trap->flags & O_PATH)
		return REPLY_CONTINUE;
	if (creates_file && authorize_plain_name(trap, &target))
		return create_for_caller(trap, target.fd, target.name, trap->flags, mode);
	if (!resolve_operand(trap, 0, follow_mode_of_open_flags(trap->flags), &resolved))
		return REPLY_CONTINUE;
	return open_resolved(trap, &resolved, mode);
}

/* Whether this is an open that could change a file, with flags and a mode that are valid. The
 * filter cannot read a struct open_how, so every openat2() is trapped. */
static bool is_valid_open_for_change(const struct open_how *how)
{
	if (!(how->flags & OPEN_CHANGES) || (how->flags & O_PATH))
		return false;
	if (how->flags > INT_MAX || (how->mode & ~ALLPERMS))
		return false;
	return !how->mode || (how->flags & O_CREAT) || is_tmpfile((int)how->flags);
}

/* Has the kernel check the caller's RESOLVE_* flags, and the path against them, by an O_PATH open
 * that can change nothing. */
static bool obeys_resolve_flags(const struct trapped_syscall *trap, int start, const char *path,
				uint64_t resolve)
{
	autoclose int trial = -1;
	int flags = O_PATH;

	if (follow_mode_of_open_flags(trap->flags) != FOLLOW_ALWAYS)
		flags |= O_NOFOLLOW;
	/* An absolute path starts at the jail's root, not the broker's. */
	if (*path == '/' && !(resolve & (RESOLVE_IN_ROOT | RESOLVE_BENEATH))) {
		start = trap->root;
		resolve |= RESOLVE_IN_ROOT;
	}
	trial = open_resolving(start, path, flags, 0, resolve);
	return trial >= 0 || errno == ENOENT;
}

long handle_openat2(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	int caller_dir = (int)trap->request->data.args[0];
	uint64_t path_address = trap->request->data.args[1];
	int root = trap->root;
	autoclose int start = -1;
	char path[PATH_MAX];
	struct open_how how;

	if (trap_value(trap, 1) != sizeof how)
		return REPLY_CONTINUE;
	if (caller_read(trap, trap_value(trap, 0), &how, sizeof how) < 0)
		return REPLY_CONTINUE;
	if (!is_valid_open_for_change(&how))
		return REPLY_CONTINUE;
	if (caller_read_string(trap, path_address, path, sizeof path) < 0)
		return REPLY_CONTINUE;
	trap->flags = (int)how.flags;

	if (how.resolve) {
		start = caller_path_fd(trap, caller_dir);
		if (!obeys_resolve_flags(trap, start, path, how.resolve))
			return REPLY_CONTINUE;
	}
	if (how.resolve & RESOLVE_IN_ROOT)
		root = start;
	if (!resolve_path(trap, root, caller_dir, path, follow_mode_of_open_flags(trap->flags),
			  &resolved))
		return REPLY_CONTINUE;
	return open_resolved(trap, &resolved, (mode_t)how.mode);
}

static off_t read_length(const struct trapped_syscall *trap)
{
	const unsigned low = BYTE_ORDER == BIG_ENDIAN, high = !low;

	if (!trap->entry->is_wide)
		return (long)trap_value(trap, 0);
	return (off_t)(trap_value(trap, high) << 32 | trap_value(trap, low));
}

long handle_truncate(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	off_t length = read_length(trap);
	autoclose int fd = -1;
	long reply;

	if (length < 0 || !resolve_operand(trap, 0, FOLLOW_ALWAYS, &resolved))
		return REPLY_CONTINUE;
	if (resolved.lookup_errno || !S_ISREG(resolved.st.stx_mode))
		return REPLY_CONTINUE;
	reply = authorize_object(trap, &resolved, &target);
	if (reply)
		return reply;
	fd = reopen(trap, target.fd, &resolved.st, O_WRONLY);
	if (fd < 0)
		return -errno;
	return reply_from(ftruncate(fd, length));
}

static bool rules_allow_write_access(const struct trapped_syscall *trap, const char *path,
				     mode_t type)
{
	if (S_ISDIR(type))
		return may_contain_writable(trap, path);
	if (S_ISREG(type))
		return rules_judge(trap->setup->rules, path).level == LEVEL_WRITE;
	return true;
}

/* On the jail's read-only mount, the kernel would say that nothing is writable. The caller only
 * asks, so a refusal is not logged. */
long handle_access(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	int mode = (int)trap_value(trap, 0);

	if (trap->flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return REPLY_CONTINUE;
	if (!resolve_operand(trap, 0, follow_mode_of_at_flags(trap->flags), &resolved))
		return REPLY_CONTINUE;
	if (locate_object(trap, &resolved, &target) != 0 || !target.path)
		return REPLY_CONTINUE;
	if (!rules_allow_write_access(trap, target.path, resolved.st.stx_mode))
		return -EACCES;
	return reply_from(faccessat(target.fd, "", mode, AT_EMPTY_PATH | AT_EACCESS));
}
