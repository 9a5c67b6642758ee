/* Processes of this host, and time. These report by errno. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#include "base/buf.h"

#define NS_PER_MS 1000000ull
#define NS_PER_SECOND 1000000000ull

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

/* fork, into new namespaces, with a pidfd for the parent. */
pid_t fork_into(uint64_t namespaces, int *pidfd);
/* The same by libc's own fork, so that the child can have threads. */
pid_t fork_watched(int *pidfd);
int pidfd_signal(int pidfd, int signal);

/* With its pid, this tells a process from every other since boot. 0 if there is no such process. */
uint64_t process_start_time(pid_t pid);
/* Kills the process, if that is still the one with this pid, and waits until it is dead. */
int process_end(pid_t pid, uint64_t start_time);

/* Runs a program from PATH and appends its output to `out`. Returns its exit status, or -1. */
int run_program(const char *const argv[], struct buf *out);

/* Leaves the caller's session, terminal, directory and signal settings, and all its descriptors but
 * those listed, so that no one waits for this process by way of a pipe. */
int process_detach(const int *keep, size_t count);
void unblock_signals(void);
/* SIGTERM, SIGINT and SIGHUP. */
sigset_t ending_signals(void);

/* The number after `key` at the start of a line of /proc or cgroup text, or 0. */
uint64_t keyed_number(const char *text, const char *key);
/* A field of /proc/PID/stat, counted as its manual page does; or 0. */
uint64_t stat_field(const char *text, int number);

/* Changes what ps shows, as far as the arguments leave room. They are lost. */
void process_retitle(const char *title);

/* A walk through many layers holds a descriptor for each, at every level. */
void raise_file_limit(void);
