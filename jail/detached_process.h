/* Starts the processes that outlive the client that needs them: the keeper, and a few smaller ones.
 *
 * A plain fork would keep the client's arguments, environment and heap, which can hold secrets and,
 * in a server, other tenants' requests. So each is a new exec of `stockade`, with its name as its
 * only argument and a few fixed variables. Its real arguments come in one message, DETACHED_ARGS.
 */
#pragma once

#include "jail/protocol.h"
#include "jail/store/jail.h"

#define DETACHED_SOCKET 3

/* Starts one in a session of its own, with no file descriptor but DETACHED_SOCKET, sends it `args`,
 * and returns the other end of that socket. `name` has at most 15 bytes. `pid` may be NULL. Reports
 * by errno. */
int detached_spawn(const char *name, const struct message *args, pid_t *pid);

/* The new process's first step. Arguments from another release are answered with RSP_FAILED. */
int detached_receive_args(const char *name, struct message *args);

/* These pass open directories, so a path that has since been replaced is not looked up again. */
void put_store(struct message *message, const struct store *store);
void get_store(struct message *message, struct store *store);
/* The jail arrives not loaded, and shares the sender's flock on its directory. */
void put_jail(struct message *message, const struct jail *jail);
void get_jail(struct message *message, struct store *store, struct jail *jail);
/* Opens the jail's directory anew, so that this process no longer shares a flock on it with
 * another. Reports by errno. */
int jail_unshare_dir_lock(struct jail *jail);
