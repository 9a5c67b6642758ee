/* Carries out a view, in the jail's own mount namespace. */
#pragma once

#include "fsview/view.h"

struct root {
	int root;      /* ready for pivot_root */
	int stage;     /* a tmpfs that the jail will not see */
	int workspace; /* the overlay, writable even where the jail's view of it is not */
};

/* The current directory is the jail's own, with its layer prepared. */
int root_build(const struct view *view, struct root *out, struct error *err);
