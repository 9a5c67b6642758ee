/* Refuses --nested on a host that would let a command mount sysfs.
 *
 * The kernel lets a user namespace mount sysfs if its mount namespace has a whole one already, even
 * where no process can reach it. pivot_root() takes away only the mounts beneath the host's root.
 * If that root was mounted on an earlier one, such as an initramfs that still has its /sys, those
 * mounts stay in the jail's namespace, and can be neither listed nor removed. */
#pragma once

#include "base/error.h"

/* For a process that has pivoted into the jail's root, and has every capability. It leaves the
 * caller in new mount and network namespaces, with an empty root. */
int covered_sysfs_check(struct error *err);
