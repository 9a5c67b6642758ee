/* Tells which command a process belongs to, with no cgroup and whatever became of its parents.
 *
 * The mark is the hard RLIMIT_LOCKS, which Linux has not enforced since 2.4. Children inherit it,
 * and a command's seccomp filter keeps it from changing it. A limit can only be lowered, so later
 * tags are lower limits: init can then move a session's shell on to the tag of its next call. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define TAG_CALL_BITS 24
#define TAG_LAST_CALL ((1u << TAG_CALL_BITS) - 1)

static inline uint64_t make_tag(uint64_t command, uint64_t call)
{
	return command << TAG_CALL_BITS | call;
}

static inline uint64_t tag_command(uint64_t tag)
{
	return tag >> TAG_CALL_BITS;
}

/* 0 is the caller. Reports by errno. */
int tag_set(pid_t pid, uint64_t tag);
/* From the text of /proc/PID/limits. 0 if it has none. */
uint64_t tag_in_limits(const char *limits);

struct tag_range {
	uint64_t first, last;
};

/* For init. Signals each process with such a tag but `spared`. After SIGKILL, they are dead. */
void tag_signal(struct tag_range range, pid_t spared, int number);
