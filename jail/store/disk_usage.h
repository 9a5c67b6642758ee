/* The storage that a jail keeps alive, which is what its disk limit bounds: its upper, its lower
 * layers, and those of every snapshot. A file counts once, however many of these share it, and
 * base versions do not count. What cannot be read is left out, so call enter_userns_for_layers()
 * first. */
#pragma once

#include "jail/store/jail.h"

uint64_t disk_usage(const struct jail *jail);
uint64_t disk_usage_of_upper(const struct jail *jail);
/* Adds that to *bytes, and reports by errno if it could not measure all of it. */
int disk_usage_add_upper(const struct jail *jail, uint64_t *bytes);
/* All but the upper. While the jail runs, it changes only when snapshot_stamp() does. */
uint64_t disk_usage_of_lowers(const struct jail *jail);

/* Fails with ERR_OVER_DISK_LIMIT if adding `layer_list`, which may be NULL, and `more` bytes would
 * put the jail over its limit. `what` names the addition for the error. */
int disk_check_room(const struct jail *jail, const struct layer_list *layer_list, uint64_t more,
		    const char *what, struct error *err);
