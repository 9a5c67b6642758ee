/* Resolves a path as the caller of a trapped syscall would: see path_resolution(7).
 *
 * The kernel walks each stretch that has no symlink in it. Symlinks are followed here, because the
 * kernel would follow them for the broker: an absolute one has to start at the caller's root, and
 * /proc/self has to mean the caller. */
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/statfs.h>

#include "base/text.h"
#include "fsview/broker/trapped_syscall.h"

#define SYMLINKS_MAX 40 /* the kernel's MAXSYMLINKS */
#define PROC_ROOT_INODE 1

struct path_walk {
	const struct trapped_syscall *trap;
	int root;
	int dir; /* how far the walk has come */
	char *buffer;
	char *rest; /* what is left of the path, in `buffer` */
	unsigned symlinks;
};

enum walk_status {
	WALK_FAILED,
	WALK_MORE,
	WALK_DONE,
};

static void path_walk_free(struct path_walk *walk)
{
	close_fd(&walk->dir);
	free(walk->buffer);
}

int statx_nofollow(int dir, const char *name, struct statx *st)
{
	return statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH,
		     STATX_BASIC_STATS | STATX_MNT_ID, st);
}

/* Takes ownership of `dir`. Returns false if it is -1. */
static bool enter_dir(struct path_walk *walk, int dir)
{
	close_fd(&walk->dir);
	walk->dir = dir;
	return dir >= 0;
}

/* Makes `path`, which it takes ownership of, the rest of the walk. */
static bool set_rest(struct path_walk *walk, char *path)
{
	str_replace(&walk->buffer, path);
	walk->rest = path + strspn(path, "/");
	if (*path != '/')
		return true;
	return enter_dir(walk, fcntl(walk->root, F_DUPFD_CLOEXEC, 0));
}

static bool is_at_root(const struct path_walk *walk)
{
	struct statx here, root;

	if (statx_nofollow(walk->dir, "", &here) < 0 || statx_nofollow(walk->root, "", &root) < 0)
		return false;
	return here.stx_mnt_id == root.stx_mnt_id && here.stx_ino == root.stx_ino;
}

/* The fast path: goes to the directory of the last component in one openat2(). It stays where it
 * is, for the walk to go on component by component, if there is a symlink on the way (ELOOP), if
 * ".." leads above the start (EXDEV), or if the symlinks followed so far have made the rest too
 * long. Returns false on any other error. */
static bool skip_to_last_component(struct path_walk *walk)
{
	size_t end = strlen(walk->rest);
	autofree char *parent = NULL;
	int dir;

	while (end && walk->rest[end - 1] == '/')
		end--;
	while (end && walk->rest[end - 1] != '/')
		end--;
	if (!end)
		return true;

	parent = xstrndup(walk->rest, end);
	dir = open_beneath(walk->dir, parent, O_PATH | O_DIRECTORY);
	if (dir < 0)
		return errno == ELOOP || errno == EXDEV || errno == ENAMETOOLONG;
	walk->rest += end;
	return enter_dir(walk, dir);
}

/* Looks the next component up, and leaves `walk->rest` at the slashes after it. */
static bool look_up_component(struct path_walk *walk, struct resolved_path *out)
{
	size_t length = strcspn(walk->rest, "/");

	if (length >= sizeof out->name)
		return false;
	memcpy(out->name, walk->rest, length);
	out->name[length] = '\0';
	if (!length || (streq(out->name, "..") && is_at_root(walk)))
		strcpy(out->name, ".");
	walk->rest += length;

	out->has_slash = *walk->rest == '/';
	out->lookup_errno = 0;
	if (statx_nofollow(walk->dir, out->name, &out->st) < 0)
		out->lookup_errno = errno;
	return true;
}

/* The text of a symlink, as the caller would read it. NULL for a magic link such as /proc/PID/fd/N,
 * which only the kernel can follow. */
static char *symlink_target(const struct path_walk *walk, const char *name)
{
	struct statfs fs;
	struct stat st;

	if (fstatfs(walk->dir, &fs) < 0 || fs.f_type != PROC_SUPER_MAGIC)
		return read_link(walk->dir, name);
	if (streq(name, "self") || streq(name, "thread-self"))
		return caller_proc_path(walk->trap, streq(name, "thread-self"));
	/* The other links at the top of /proc, such as "mounts", are ordinary ones. */
	if (fstat(walk->dir, &st) == 0 && st.st_ino == PROC_ROOT_INODE)
		return read_link(walk->dir, name);
	return NULL;
}

/* Makes the fd `object`, which it takes ownership of, the result. Returns false if it is -1. */
static bool resolve_to_object(struct resolved_path *out, int object)
{
	out->object = object;
	out->lookup_errno = 0;
	return object >= 0 && statx_nofollow(object, "", &out->st) == 0;
}

/* Goes on from `dir`, the result of opening the component that was looked up last. */
static enum walk_status descend(struct path_walk *walk, int dir)
{
	walk->rest += strspn(walk->rest, "/");
	if (!enter_dir(walk, dir))
		return WALK_FAILED;
	return WALK_MORE;
}

static enum walk_status follow_magic_link(struct path_walk *walk, struct resolved_path *out,
					  bool is_last)
{
	int object = openat(walk->dir, out->name, O_PATH | O_CLOEXEC);

	if (!is_last)
		return descend(walk, object);
	if (!resolve_to_object(out, object))
		return WALK_FAILED;
	return WALK_DONE;
}

static enum walk_status follow_symlink(struct path_walk *walk, struct resolved_path *out,
				       bool is_last)
{
	autofree char *target = symlink_target(walk, out->name);

	if (++walk->symlinks > SYMLINKS_MAX)
		return WALK_FAILED;
	if (!target)
		return follow_magic_link(walk, out, is_last);
	if (!set_rest(walk, xformat("%s%s", target, walk->rest)))
		return WALK_FAILED;
	if (!skip_to_last_component(walk))
		return WALK_FAILED;
	return WALK_MORE;
}

static enum walk_status walk_component(struct path_walk *walk, enum follow_mode follow,
				       struct resolved_path *out)
{
	bool is_last, is_symlink, follows_last;
	int dir;

	if (!look_up_component(walk, out))
		return WALK_FAILED;
	is_last = walk->rest[strspn(walk->rest, "/")] == '\0';
	is_symlink = !out->lookup_errno && S_ISLNK(out->st.stx_mode);
	follows_last = follow == FOLLOW_ALWAYS || (follow == FOLLOW_AT_SLASH && out->has_slash);

	if (is_symlink && (!is_last || follows_last))
		return follow_symlink(walk, out, is_last);
	if (is_last) {
		out->dir = take_fd(&walk->dir);
		return WALK_DONE;
	}
	dir = openat(walk->dir, out->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	return descend(walk, dir);
}

bool resolve_path(const struct trapped_syscall *trap, int root, int start, const char *path,
		  enum follow_mode follow, struct resolved_path *out)
{
	scoped(path_walk_free) struct path_walk walk = { .trap = trap, .root = root, .dir = -1 };
	enum walk_status status = WALK_MORE;

	if (!*path)
		return false;
	if (*path != '/')
		walk.dir = caller_path_fd(trap, start);
	if (!set_rest(&walk, xstrdup(path)) || walk.dir < 0)
		return false;
	if (!skip_to_last_component(&walk))
		return false;
	while (status == WALK_MORE)
		status = walk_component(&walk, follow, out);
	return status == WALK_DONE;
}

/* A syscall that takes an fd alone, such as fchmod(), refuses one that was opened with O_PATH. The
 * magic link of such an fd has no permission bits. */
static bool is_opened_for_io(const struct trapped_syscall *trap, int fd)
{
	autofree char *path = xformat("%u/fd/%d", trap->request->pid, fd);
	struct stat link;

	if (fd < 0)
		return false;
	if (fstatat(trap->setup->proc, path, &link, AT_SYMLINK_NOFOLLOW) < 0)
		return true; /* the caller may not be dumpable; caller_path_fd() will tell */
	return link.st_mode & S_IRWXU;
}

bool operand_is_fd(const struct trapped_syscall *trap, unsigned which)
{
	struct operand operand = trap->entry->operands[which];
	enum operation operation = trap->entry->operation;

	if (!operand.path)
		return true;
	/* With a NULL path, futimesat() and utimensat() act on the fd itself. */
	return !trap->request->data.args[operand.path - 1] &&
	       (operation == OP_UTIMES || operation == OP_UTIMENS);
}

int operand_fd(const struct trapped_syscall *trap, unsigned which)
{
	struct operand operand = trap->entry->operands[which];

	return operand.fd ? (int)trap->request->data.args[operand.fd - 1] : AT_FDCWD;
}

int operand_read_path(const struct trapped_syscall *trap, unsigned which, char path[PATH_MAX])
{
	uint64_t address = trap->request->data.args[trap->entry->operands[which].path - 1];

	return caller_read_string(trap, address, path, PATH_MAX);
}

bool resolve_operand(const struct trapped_syscall *trap, unsigned which, enum follow_mode follow,
		     struct resolved_path *out)
{
	enum operation operation = trap->entry->operation;
	int fd = operand_fd(trap, which);
	bool allows_empty_path;
	char path[PATH_MAX];

	if (operand_is_fd(trap, which)) {
		if (!is_opened_for_io(trap, fd))
			return false;
		return resolve_to_object(out, caller_path_fd(trap, fd));
	}

	if (operand_read_path(trap, which, path) < 0)
		return false;
	/* In the flags of open(), the bit of AT_EMPTY_PATH means something else. */
	allows_empty_path = (trap->flags & AT_EMPTY_PATH) && operation != OP_OPEN;
	if (!*path && allows_empty_path && follow != FOLLOW_NEVER)
		return resolve_to_object(out, caller_path_fd(trap, fd));
	return resolve_path(trap, trap->root, fd, path, follow, out);
}

bool resolved_path_is_name(const struct resolved_path *resolved)
{
	if (resolved->dir < 0 || streq(resolved->name, ".") || streq(resolved->name, ".."))
		return false;
	return resolved->lookup_errno || !(resolved->st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int resolved_path_open(const struct resolved_path *resolved)
{
	if (resolved->lookup_errno || (resolved->has_slash && !S_ISDIR(resolved->st.stx_mode)))
		return -1;
	if (resolved->object >= 0)
		return fcntl(resolved->object, F_DUPFD_CLOEXEC, 0);
	return openat(resolved->dir, resolved->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

void resolved_path_close(struct resolved_path *resolved)
{
	close_fd(&resolved->dir);
	close_fd(&resolved->object);
}
