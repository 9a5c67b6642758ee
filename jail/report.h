/* A command's outcome, for people and for programs. */
#pragma once

#include <jansson.h>

#include "jail/protocol.h"

json_t *report_json(const struct outcome *outcome);
/* Adds a sentence for each thing that the exit status does not tell. */
void report_remarks(const struct outcome *outcome, const struct command *command, strings *remarks);
