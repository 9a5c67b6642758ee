/* The seccomp filters of one jail. */
#pragma once

#include "base/buf.h"
#include "config/spec.h"

struct filters {
	struct buf jail;    /* for init, and so for all */
	struct buf command; /* what the spec denies, which init itself may need. Often empty */
};

int filters_make(const struct spec *spec, bool pin_cpus, struct filters *out, struct error *err);
void filters_free(struct filters *filters);

/* The caller has set no-new-privs. Returns as seccomp(2) does. */
int filter_load(const struct buf *program, unsigned flags);
