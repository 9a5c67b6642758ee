/* The recheck: after the mask has been updated, it checks the dentries that a remount could not
 * drop because they are in use (see fsview/live/live_overlay.h). Through one of those the jail
 * could go on seeing what the rules now hide.
 *
 * Each remedy is tried only where the one before has failed: evict the name from the overlay; kill
 * the processes that hold it; stop the jail.
 *
 * The entry point is refresher_recheck() in refresh.h. This header is for recheck.c, which deals
 * with files, and recheck_directories.c. */
#pragma once

#include "base/process.h"
#include "fsview/live/holds.h"
#include "fsview/live/live_overlay.h"
#include "jail/keeper/refresh.h"

/* How long killed processes have to let go, and how often that is checked. */
#define KILL_WAIT_NS (3 * NS_PER_SECOND)
#define KILL_POLL_MS 5

#define FROZEN_HINT "A jail that is made with --frozen does not see the host's changes"

struct recheck {
	struct refresher *refresher;
	struct live_overlay live;
	struct holds holds;
	bool is_remounted;	   /* just now, so that a cached name is a held one */
	strings replaced;	   /* names whose file the host has replaced, moved or removed */
	strings replaced_in_moved; /* the same, beneath a directory of `moved` */
	VEC(pid_t) killed;	   /* a process is announced once, however much it holds */

	/* Paths of directories, each list sorted: */
	strings moved;	     /* where the host has changed one, or that was in doubt last time */
	strings need_proof;  /* those that, while held, count as stale unless proved current */
	strings cached;	     /* those of `moved` that may have outlived the remount */
	strings directories; /* those of `moved`, and all that lead to a hold */
	strings stale;	     /* those that show another host directory than their path names */
	strings removed;     /* those that the host has removed, and that are still held */
};

/* recheck.c */
/* Sets `cached`. Call it before any lookup, which would cache its name. */
void recheck_find_cached(struct recheck *recheck);
void recheck_read_holds(struct recheck *recheck);
int recheck_remount(const struct recheck *recheck, struct error *err);
/* Returns whether it has evicted any. */
bool recheck_evict_files(const struct recheck *recheck);
void recheck_kill_holder(struct recheck *recheck, const struct hold *hold, const char *reason);
/* Whether `path`, or a directory above it, is in the sorted list. */
bool path_under_any(const strings *sorted, const char *path);

/* recheck_directories.c */
/* Finds the stale directories, and tries the remedies on them. */
int recheck_directories(struct recheck *recheck, struct error *err);
/* overlayfs cannot drop a held directory that the host has removed, so it covers a new one that the
 * host makes there. This lists a notice for each in refresher->recreated. */
void recheck_explain_recreated(const struct recheck *recheck);
