/* Init's steps from the builder of a jail to a process like any other in it. */
#pragma once

#include "jail/filter.h"

struct confinement {
	struct owner owner;
	bool shares_network;
	struct filters filters;
};

/* Lets the capabilities that confine() needs outlive one exec. Reports by errno. */
int confine_keep_powers(void);
/* The current directory is the new root. */
int confine(struct confinement *confinement, struct error *err);
