/* Init's steps from the owner of its namespaces to a process like any other in the jail. */
#pragma once

#include "jail/filter.h"

struct confinement {
	struct owner owner;
	bool shares_network;
	struct filters filters;
	int listener; /* set by confine(): for the broker, or -1 if the host allows none */
};

/* Lets the capabilities that confine() needs outlive one exec. Reports by errno. */
int confine_keep_powers(void);
int confine(struct confinement *confinement, struct error *err);
