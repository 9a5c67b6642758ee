/* A start is quick only if its processes work side by side. */
#pragma once

#include <sys/types.h>

/* Moves a new child off the caller's processor, where the scheduler tends to queue it behind its
 * busy parent. It is then free to run on any again, but must not fork until this has returned. */
void send_elsewhere(pid_t child);
