#include "fsview/root/covered_sysfs.h"

#include <sched.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/userns.h"
#include "fsview/root/internal.h"

/* The jail's own mounts must not count, as the user may have given it the host's /sys. */
static int enter_empty_root(struct error *err)
{
	autoclose int root = mount_tmpfs_at(AT_FDCWD, "");

	if (root < 0)
		return fail_errno(err, "mount a root in which to try sysfs");
	if (fchdir(root) < 0)
		return fail_errno(err, "enter the root in which to try sysfs");
	if (syscall(SYS_pivot_root, ".", ".") < 0)
		return fail_errno(err, "pivot into the root in which to try sysfs");
	if (umount2(".", MNT_DETACH) < 0)
		return fail_errno(err, "detach the copy of the jail's root");
	return 0;
}

static int expect_refusal(unsigned attributes, struct error *err)
{
	autoclose int sysfs = mnt_new("sysfs", NULL, attributes);

	if (sysfs < 0 && (errno == EPERM || errno == EACCES || errno == ENODEV))
		return 0;
	if (sysfs < 0)
		return fail_errno(err, "find out whether a command could mount sysfs");
	error_set(err, 0,
		  "--nested cannot be used on this host, because a command could mount sysfs: "
		  "one is still mounted in an earlier root that the host's root covers");
	return fail_hint(err, "Have the initramfs, or the container's runtime, move or unmount "
			      "/sys before it switches to the new root");
}

int covered_sysfs_check(struct error *err)
{
	/* A new mount has to be read-only if the old one is, and to match its atime flags. */
	static const unsigned atimes[] = { MOUNT_ATTR_RELATIME, MOUNT_ATTR_NOATIME,
					   MOUNT_ATTR_STRICTATIME };

	/* Only the owner of a network namespace may mount its sysfs. */
	if (unshare(CLONE_NEWNS | CLONE_NEWNET) < 0) {
		error_set(err, errno, "cannot make the namespaces in which to try sysfs");
		return userns_explain_refusal(err);
	}
	if (enter_empty_root(err) < 0)
		return -1;
	array_each(atime, atimes) {
		if (expect_refusal(MOUNT_ATTR_RDONLY | *atime, err) < 0)
			return -1;
		if (expect_refusal(MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODIRATIME | *atime, err) < 0)
			return -1;
	}
	return 0;
}
