#include "cli/pump.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/fd.h"

#define CHUNK 65536
#define HEAVY_STREAM (4 << 20)
#define WIDE_PIPE (512 << 10)
/* More than a terminal's buffers hold. */
#define TERMINAL_BACKLOG (2 * CHUNK)

struct pump pump_between(int from, int to, bool may_splice)
{
	struct pump pump = { from, to, PUMP_WRITE, from >= 0 && to >= 0 };
	struct stat st;

	/* Not to a file: splice does not lock the offset, which others may share. */
	if (pump.is_active && fstat(to, &st) == 0)
		pump.method = S_ISSOCK(st.st_mode)		   ? PUMP_SEND
			      : S_ISFIFO(st.st_mode) && may_splice ? PUMP_SPLICE
								   : PUMP_WRITE;
	return pump;
}

struct pollfd pump_wants(const struct pump *pump)
{
	if (!pump->is_active)
		return (struct pollfd){ -1 };
	return pump->awaits_room ? (struct pollfd){ pump->to, POLLOUT }
				 : (struct pollfd){ pump->from, POLLIN };
}

static bool should_retry(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static size_t step_by_splice(struct pump *pump)
{
	ssize_t moved = splice(pump->from, NULL, pump->to, NULL, 1 << 20, SPLICE_F_NONBLOCK);

	/* EAGAIN does not say which end, but the one that we waited for was ready. */
	pump->awaits_room = should_retry(moved) && !pump->awaits_room;
	pump->is_active = moved > 0 || should_retry(moved);
	pump->error = moved < 0 && !pump->is_active ? errno : 0;
	return moved > 0 ? (size_t)moved : 0;
}

static size_t fill(struct pump *pump)
{
	ssize_t size;

	/* Not zeroed, as that would fault in pages that most streams never use. */
	pump->held = pump->held ?: grow_array(NULL, &(size_t){ 0 }, CHUNK, 1);
	size = read(pump->from, pump->held, CHUNK);
	pump->is_active = size > 0 || should_retry(size);
	pump->start = 0;
	pump->end = size > 0 ? (size_t)size : 0;
	return pump->end;
}

static void flush(struct pump *pump)
{
	const char *bytes = pump->held + pump->start;
	size_t size = pump->end - pump->start;
	ssize_t written = pump->method == PUMP_SEND ? send(pump->to, bytes, size, MSG_DONTWAIT)
						    : write(pump->to, bytes, size);

	if (written >= 0)
		pump->start += (size_t)written;
	else if (!should_retry(written))
		pump->error = errno;
	pump->is_active = !pump->error;
	pump->awaits_room = pump->start < pump->end;
}

static size_t step_by_copy(struct pump *pump)
{
	size_t taken = pump->awaits_room ? 0 : fill(pump);
	if (pump->start < pump->end)
		flush(pump);
	return taken;
}

/* Wider pipes mean fewer turns for all three processes. They count against a limit for each user,
 * so only a heavy stream gets them. */
static void widen(int fd)
{
	int size = fcntl(fd, F_GETPIPE_SZ);

	if (size >= 0 && size < WIDE_PIPE)
		fcntl(fd, F_SETPIPE_SZ, WIDE_PIPE);
}

size_t pump_step(struct pump *pump)
{
	size_t taken = pump->method == PUMP_SPLICE ? step_by_splice(pump) : step_by_copy(pump);

	if (pump->moved < HEAVY_STREAM && (pump->moved += taken) >= HEAVY_STREAM) {
		widen(pump->from);
		widen(pump->to);
	}
	return taken;
}

/* Only so much, as a process in the background may go on writing for ever. */
void pump_drain(struct pump *pump)
{
	int backlog = TERMINAL_BACKLOG;

	if (!pump->is_active || (!isatty(pump->from) && ioctl(pump->from, FIONREAD, &backlog) < 0))
		return;
	for (size_t taken = 0;
	     pump->is_active && (taken < (size_t)backlog || pump->start < pump->end);) {
		struct pollfd wanted = pump_wants(pump);

		if (poll(&wanted, 1, pump->awaits_room ? -1 : 0) <= 0)
			return;
		taken += pump_step(pump);
	}
}

void pump_free(struct pump *pump)
{
	free(take(pump->held));
}
