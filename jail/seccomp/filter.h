/* A seccomp filter as a list of rules, which libseccomp compiles to BPF.
 *
 * libseccomp takes time that is quadratic in the number of rules: for the allow-list, a fifth of a
 * jail's start. So its output is kept in the filter cache, with the whole list of rules as the key.
 */
#pragma once

#include <seccomp.h>

#include "base/buf.h"

#define FILTER_CACHE_DIR "filters"
#define NO_FILTER_CACHE (-1) /* in place of the state directory */
#define FILTER_CONDITIONS_MAX 2

struct filter {
	uint32_t default_action;
	/* For a filter that names many syscalls. As it loads a filter, the kernel runs it once for
	 * every syscall number to cache the verdicts, which is much faster on a tree. */
	bool is_binary_tree;
	struct buf rules;
	struct buf prologue; /* BPF instructions that run first, and return or fall through */
};

/* The rule applies when all of the conditions hold. A negative number is libseccomp's for a syscall
 * that it or this architecture lacks, and adds nothing. */
void filter_add_rule(struct filter *filter, uint32_t action, int number, unsigned count,
		     const struct scmp_arg_cmp *conditions);
/* Appends the program to a filter stack (compile.h). `state` is open on the state directory, as
 * its path may since have come to lead elsewhere. Reports by errno. */
int filter_compile(const struct filter *filter, int state, struct buf *stack);
void filter_free(struct filter *filter);
