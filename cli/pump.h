/* Moves bytes one way between two descriptors, without making either of ours non-blocking: other
 * processes share those. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

struct pump {
	int from, to;
	enum {
		PUMP_WRITE,
		PUMP_SEND,
		PUMP_SPLICE
	} method;
	bool is_active;
	bool awaits_room;
	int error; /* the errno of the write that stopped it */
	char *held;
	size_t start, end;
	size_t moved; /* counted only until the stream is heavy */
};

/* `may_splice` is for pipes from the jail. Nothing is spliced in: that would lend it host pages. */
struct pump pump_between(int from, int to, bool may_splice);
/* What to wait for before the next step. */
struct pollfd pump_wants(const struct pump *pump);
/* Returns how many bytes it took from its source. At either end's close, it turns inactive. */
size_t pump_step(struct pump *pump);
/* Passes on what its non-blocking source holds now, however long the reader takes. */
void pump_drain(struct pump *pump);
void pump_free(struct pump *pump);
