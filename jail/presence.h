/* The two marks of a running jail in its directory: the keeper's socket, and a note of what would
 * have to be cleared away if the keeper were killed. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Returns the listening socket. `cgroup` may be NULL. */
int presence_announce(int jail_dir, pid_t init, const char *cgroup, struct error *err);
/* From here on the jail counts as stopped, though it may still be locked. */
void presence_withdraw(int jail_dir);
/* Init is dead, and the cgroup gone. */
void presence_forget(int jail_dir);

/* A socket to the keeper, or -1 with errno if the jail is not running. */
int presence_connect(int jail_dir);

/* For the holder of the lock. A killed keeper's lock frees before its jail's processes are dead,
 * and the kernel would let a second overlay share their layer. */
int presence_clear_remains(int jail_dir, struct error *err);
