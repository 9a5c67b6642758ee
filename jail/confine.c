#include "jail/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "netns/abstract.h"

static const int needed_powers[] = { CAP_SYS_ADMIN, CAP_SETPCAP, CAP_SETUID, CAP_SETGID };

typedef struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];

static int capability_call(int call, capabilities sets)
{
	return (int)syscall(
		call, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 }, sets);
}

int confine_keep_powers(void)
{
	capabilities sets = { 0 };

	if (capability_call(SYS_capget, sets) < 0)
		return -1;
	array_each(power, needed_powers)
		sets[0].inheritable |= 1u << *power;
	if (capability_call(SYS_capset, sets) < 0)
		return -1;
	array_each(power, needed_powers)
		if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, *power, 0, 0) < 0)
			return -1;
	return 0;
}

/* The old root ends up on top of the new one, and is detached from there. */
static int pivot(struct confinement *confinement)
{
	(void)confinement;
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return -1;
	return chdir("/");
}

/* Without this, uid 0 would get every capability back at its next exec. */
static int empty_bounding_set(struct confinement *confinement)
{
	(void)confinement;
	for (int power = 0; prctl(PR_CAPBSET_DROP, power, 0, 0, 0) == 0;)
		power++;
	return errno == EINVAL ? 0 : -1;
}

/* An ordinary user is who they are already, and may not shed their groups. */
static int become_user(struct confinement *confinement)
{
	struct owner owner = confinement->owner;

	if (geteuid() != 0)
		return 0;
	if (setgroups(0, NULL) < 0 && (errno != EPERM || owner.uid != 0))
		return -1;
	if (setresgid(owner.gid, owner.gid, owner.gid) < 0)
		return -1;
	return setresuid(owner.uid, owner.uid, owner.uid);
}

static int drop_capabilities(struct confinement *confinement)
{
	capabilities sets = { 0 };

	(void)confinement;
	if (capability_call(SYS_capset, sets) < 0 || capability_call(SYS_capget, sets) < 0)
		return -1;
	array_each(set, sets)
		if (set->effective || set->permitted || set->inheritable)
			return fail_with(EPERM);
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/* Commands have init's uid, and could otherwise trace it or take its socket. */
static int shut_out_commands(struct confinement *confinement)
{
	(void)confinement;
	return prctl(PR_SET_DUMPABLE, 0) < 0 ? -1 : prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static int scope_sockets(struct confinement *confinement)
{
	return confinement->shares_network ? abstract_sockets_scope() : 0;
}

static int load_filter(struct confinement *confinement)
{
	return filter_load(&confinement->filters.jail, 0);
}

int confine(struct confinement *confinement, struct error *err)
{
	static const struct {
		const char *name;
		int (*run)(struct confinement *);
	} steps[] = {
		{ "pivot into the new root", pivot },		  /* needs CAP_SYS_ADMIN */
		{ "empty the bounding set", empty_bounding_set }, /* needs CAP_SETPCAP */
		{ "change user", become_user },			  /* may clear the capabilities */
		{ "drop capabilities", drop_capabilities },	  /* reads them back */
		{ "protect init", shut_out_commands }, /* a change of user undoes both parts */
		{ "shut out the host's abstract sockets", scope_sockets }, /* needs no-new-privs */
		{ "load the seccomp filter", load_filter }, /* last: it forbids the first */
	};

	array_each(step, steps)
		if (step->run(confinement) < 0)
			return fail_errno(err, "%s", step->name);
	return 0;
}
