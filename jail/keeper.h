/* The process that keeps one running jail. protocol.h has the map. */
#pragma once

#include "jail/jail.h"

struct keeper_order {
	struct jail *jail;     /* locked, with its view open. The lock passes to the keeper */
	bool ends_with_client; /* for `run`: with the first client's command, or with that client */
	bool count_changes;
};

/* Forks a keeper, and returns a socket on which the caller is its first client. */
int keeper_start(const struct keeper_order *order, struct error *err);
