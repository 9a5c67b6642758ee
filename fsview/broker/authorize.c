/* Maps a file on the jail's read-only mount to the same file on the writable mount, and checks the
 * rules. Every write that the broker makes on the writable mount is authorized here. */
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "fsview/broker/trapped_syscall.h"

/* What /proc appends to the path of a file that has been unlinked. */
#define DELETED_SUFFIX " (deleted)"

/* The part of an absolute path that follows the innermost workspace mount above it; or NULL. */
static const char *path_in_workspace(const struct trapped_syscall *trap, const char *path)
{
	const char *shortest = NULL;

	vec_each(mount, trap->setup->workspace_paths) {
		const char *rest = path_under(*mount, path);

		if (rest && (!shortest || rest > shortest))
			shortest = rest;
	}
	return shortest;
}

static bool has_deleted_suffix(const char *path)
{
	size_t length = strlen(path);
	size_t suffix = strlen(DELETED_SUFFIX);

	return length > suffix && streq(path + length - suffix, DELETED_SUFFIX);
}

/* Where the name is known, it is appended to the path of its directory: guess_path() can find a
 * path longer than PATH_MAX for a directory, but not for every kind of file. */
static char *guess_path_of(const struct trapped_syscall *trap, int fd,
			   const struct resolved_path *resolved)
{
	autofree char *parent = NULL;

	if (!resolved || !resolved_path_is_name(resolved))
		return guess_path(trap, fd);
	parent = guess_path(trap, resolved->dir);
	return parent ? path_join(parent, resolved->name) : NULL;
}

/* Opens on the writable mount the file that `fd` refers to in the jail. `resolved` is how `fd` was
 * found, or NULL.
 *
 * The path that /proc reports for `fd` is only a guess, which the jail could spoil by a rename.
 * There is still no TOCTOU gap: the guess is itself what gets opened, with no symlink followed. So
 * `out->path`, which the rules will check, is the true path of `out->fd`, which the handler will
 * act on, and the broker's lock keeps the jail from renaming it meanwhile. */
static long locate(const struct trapped_syscall *trap, int fd, const struct resolved_path *resolved,
		   struct writable_path *out)
{
	autofree char *guess = NULL;
	struct statx in_jail, found;
	const char *path;

	if (trap->setup->writable < 0 || statx_nofollow(fd, "", &in_jail) < 0)
		return REPLY_CONTINUE;

	guess = guess_path_of(trap, fd, resolved);
	/* A directory on the way to a long path was removed, or may not be listed. */
	if (!guess && (errno == ENOENT || errno == EACCES))
		return -errno;
	if (!guess)
		return REPLY_CONTINUE;
	path = path_in_workspace(trap, guess);
	if (!path)
		return REPLY_CONTINUE;

	out->fd = open_beneath_long(trap->setup->writable, path, O_PATH | O_NOFOLLOW);
	if (out->fd < 0 && errno == EACCES)
		return -EACCES;
	if (out->fd >= 0 && statx_nofollow(out->fd, "", &found) == 0 &&
	    is_same_file(&in_jail, &found)) {
		out->path = xstrdup(path);
		return 0;
	}

	/* The file has been removed, or the jail has something else mounted at that path. */
	if (S_ISDIR(in_jail.stx_mode) && has_deleted_suffix(path))
		return -ENOENT;
	return REPLY_CONTINUE;
}

long locate_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		 struct writable_path *out)
{
	long reply;

	if (!resolved_path_is_name(resolved))
		return REPLY_CONTINUE;
	reply = locate(trap, resolved->dir, NULL, out);
	if (reply)
		return reply;
	str_replace(&out->path, path_join(out->path, resolved->name));
	snprintf(out->name, sizeof out->name, "%s%s", resolved->name,
		 resolved->has_slash ? "/" : "");
	return 0;
}

/* Whether the caller's fd is one that the broker gave it. Such a file needs no second check: only
 * the broker opens files on the writable mount, and a writable file can be renamed only to a
 * writable name. */
static bool was_opened_by_broker(const struct trapped_syscall *trap,
				 const struct resolved_path *resolved)
{
	if (trap->setup->writable < 0 || resolved->object < 0 || !S_ISREG(resolved->st.stx_mode))
		return false;
	return resolved->st.stx_mnt_id == trap->setup->writable_mount_id;
}

long locate_object(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		   struct writable_path *out)
{
	autoclose int fd = resolved_path_open(resolved);

	if (fd < 0)
		return REPLY_CONTINUE;
	if (!was_opened_by_broker(trap, resolved))
		return locate(trap, fd, resolved, out);
	out->fd = take_fd(&fd);
	return 0;
}

long deny_write(const struct trapped_syscall *trap, const char *path, struct verdict verdict)
{
	autofree char *reason = verdict_reason(verdict);

	log_write(trap->setup->log, LOG_REFUSED, trap->entry->name, *path ? path : ".", reason);
	return -EACCES;
}

long check_writable(const struct trapped_syscall *trap, const char *path)
{
	struct verdict verdict = rules_judge_change(trap->setup->rules, path);

	if (verdict.level != LEVEL_WRITE)
		return deny_write(trap, path, verdict);
	return 0;
}

long authorize_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		    struct writable_path *out)
{
	long reply = locate_name(trap, resolved, out);

	if (reply)
		return reply;
	return check_writable(trap, out->path);
}

long authorize_new_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
			struct writable_path *out)
{
	/* If the name exists, the kernel says EEXIST rather than EROFS, as `mkdir -p` needs. */
	if (resolved->lookup_errno != ENOENT)
		return REPLY_CONTINUE;
	return authorize_name(trap, resolved, out);
}

/* Where the path leads from the workspace's root, by its text alone; or NULL. */
static char *guess_from_text(const struct trapped_syscall *trap, int start, const char *path)
{
	autofree char *base = *path == '/' ? xstrdup("/") : caller_fd_path(trap, start);
	autofree char *absolute = NULL;
	const char *rest;

	if (!base || *base != '/')
		return NULL;
	absolute = path_clean(base, path);
	rest = path_in_workspace(trap, absolute);
	return rest ? xstrdup(rest) : NULL;
}

void recent_directory_forget(struct recent_directory *recent)
{
	str_replace(&recent->path, NULL);
	rule_cursor_free(&recent->cursor);
}

/* Makes the directory that holds the caller's path the thread's recent one. */
static bool guess_parent(const struct trapped_syscall *trap, int start, const char *path)
{
	struct recent_directory *recent = &trap->thread->recent;
	autofree char *parent = path_parent(path);
	struct statx in_jail;

	if (caller_statx(trap, start, parent, &in_jail) < 0)
		return false;
	if (makedev(in_jail.stx_dev_major, in_jail.stx_dev_minor) != trap->setup->workspace_device)
		return false;
	/* An absolute symlink has led into the broker's own root, which lacks the jail's mounts. */
	if (in_jail.stx_mnt_id == trap->setup->writable_mount_id)
		return false;
	if (recent->path && in_jail.stx_mnt_id == recent->in_jail.stx_mnt_id &&
	    is_same_file(&in_jail, &recent->in_jail))
		return true;

	recent_directory_forget(recent);
	recent->in_jail = in_jail;
	recent->path = guess_from_text(trap, start, parent);
	if (!recent->path)
		return false;
	rule_cursor_at(&recent->cursor, trap->setup->rules, recent->path);
	return true;
}

/* Opens the directory on the writable mount. That fails if it has been renamed since the guess, or
 * if the guess was wrong: the jail has something else mounted there, or the path had a symlink. */
static int open_recent(const struct trapped_syscall *trap, const struct recent_directory *recent)
{
	autoclose int dir = open_beneath(trap->setup->writable, recent->path, O_PATH | O_DIRECTORY);
	struct statx found;

	if (dir < 0 || statx_nofollow(dir, "", &found) < 0)
		return -1;
	return is_same_file(&recent->in_jail, &found) ? take_fd(&dir) : -1;
}

/* As in locate(), the guess is both what the rules check and what gets opened, with no symlink
 * followed. So a wrong or stale guess cannot allow a write that the rules forbid. */
bool authorize_plain_name(const struct trapped_syscall *trap, struct writable_path *out)
{
	scoped(rule_cursor_free) struct rule_cursor cursor = { 0 };
	struct recent_directory *recent = &trap->thread->recent;
	char path[PATH_MAX];
	const char *name;

	if (trap->setup->writable < 0 || operand_read_path(trap, 0, path) < 0)
		return false;
	name = path_name(path);
	if (!*name || streq(name, ".") || streq(name, ".."))
		return false;
	if (!guess_parent(trap, operand_fd(trap, 0), path))
		return false;
	rule_cursor_step(&recent->cursor, name, &cursor);
	if (cursor.verdict.level != LEVEL_WRITE)
		return false;

	out->fd = open_recent(trap, recent);
	if (out->fd < 0) {
		recent_directory_forget(recent);
		return false;
	}
	out->path = path_join(recent->path, name);
	strcpy(out->name, name);
	return true;
}

long authorize_object(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		      struct writable_path *out)
{
	long reply = locate_object(trap, resolved, out);

	if (reply)
		return reply;
	if (!out->path)
		return 0; /* see was_opened_by_broker() */
	return check_writable(trap, out->path);
}

bool may_contain_writable(const struct trapped_syscall *trap, const char *path)
{
	scoped(rule_cursor_free) struct rule_cursor cursor;

	rule_cursor_at(&cursor, trap->setup->rules, path);
	return cursor.verdict.level == LEVEL_WRITE || rule_cursor_leads_to_writable(&cursor);
}

void writable_path_close(struct writable_path *writable)
{
	close_fd(&writable->fd);
	str_replace(&writable->path, NULL);
}
