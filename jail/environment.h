/* The variables that a command starts with. */
#pragma once

#include "fsview/view.h"

/* Passed on from the caller, if set. Ends in NULL. */
extern const char *const inherited_variables[];

/* Ours, then those inherited, then the spec's. */
void environment_build(const struct view *view, const char *workdir, strings *env);

/* For a program that the jail lacks: the flags that would bring in the host's, or NULL. */
char *flags_to_expose(const struct view *view, const char *program);
