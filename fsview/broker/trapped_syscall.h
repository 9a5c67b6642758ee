/* One trapped syscall, and what the broker's files share in order to reply to it.
 *
 * A handler (handle_*.c) takes the same steps for each path that the syscall names:
 *
 *   1. resolve_path.c follows the path through the jail's mounts, as the caller would.
 *   2. authorize.c finds the same file on the writable mount, and checks the rules.
 *   3. The handler performs the syscall there.
 *
 * To create or remove a name, it first tries a shortcut for steps 1 and 2: authorize_plain_name().
 *
 * It holds the broker's lock throughout, except between broker_unlock() and broker_relock(). */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "fsview/broker/broker.h"
#include "fsview/broker/syscall_table.h"

/* A reply is a long: the syscall's result, a negated errno, or one of these. */
enum {
	REPLY_CONTINUE = -5000, /* let the kernel run the syscall, on the jail's own mounts */
	REPLY_RETRY,		/* the lock was released, so run the handler again from the start */
};

/* The reply for the result of a libc call, which reports failure through errno. */
static inline long reply_from(long result)
{
	return result < 0 ? -errno : result;
}

/* The directory in which authorize_plain_name() last found a name. */
struct recent_directory {
	struct statx in_jail;
	char *path;		   /* from the workspace's root, and only a guess; or NULL */
	struct rule_cursor cursor; /* at `path` */
};

/* What a thread caches while its syscalls come from one caller, as they tend to. */
struct broker_thread {
	pid_t status_pid;
	int status_fd; /* /proc/STATUS_PID/status, or -1 */
	struct recent_directory recent;
};

struct trapped_syscall {
	struct broker *broker;
	const struct broker_setup *setup;
	struct broker_thread *thread;
	const struct seccomp_notif *request;
	const struct syscall_entry *entry;
	int root;	    /* the caller's root directory */
	int flags;	    /* the syscall's flags argument, and the flags that its name implies */
	bool has_copied_up; /* so that REPLY_RETRY is given only once */
	bool has_successor; /* another thread has taken over receiving */
};

/* An argument other than the paths and the flags. Index 0 is the table entry's `value`. */
static inline uint64_t trap_value(const struct trapped_syscall *trap, unsigned index)
{
	return trap->request->data.args[trap->entry->value - 1 + index];
}

/* broker.c */

/* Between these two, other syscalls are served. A file descriptor stays valid across them, but a
 * path that was checked may have come to name another file. broker_relock() preserves errno. */
void broker_unlock(struct trapped_syscall *trap);
void broker_relock(struct trapped_syscall *trap);
/* Installs a copy of `fd` in the caller, and returns its number there. Closes `fd`, which may be -1
 * with errno set. */
long reply_with_fd(const struct trapped_syscall *trap, int fd);

/* caller_state.c. These report by errno. */

int caller_read(const struct trapped_syscall *trap, uint64_t address, void *bytes, size_t size);
int caller_read_string(const struct trapped_syscall *trap, uint64_t address, char *text,
		       size_t size);
/* An O_PATH fd for the file behind one of the caller's fds, or behind its AT_FDCWD. */
int caller_path_fd(const struct trapped_syscall *trap, int fd);
/* The absolute path that /proc reports for the same file; or NULL. */
char *caller_fd_path(const struct trapped_syscall *trap, int fd);
/* statx() of a path that starts at one of the caller's fds, or of that fd if the path is "". It
 * follows symlinks as the broker, which may lead elsewhere than they would lead the caller. */
int caller_statx(const struct trapped_syscall *trap, int fd, const char *path, struct statx *st);
/* Opens the caller's root directory with O_PATH. */
int caller_open_root(const struct trapped_syscall *trap);
/* A duplicate of one of the caller's fds: the same open file description. */
int caller_dup_fd(const struct trapped_syscall *trap, int fd);
/* Sets the broker's umask to the caller's. */
int caller_adopt_umask(const struct trapped_syscall *trap);
/* What the jail's /proc/self, or its /proc/thread-self, points to for the caller. */
char *caller_proc_path(const struct trapped_syscall *trap, bool of_thread);

/* "self/fd/N": the magic link to one of the broker's own fds, relative to the host's /proc. */
#define SELF_FD(fd) (FD_PATH(fd) + sizeof "/proc")

/* resolve_path.c */

/* Where a path leads on the jail's own mounts. */
struct resolved_path {
	int dir;    /* the directory that holds the last component */
	int object; /* set in place of `dir` and `name` if an fd or a magic link gave the file */
	char name[PATH_MAX]; /* not cut to NAME_MAX, so that the kernel can say ENAMETOOLONG */
	bool has_slash;	     /* the path ends in a slash */
	int lookup_errno;    /* from looking `name` up; 0 if it exists */
	struct statx st;
};

#define NO_RESOLVED_PATH ((struct resolved_path){ .dir = -1, .object = -1 })

/* Whether to follow a symlink in the last component. */
enum follow_mode {
	FOLLOW_NEVER,	 /* the name itself is to be created, removed or renamed */
	FOLLOW_AT_SLASH, /* only before a trailing slash, as with AT_SYMLINK_NOFOLLOW */
	FOLLOW_ALWAYS,
};

/* For the syscalls that follow a symlink unless they are given AT_SYMLINK_NOFOLLOW. */
static inline enum follow_mode follow_mode_of_at_flags(int flags)
{
	return flags & AT_SYMLINK_NOFOLLOW ? FOLLOW_AT_SLASH : FOLLOW_ALWAYS;
}

/* These two return false if the path is bad. The handler then lets the syscall continue, so that
 * the kernel gives the exact errno. `start` is one of the caller's fds, or AT_FDCWD. `which` picks
 * the syscall's first or second path. */
bool resolve_path(const struct trapped_syscall *trap, int root, int start, const char *path,
		  enum follow_mode follow, struct resolved_path *out);
bool resolve_operand(const struct trapped_syscall *trap, unsigned which, enum follow_mode follow,
		     struct resolved_path *out);
/* Whether that operand is an fd with no path, as in fchmod(). */
bool operand_is_fd(const struct trapped_syscall *trap, unsigned which);
/* The fd that the operand is, or that its path starts at. */
int operand_fd(const struct trapped_syscall *trap, unsigned which);
/* Copies the operand's path from the caller. Reports by errno. */
int operand_read_path(const struct trapped_syscall *trap, unsigned which, char path[PATH_MAX]);
/* Whether the path ends in an ordinary name: not ".", "..", the root or a mount point. */
bool resolved_path_is_name(const struct resolved_path *resolved);
/* Opens the file with O_PATH. */
int resolved_path_open(const struct resolved_path *resolved);
void resolved_path_close(struct resolved_path *resolved);
/* statx() with the mount id. An empty name means `dir` itself. */
int statx_nofollow(int dir, const char *name, struct statx *st);

static inline bool is_same_file(const struct statx *a, const struct statx *b)
{
	return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
	       a->stx_dev_minor == b->stx_dev_minor;
}

/* long_paths.c. These report by errno. */

/* The absolute path, of any length, by which `fd` was probably reached; or NULL. */
char *guess_path(const struct trapped_syscall *trap, int fd);
/* open_beneath() for a path of any length that has no ".." in it. */
int open_beneath_long(int dir, const char *path, int flags);

/* authorize.c */

/* The counterpart of a resolved path on the writable mount. */
struct writable_path {
	int fd;	    /* O_PATH: the directory of a name, or an object itself */
	char *path; /* from the workspace's root. NULL for a file that the broker opened earlier */
	char name[PATH_MAX + 1]; /* with the caller's trailing slash */
};

#define NO_WRITABLE_PATH ((struct writable_path){ .fd = -1 })

/* Each of these returns 0 if the handler may go on, and otherwise the reply to send.
 *
 * locate_*() only find the counterpart; authorize_*() also check the rules and log a refusal.
 * *_name() is for a directory entry that is to be created, removed or renamed; *_object() is for a
 * file that exists. */
long locate_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		 struct writable_path *out);
long locate_object(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		   struct writable_path *out);
long authorize_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		    struct writable_path *out);
long authorize_object(const struct trapped_syscall *trap, const struct resolved_path *resolved,
		      struct writable_path *out);
/* authorize_name() for a name that must not exist yet. */
long authorize_new_name(const struct trapped_syscall *trap, const struct resolved_path *resolved,
			struct writable_path *out);

/* A shortcut for resolve_operand() and authorize_name(), in half the syscalls. It succeeds only if
 * the first path is a writable name in the workspace, and seldom if there is a symlink on the way.
 * Otherwise the handler takes the full steps, which find the reply and log a refusal.
 *
 * It does not look the name up, so the syscall must neither follow it nor open a file that is
 * there. The name may be one of the jail's mount points. The kernel refuses to remove those, with
 * EBUSY, only because the broker is in the jail's mount namespace. */
bool authorize_plain_name(const struct trapped_syscall *trap, struct writable_path *out);
void recent_directory_forget(struct recent_directory *recent);

long check_writable(const struct trapped_syscall *trap, const char *path);
/* Logs the refusal, and returns -EACCES. */
long deny_write(const struct trapped_syscall *trap, const char *path, struct verdict verdict);
/* Whether a directory is writable, or something beneath it could be. */
bool may_contain_writable(const struct trapped_syscall *trap, const char *path);
void writable_path_close(struct writable_path *writable);

/* copy_up.c */

/* Whether changing this file may cause a copy-up that other syscalls should not wait for. */
bool is_slow_to_copy_up(const struct statx *st);
/* If the file is slow to copy up, does that with the lock released and returns REPLY_RETRY.
 * Otherwise returns 0. */
long copy_up_file_unlocked(struct trapped_syscall *trap, int object, const struct statx *st);
/* Copies up every file beneath a directory with the lock released, and returns REPLY_RETRY. */
long copy_up_tree_unlocked(struct trapped_syscall *trap, int parent, const char *name);

/* root_callers.c */

/* Whether the caller has CAP_DAC_OVERRIDE. */
bool caller_overrides_modes(const struct trapped_syscall *trap);
enum mode_override {
	OVERRIDE_OFF,
	OVERRIDE_ON,
};
/* Raises or lowers that capability for this thread, if the broker has it. */
void set_mode_override(const struct broker_setup *setup, enum mode_override override);
/* For mknod(): whether it is a root command's, and asks for a device. */
bool fakes_device(const struct trapped_syscall *trap);
/* Creates an empty file in place of that device, and returns the reply. */
long make_fake_device(const struct trapped_syscall *trap, int dir, const char *name);
/* Whether the syscall could put a setuid or setgid bit on a file of the host's. */
bool needs_setuid_guard(const struct spec *spec, const struct syscall_entry *entry,
			const struct seccomp_data *data);
/* The reply to a syscall that its handler has left to the kernel. */
long finish_for_root(const struct trapped_syscall *trap);

/* handle_*.c. Each returns the reply. */

typedef long syscall_handler(struct trapped_syscall *trap);
syscall_handler handle_open, handle_openat2, handle_truncate, handle_access;
syscall_handler handle_mkdir, handle_mknod, handle_symlink, handle_link, handle_unlink;
syscall_handler handle_bind;
syscall_handler handle_rename;
syscall_handler handle_attributes;
