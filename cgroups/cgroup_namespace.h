/* Makes a cgroup namespace whose root is a cgroup that the caller is not in.
 *
 * Init stays outside the jail's cgroup, and unshare() would root the namespace at init's own.
 * /proc/self/cgroup would then give commands a path such as "/../stockade-ID/command-1", which
 * leads to nothing under /sys/fs/cgroup.
 *
 * Moving a process to a cgroup waits for an RCU grace period, so a command is better born in its
 * own, by CLONE_INTO_CGROUP. Under nsdelegate, which systemd sets, the kernel allows that only if
 * the parent's cgroup lies within the parent's cgroup namespace. So init must not be in the
 * namespace, and each command has to enter it. That takes CAP_SYS_ADMIN, which init does not have.
 * The namespace therefore belongs to a user namespace beneath the jail's, which has the same ids
 * and owns nothing else. A command enters both, and then drops its capabilities again.
 *
 * The cgroup at `path` must have no controller enabled for its children yet, or it could hold no
 * process. The functions report by errno. */
#pragma once

/* Both are -1 if commands inherit init's. */
struct command_namespaces {
	int user;
	int cgroup;
};

#define NO_COMMAND_NAMESPACES ((struct command_namespaces){ .user = -1, .cgroup = -1 })

/* Makes the two namespaces for children of the caller, who must keep its effective uid. */
int command_namespaces_make(const char *path, struct command_namespaces *out);
/* Leaves the caller with no capability. */
int command_namespaces_enter(const struct command_namespaces *namespaces);
void command_namespaces_close(struct command_namespaces *namespaces);

/* The alternative: moves the caller itself into such a cgroup namespace, and leaves it in its own
 * cgroup. Its children then have to move to theirs. */
int cgroup_namespace_enter(const char *path);
