/* A mounted workspace, seen both through the overlay and layer by layer.
 *
 * overlayfs binds a directory to its layers when it is first looked up, and keeps that binding for
 * as long as anything holds the directory or something in it. A remount drops only the rest. So
 * after the host has changed the codebase, a held name can be stale in three ways:
 *
 *   - a file still leads to the inode that the host has replaced;
 *   - a directory still leads into the host's directory, wherever that has been moved;
 *   - a directory lacks the mask, which had nothing to hide there at the time.
 *
 * stale.c finds such directories, evict.c and hide_unmasked.c remove names, and the keeper's
 * recheck (jail/keeper/recheck.h) directs them. docs/internals/live-directories.md has an overview.
 */
#pragma once

#include "fsview/root/root.h"

struct live_overlay {
	const struct mount_plan *mount_plan;
	int jail_dir;
	int mount; /* writable, whatever the jail's own mount is */
	int mask;
	struct overlay_reader layers; /* the jail's own: the upper, then the committed ones */
};

/* With xino, overlayfs puts the layer's file system in the high bits of an inode number. */
static inline bool is_same_inode(ino_t through_overlay, ino_t in_layer)
{
	return (uint32_t)through_overlay == (uint32_t)in_layer;
}

/* stale.c */
enum directory_state {
	DIRECTORY_CURRENT,  /* it is absent, or is what a new lookup would give */
	DIRECTORY_REMOVED,  /* its host directory has been removed, and can never have an entry */
	DIRECTORY_UNPROVEN, /* it shows nothing wrong, but nothing in it tells where it leads */
	DIRECTORY_STALE,    /* it shows an entry that does not belong at its path */
};

/* `dir` is any file descriptor of the overlay's directory that claims to be at `path`. */
enum directory_state directory_inspect(const struct live_overlay *live, int dir, const char *path);
/* Whether any file beneath it is neither the jail's own nor a placeholder. True if unknown. */
bool directory_shows_host_file(const struct live_overlay *live, int dir, const char *path);
/* overlay_reader_enter() for each component of a path. */
int enter_path(const struct overlay_reader *parent, const char *path, struct overlay_reader *out);
/* Makes overlayfs list the directory again, though a process has it open. Reports by errno. */
int directory_reread(int dir);
/* Whether the kernel has the name cached. Just after a remount, that means that it is held. If it
 * has cached that there is no such name, the result is false with ENOENT. */
bool is_cached(int dir, const char *path);

/* evict.c */
/* Whether the jail's layers have a file at this path, or delete it. True if that is unknown. */
bool is_changed_by_jail(const struct live_overlay *live, const char *path);
/* Whether the name leads to a file that was the host's, and that the host no longer has there. */
bool is_outdated_file(const struct live_overlay *live, const char *path, struct stat *seen);
/* Evicts the name if it leads to this inode, which the host no longer has there. */
bool evict_file(const struct live_overlay *live, const char *path, ino_t inode);
/* Evicts a directory, unless the jail has written in it. `known` is sorted, and may name
 * directories beneath it that no listing shows any more. */
void evict_directory(const struct live_overlay *live, const char *path, const strings *known);

/* hide_unmasked.c */
/* Deletes each file of the host's that shows although the mask covers it, and adds its path to
 * `deletions`. Paths that cannot be looked up for now go to `blocked`. */
int hide_unmasked(const struct live_overlay *live, strings *deletions, strings *blocked,
		  struct error *err);
