/* Notices what the host changes in a live directory, with an inotify watch on each directory in it.
 * Where inotify's limits are used up, it compares listings of the whole tree instead. The results
 * accumulate in the struct, and the keeper clears them as it acts on them. */
#pragma once

#include "fsview/root/mount_plan.h"

/* Further new names are not recorded. */
#define WATCH_CREATED_MAX 10000

struct watch {
	int fd; /* inotify; -1 until it starts, and if its limits are used up */
	bool has_started;
	strings unwatched; /* the trees that watch_start() has yet to reach */
	VEC(char *) paths; /* by watch descriptor */

	/* The results: */
	bool is_stale;	  /* the overlay may have cached something that has changed */
	bool needs_scan;  /* the mask may be out of date */
	strings deleted;  /* files that the host has removed or renamed away */
	strings written;  /* files that the host has made, or whose ctime it has moved */
	strings arrived;  /* directories that the host has renamed to these paths */
	strings created;  /* names that led to nothing before */
	strings replaced; /* names that no longer lead to the file that they did */
	strings moved;	  /* where a directory has left or arrived; "" for unknown changes */
	strings departed; /* directories renamed away; without inotify, deleted ones too */

	/* Without inotify, the last listing: each entry as INODE/PATH, sorted. */
	strings directories, files;
};

/* Starts adding watches, or goes on with that, until `until_ns` on the monotonic clock. If it adds
 * any, it sets `is_stale` and `needs_scan`, as earlier changes went unreported. */
void watch_start(struct watch *watch, const struct mount_plan *plan, uint64_t until_ns);
/* Reads the queued events. Without inotify it lists every directory, and sets both flags. */
void watch_read(struct watch *watch, const struct mount_plan *plan);
