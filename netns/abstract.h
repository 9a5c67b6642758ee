/* Abstract unix sockets belong to a network namespace, so sharing the host's shares them too: the
 * X server's, for one. Since Linux 6.12, Landlock can keep a jail to those that it made itself. */
#pragma once

#include <stdbool.h>

bool abstract_sockets_can_be_scoped(void);
/* For init, after no-new-privs. Succeeds where the kernel cannot do it. Reports by errno. */
int abstract_sockets_scope(void);
