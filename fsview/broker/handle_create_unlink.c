/* Handles the syscalls that add or remove one directory entry: mkdir, mknod, symlink, link, unlink
 * and rmdir. */
#include "fsview/broker/trapped_syscall.h"

/* Authorizes the name that the syscall's only path is to create. */
static long authorize_new_operand(struct trapped_syscall *trap, struct writable_path *out)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;

	if (authorize_plain_name(trap, out))
		return 0;
	if (!resolve_operand(trap, 0, FOLLOW_NEVER, &resolved))
		return REPLY_CONTINUE;
	return authorize_new_name(trap, &resolved, out);
}

long handle_mkdir(struct trapped_syscall *trap)
{
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	mode_t mode = (mode_t)trap_value(trap, 0);
	long reply = authorize_new_operand(trap, &target);

	if (reply)
		return reply;
	if (caller_adopt_umask(trap) < 0)
		return -errno;
	return reply_from(mkdirat(target.fd, target.name, mode));
}

long handle_mknod(struct trapped_syscall *trap)
{
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	mode_t mode = (mode_t)trap_value(trap, 0);
	unsigned device = (unsigned)trap_value(trap, 1);
	long reply = authorize_new_operand(trap, &target);

	if (reply)
		return reply;
	if (fakes_device(trap))
		return make_fake_device(trap, target.fd, target.name);
	if (caller_adopt_umask(trap) < 0)
		return -errno;
	return reply_from(mknodat(target.fd, target.name, mode, device));
}

long handle_symlink(struct trapped_syscall *trap)
{
	scoped(writable_path_close) struct writable_path link = NO_WRITABLE_PATH;
	char contents[PATH_MAX];
	long reply;

	if (caller_read_string(trap, trap_value(trap, 0), contents, sizeof contents) < 0)
		return REPLY_CONTINUE;
	reply = authorize_new_operand(trap, &link);
	if (reply)
		return reply;
	return reply_from(symlinkat(contents, link.fd, link.name));
}

/* A hard link lets the file be written through either name, so both must be writable. */
long handle_link(struct trapped_syscall *trap)
{
	scoped(resolved_path_close) struct resolved_path old = NO_RESOLVED_PATH;
	scoped(resolved_path_close) struct resolved_path new = NO_RESOLVED_PATH;
	scoped(writable_path_close) struct writable_path from = NO_WRITABLE_PATH;
	scoped(writable_path_close) struct writable_path to = NO_WRITABLE_PATH;
	enum follow_mode follow = trap->flags & AT_SYMLINK_FOLLOW ? FOLLOW_ALWAYS : FOLLOW_AT_SLASH;
	long reply;

	if (trap->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
		return REPLY_CONTINUE;
	if (!resolve_operand(trap, 0, follow, &old))
		return REPLY_CONTINUE;
	if (old.lookup_errno || (old.has_slash && !S_ISDIR(old.st.stx_mode)))
		return REPLY_CONTINUE;
	if (!resolve_operand(trap, 1, FOLLOW_NEVER, &new))
		return REPLY_CONTINUE;

	reply = authorize_new_name(trap, &new, &to);
	if (reply)
		return reply;
	reply = authorize_object(trap, &old, &from);
	/* The old name is not in the workspace. The kernel would say EROFS, but programs fall back
	 * to a copy only on EXDEV. */
	if (reply == REPLY_CONTINUE)
		return new.has_slash || !old.st.stx_nlink ? -ENOENT : -EXDEV;
	if (reply)
		return reply;

	reply = copy_up_file_unlocked(trap, from.fd, &old.st);
	if (reply)
		return reply;
	return reply_from(
		linkat(trap->setup->proc, SELF_FD(from.fd), to.fd, to.name, AT_SYMLINK_FOLLOW));
}

/* Authorizes the name that the syscall's only path is to remove. */
static long authorize_old_operand(struct trapped_syscall *trap, struct writable_path *out)
{
	scoped(resolved_path_close) struct resolved_path resolved = NO_RESOLVED_PATH;
	long reply;

	if (authorize_plain_name(trap, out))
		return 0;
	if (!resolve_operand(trap, 0, FOLLOW_NEVER, &resolved))
		return REPLY_CONTINUE;
	reply = locate_name(trap, &resolved, out);
	if (reply)
		return reply;
	/* A missing name gives ENOENT whatever the rules say, and is not logged as a refusal. */
	if (resolved.lookup_errno)
		return -resolved.lookup_errno;
	return check_writable(trap, out->path);
}

long handle_unlink(struct trapped_syscall *trap)
{
	scoped(writable_path_close) struct writable_path target = NO_WRITABLE_PATH;
	long reply;

	if (trap->flags & ~AT_REMOVEDIR)
		return REPLY_CONTINUE;
	reply = authorize_old_operand(trap, &target);
	if (reply)
		return reply;
	return reply_from(unlinkat(target.fd, target.name, trap->flags));
}
