/* File descriptors: scoped closing, opening without following symlinks, whole reads and writes, and
 * small text files. All of these report by errno and open with O_CLOEXEC. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buf.h"

/* The size of the largest file that read_text() reads. */
#define TEXT_MAX (16 << 20)

#define autoclose scoped(close_fd)

/* Closes *fd if it is open, and sets it to -1. Keeps errno. */
void close_fd(int *fd);

/* Moves an fd out of an autoclose variable. */
static inline int take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

/* Closes every fd above 2 that is not listed. */
int close_others(const int *keep, size_t count);

/* /proc/self/fd/N, for syscalls that take only a path. Use it as FD_PATH(fd). */
struct fd_path {
	char text[32];
};
struct fd_path fd_path(int fd);
#define FD_PATH(fd) (fd_path(fd).text)

/* openat2(), with RESOLVE_* flags in `resolve`. */
int open_resolving(int dir, const char *path, int flags, mode_t mode, uint64_t resolve);
/* Follows no symlink and stays under `dir`. The path "" is `dir` itself. */
int open_beneath(int dir, const char *path, int flags);
bool fds_are_same_file(int a, int b);
/* Resolves the path as a process chrooted to `root` would. */
int open_in_root(int root, const char *path, int flags);
/* Opens a directory for listing. Fails if the last component is a symlink. */
int open_dir(int dir, const char *name);
/* Opens a regular file under `dir` for reading. A symlink, FIFO or device is never opened. */
int open_regular(int dir, const char *path);
/* The same for the file that an O_PATH fd refers to. */
int reopen_regular(int handle);

/* Whether a lookup that follows no symlink failed because nothing is at the path. */
static inline bool leads_nowhere(int errnum)
{
	return errnum == ENOENT || errnum == ENOTDIR || errnum == ELOOP;
}

static inline bool is_out_of_space(int errnum)
{
	return errnum == ENOSPC || errnum == EDQUOT;
}

int write_all(int fd, const void *bytes, size_t size);
/* Reads until `size` bytes or the end, and returns how many came. */
ssize_t read_full(int fd, void *bytes, size_t size);
/* Appends the rest of `fd` to `out`. EFBIG past `limit` bytes. */
int read_all(int fd, size_t limit, struct buf *out);
/* Appends a whole memfd, without using the offset that it shares with its other holders. */
int pread_all(int fd, size_t limit, struct buf *out);
/* Copies from the current offset of `from` to its end. */
int copy_contents(int from, int to);

/* A memfd with these bytes, sealed so that no holder can change them. */
int sealed_memfd(const char *name, const struct buf *bytes);

/* The text of a trusted file of at most 16 MiB, less its last newline; or NULL. */
char *read_text(int dir, const char *path);
/* Writes to a file that exists, in one write(), as procfs and cgroupfs need. */
int write_setting(int dir, const char *path, const char *text);
int create_file(int dir, const char *path, mode_t mode, const char *text);
/* Fails if the file exists. It gets exactly these permissions, whatever the umask. */
int create_file_from(int dir, const char *path, mode_t mode, const struct buf *bytes);
/* Replaces a file atomically, by renaming a temporary one over it. A reader sees the old text or
 * the new, even if the writer is killed. */
int replace_file(int dir, const char *name, const char *text);
/* The same, even across a power failure. Once it returns, the new text is on disk. */
int replace_file_synced(int dir, const char *name, const char *text);
/* Whether `name` is a temporary file of those two, whose writer has died. */
bool is_stale_tmpfile(const char *name);
/* fsync() for a directory. */
int sync_dir(int dir);
/* Whether the file is there, and someone holds a flock on it. */
bool is_locked(int dir, const char *name);
/* The target of a symbolic link, or NULL. */
char *read_link(int dir, const char *path);
/* When a file was made, on the real-time clock; 0 if the file system does not say. */
uint64_t birth_time_ns(int dir, const char *name);
