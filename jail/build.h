/* The builder: a child of init that scans the codebase, builds the root and pivots into it, while
 * init makes the network namespace and confines itself. The two halves take about as long. */
#pragma once

#include "fsview/root.h"
#include "jail/jail.h"

/* Tells the keeper how it went on `socket`. `init_loaded` is a pipe that ends once init no longer
 * needs the host's files. Returns an exit status. */
int build_jail(struct jail *jail, struct root *root, int socket, int init_loaded);
