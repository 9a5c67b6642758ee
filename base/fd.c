#include "base/fd.h"

#include <limits.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include "base/error.h"

#define RESOLVE_TRIES 64

void close_fd(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(take_fd(fd));
	errno = saved;
}

/* The lowest listed fd that is at least `first`, or UINT_MAX. */
static unsigned next_kept(const int *keep, size_t count, unsigned first)
{
	unsigned next = UINT_MAX;

	for (size_t i = 0; i < count; i++)
		if (keep[i] >= (int)first && (unsigned)keep[i] < next)
			next = (unsigned)keep[i];
	return next;
}

int close_others(const int *keep, size_t count)
{
	unsigned first = STDERR_FILENO + 1;

	for (;;) {
		unsigned kept = next_kept(keep, count, first);

		if (kept > first && close_range(first, kept - 1, 0) < 0)
			return -1;
		if (kept == UINT_MAX)
			return 0;
		first = kept + 1;
	}
}

struct fd_path fd_path(int fd)
{
	struct fd_path path;

	snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
	return path;
}

int open_resolving(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
	struct open_how how = {
		.flags = (unsigned)flags | O_CLOEXEC,
		.mode = mode,
		.resolve = resolve,
	};
	int tries = 0;
	int fd;

	/* libc's open() adds this by itself. A 32-bit kernel needs it for a file of 2 GB or more.
	 */
	if (!(flags & O_PATH))
		how.flags |= O_LARGEFILE;
	/* With RESOLVE_BENEATH or RESOLVE_IN_ROOT, a ".." gives EAGAIN if any rename or mount on
	 * the machine raced with the lookup. */
	do
		fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
	while (fd < 0 && errno == EAGAIN && ++tries < RESOLVE_TRIES);
	return fd;
}

/* The kernel takes at most PATH_MAX bytes at once, so a longer path is opened in pieces. */
int open_beneath(int dir, const char *path, int flags)
{
	const char *slash = strlen(path) < PATH_MAX ? NULL : memrchr(path, '/', PATH_MAX);
	autofree char *start = NULL;
	autoclose int middle = -1;

	if (!slash || slash == path)
		return open_resolving(dir, *path ? path : ".", flags, 0,
				      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	start = xstrndup(path, (size_t)(slash - path));
	middle = open_beneath(dir, start, O_PATH | O_DIRECTORY);
	return middle < 0 ? -1 : open_beneath(middle, slash + strspn(slash, "/"), flags);
}

int open_in_root(int root, const char *path, int flags)
{
	return open_resolving(root, path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

int open_dir(int dir, const char *name)
{
	return openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int open_regular(int dir, const char *path)
{
	autoclose int handle = open_beneath(dir, path, O_PATH);

	return handle < 0 ? -1 : reopen_regular(handle);
}

int reopen_regular(int handle)
{
	struct stat st;

	if (fstat(handle, &st) < 0)
		return -1;
	if (!S_ISREG(st.st_mode))
		return fail_with(S_ISDIR(st.st_mode) ? EISDIR : EINVAL);
	/* Without O_NONBLOCK, a jailed process could stall this open by holding a lease on the
	 * file. */
	return open(FD_PATH(handle), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int write_all(int fd, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, size - done));

		if (n < 0)
			return -1;
		done += (size_t)n;
	}
	return 0;
}

ssize_t read_full(int fd, void *bytes, size_t size)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)bytes + done, size - done));

		if (n < 0)
			return -1;
		if (n == 0)
			break;
		done += (size_t)n;
	}
	return (ssize_t)done;
}

int read_all(int fd, size_t limit, struct buf *out)
{
	for (size_t total = 0;;) {
		size_t step = total + 2048; /* so the buffer about doubles each time */
		ssize_t n = read_full(fd, buf_room(out, step), step);

		buf_resize(out, out->length + (n > 0 ? (size_t)n : 0));
		if (n < 0)
			return -1;
		total += (size_t)n;
		if (total > limit)
			return fail_with(EFBIG);
		if ((size_t)n < step)
			return 0;
	}
}

int copy_contents(int from, int to)
{
	ssize_t n;

	do
		n = TEMP_FAILURE_RETRY(sendfile(to, from, NULL, 1 << 30));
	while (n > 0);
	return (int)n;
}

char *read_text(int dir, const char *path)
{
	autoclose int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
	scoped(buf_free) struct buf text = { 0 };

	if (fd < 0 || read_all(fd, TEXT_MAX, &text) < 0)
		return NULL;
	if (text.length && text.data[text.length - 1] == '\n')
		buf_resize(&text, text.length - 1);
	return buf_take(&text);
}

static int open_and_write(int dir, const char *path, int flags, mode_t mode, const char *text)
{
	autoclose int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | flags, mode);

	if (fd < 0)
		return -1;
	return write_all(fd, text, strlen(text));
}

int write_setting(int dir, const char *path, const char *text)
{
	return open_and_write(dir, path, 0, 0, text);
}

int create_file(int dir, const char *path, mode_t mode, const char *text)
{
	return open_and_write(dir, path, O_CREAT | O_TRUNC | O_NOFOLLOW, mode, text);
}

int create_file_from(int dir, const char *path, mode_t mode, const struct buf *bytes)
{
	autoclose int fd = openat(dir, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0)
		return -1;
	if (write_all(fd, buf_text(bytes), bytes->length) < 0)
		return -1;
	return fchmod(fd, mode & ALLPERMS);
}

static int discard_tmpfile(int dir, const char *tmp_name)
{
	int errnum = errno;

	unlinkat(dir, tmp_name, 0);
	return fail_with(errnum);
}

/* The temporary file is .NAME.PID, which is_stale_tmpfile() relies on. */
static int write_and_rename(int dir, const char *name, const char *text, int flags)
{
	autofree char *tmp_name = xformat(".%s.%d", name, getpid());

	if (open_and_write(dir, tmp_name, O_CREAT | O_TRUNC | O_NOFOLLOW | flags, 0600, text) < 0)
		return discard_tmpfile(dir, tmp_name);
	if (renameat(dir, tmp_name, dir, name) < 0)
		return discard_tmpfile(dir, tmp_name);
	return 0;
}

int replace_file(int dir, const char *name, const char *text)
{
	return write_and_rename(dir, name, text, 0);
}

int replace_file_synced(int dir, const char *name, const char *text)
{
	if (write_and_rename(dir, name, text, O_SYNC) < 0)
		return -1;
	return sync_dir(dir);
}

bool is_stale_tmpfile(const char *name)
{
	const char *dot;
	char *end;
	long writer;

	if (*name != '.')
		return false;
	dot = strrchr(name + 1, '.');
	if (!dot)
		return false;
	writer = strtol(dot + 1, &end, 10);
	if (writer <= 0 || *end)
		return false;
	return kill((pid_t)writer, 0) < 0 && errno == ESRCH;
}

int sync_dir(int dir)
{
	/* EINVAL comes from a file system that cannot sync a directory. */
	if (fsync(dir) < 0 && errno != EINVAL)
		return -1;
	return 0;
}

bool is_locked(int dir, const char *name)
{
	autoclose int file = openat(dir, name, O_RDONLY | O_CLOEXEC);

	return file >= 0 && flock(file, LOCK_EX | LOCK_NB) < 0;
}

char *read_link(int dir, const char *path)
{
	char target[PATH_MAX];
	ssize_t length = readlinkat(dir, path, target, sizeof target);

	if (length < 0)
		return NULL;
	return xstrndup(target, (size_t)length);
}

uint64_t birth_time_ns(int dir, const char *name)
{
	struct statx st;

	if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BTIME, &st) < 0)
		return 0;
	if (!(st.stx_mask & STATX_BTIME))
		return 0;
	return (uint64_t)st.stx_btime.tv_sec * 1000000000 + st.stx_btime.tv_nsec;
}

int sealed_memfd(const char *name, const struct buf *bytes)
{
	const int seals = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
	autoclose int file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (file < 0)
		return -1;
	if (write_all(file, bytes->data, bytes->length) < 0)
		return -1;
	if (fcntl(file, F_ADD_SEALS, seals) < 0)
		return -1;
	return take_fd(&file);
}

int pread_all(int fd, size_t limit, struct buf *out)
{
	size_t start = out->length, size;
	struct stat st;
	ssize_t got;

	if (fstat(fd, &st) < 0)
		return -1;
	if ((uint64_t)st.st_size > limit)
		return fail_with(EFBIG);
	size = (size_t)st.st_size;
	got = pread(fd, buf_room(out, size), size, 0);
	if (got < 0)
		return -1;
	buf_resize(out, start + (size_t)got);
	return (size_t)got == size ? 0 : fail_with(EIO);
}

bool fds_are_same_file(int a, int b)
{
	struct stat first, second;

	return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}
