/* Helpers for processes (fork, pidfds, signals, /proc) and for clocks. These report by errno. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/buf.h"

#define NS_PER_MS 1000000ull
#define NS_PER_SECOND 1000000000ull
/* File times come from a clock that lags by up to one tick, so a second change within a tick may
 * leave them as they were. */
#define CLOCK_TICK_NS (10 * NS_PER_MS)

static inline uint64_t timespec_ns(struct timespec time)
{
	return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

uint64_t monotonic_ns(void);
uint64_t realtime_ns(void);
/* A timeout for poll that ends at this time on the monotonic clock. UINT64_MAX is never. */
int milliseconds_until(uint64_t due_ns);
void sleep_ms(unsigned milliseconds);

/* `digits` random hexadecimal digits, at most 16. */
char *random_hex(unsigned digits);

/* Like fork, but into new namespaces (CLONE_NEW* flags), and the parent gets a pidfd. It bypasses
 * libc, so the caller must have one thread, and the child must start none before it calls exec. */
pid_t fork_into(uint64_t namespaces, int *pidfd);
/* The same by clone3, which a container may refuse, and the child is born in the cgroup whose
 * directory is open. `pidfd` may be NULL. */
pid_t fork_into_cgroup(int cgroup, uint64_t namespaces, int *pidfd);
/* libc's own fork, so that the child can have threads, and the parent gets a pidfd. */
pid_t fork_watched(int *pidfd);
int pidfd_signal(int pidfd, int signal);
/* Waits for a child whose exit status is 0 or an errno. One that a signal killed gives EINTR. */
int wait_for_errno(pid_t child);

/* Together with the pid, this identifies a process even after pids are reused. 0 if there is no
 * such process. */
uint64_t process_start_time(pid_t pid);
/* Kills the process, if that is still the one with this pid, and waits until it is dead. */
int process_end(pid_t pid, uint64_t start_time);

/* Runs a program from PATH and appends its output to `out`. Returns its exit status, or -1. */
int run_program(const char *const argv[], struct buf *out);

/* Daemonises the caller: a new session, the root directory, default signal handling, /dev/null for
 * the standard streams, and no other file descriptor but those listed. No one can then be left
 * waiting for this process to close a pipe. */
int process_detach(const int *keep, size_t count);
void unblock_signals(void);
/* SIGTERM, SIGINT and SIGHUP. */
sigset_t ending_signals(void);

/* The number after `key` at the start of a line of /proc or cgroup text, or 0. */
uint64_t keyed_number(const char *text, const char *key);
/* A field of /proc/PID/stat, counted as its manual page does; or 0. */
uint64_t stat_field(const char *text, int number);

/* Changes what ps shows. It overwrites argv, and the title is cut to the room that argv took. */
void process_retitle(const char *title);

/* Raises RLIMIT_NOFILE to its hard limit. A walk through many layers holds a file descriptor for
 * each layer at every level. */
void raise_file_limit(void);

/* For a new child: has the kernel kill it when `parent` dies. Fails with ESRCH if that has happened
 * already, as no signal would come then. */
int die_with_parent(pid_t parent);
