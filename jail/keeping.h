/* The keeper's state, shared by keeper.c (start, loop and end) and duties.c (requests, commands).
 */
#pragma once

#include "jail/keeper.h"
#include "jail/launch.h"
#include "jail/protocol.h"
#include "jail/watchdog.h"
#include "netns/network.h"

struct running {
	uint64_t id;
	int cgroup; /* or -1 */
	uint64_t started_ns, deadline_ns;
	bool has_exited;
	struct outcome outcome;
};

struct keeper {
	struct keeper_order order;
	struct governor governor;
	struct init_handle init;
	struct watchdog watchdog;
	struct network network;
	int listener, signals, log;
	int owner; /* the first client, with whom the jail ends */
	VEC(int) visitors;
	struct running command; /* its id is 0 until there is one */
	bool processes_dead;
	bool is_ending;
};

void keeper_hear_owner(struct keeper *keeper);
/* False once the visitor is done with. */
bool keeper_hear_visitor(struct keeper *keeper, int visitor);
void keeper_hear_init(struct keeper *keeper);
/* When keeper_check_limits next has work, on the monotonic clock. UINT64_MAX if never. */
uint64_t keeper_next_check(const struct keeper *keeper);
void keeper_check_limits(struct keeper *keeper);
/* Completes the command's outcome, once its processes are dead. */
void keeper_settle_outcome(struct keeper *keeper);
