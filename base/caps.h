/* Keeps and drops the calling thread's capabilities. A set is a mask of CAP_BIT()s, so it can name
 * only the first 32. These report by errno. */
#pragma once

#include <linux/capability.h>

#include "base/dir.h"

#define CAP_BIT(capability) (1u << (capability))

typedef VEC(gid_t) group_ids;

/* Raises `caps` in the ambient set. execve() would otherwise take them from any uid but 0. */
int caps_keep_across_exec(unsigned caps);
/* Drops privilege for good: empties the bounding set, switches to `owner` if the caller is root,
 * gives up every capability but `kept`, checks the result, and sets no_new_privs. */
int caps_drop(struct owner owner, unsigned kept);
/* The same, and root takes on these supplementary groups instead of none. */
int caps_drop_with_groups(struct owner owner, const group_ids *groups, unsigned kept);
/* For uid 0 of a user namespace: gives up every capability but `kept`, and checks the result. Those
 * stay in the bounding set too, and so outlive execve(). */
int caps_limit_root(unsigned kept);
/* For a process that has just entered a user namespace: empties each set, and checks that. */
int caps_clear(void);
int caps_set(unsigned effective, unsigned permitted);
/* Whether a thread has the capability in effect, in whichever user namespace it is in. */
bool caps_thread_has(pid_t thread, unsigned capability);
