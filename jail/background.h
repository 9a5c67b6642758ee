/* What a client does around an operation on a jail's layers. */
#pragma once

#include "jail/store.h"

/* Lets us read whatever a jail wrote, whatever its mode. Without it, most things still work. */
void reach_own_files(void);
/* Frees what is no longer needed, in a process that outlives us. */
void collect_in_background(const struct store *store);
