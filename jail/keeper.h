/* The process that keeps one running jail. protocol.h has the map. */
#pragma once

#include "jail/jail.h"

/* What becomes of the jail once its first client's command has ended, or that client has. */
enum retention {
	KEEP_ALWAYS,
	KEEP_IF_CHANGED,
	KEEP_NEVER,
};

struct keeper_order {
	struct jail *jail; /* locked. The lock passes to the keeper */
	struct view *view; /* opened, and not yet scanned */
	enum retention retention;
	bool count_changes;
};

/* Forks a keeper, and returns a socket on which the caller is its first client. The keeper answers
 * with notices, and then TELL_READY or TELL_FAILED. */
int keeper_start(const struct keeper_order *order, struct error *err);
