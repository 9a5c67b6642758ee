#include "base/caps.h"

#include <grp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

/* Capabilities 0 to 31, then 32 to 63. */
typedef struct __user_cap_data_struct cap_sets[_LINUX_CAPABILITY_U32S_3];

static int get_caps(cap_sets sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return (int)syscall(SYS_capget, &header, sets);
}

static int set_caps(const cap_sets sets)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return (int)syscall(SYS_capset, &header, sets);
}

int caps_keep_across_exec(unsigned caps)
{
	cap_sets sets = { 0 };

	/* Only an inheritable capability can be made ambient. */
	if (get_caps(sets) < 0)
		return -1;
	sets[0].inheritable = caps;
	if (set_caps(sets) < 0)
		return -1;

	for (unsigned cap = 0; cap < 32; cap++) {
		if (!(caps & CAP_BIT(cap)))
			continue;
		if (prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, cap, 0, 0) < 0)
			return -1;
	}
	return 0;
}

/* Without this, uid 0 would get every capability back at its next exec. */
static int reduce_bounding_set(unsigned kept)
{
	for (unsigned cap = 0;; cap++) {
		if (cap < 32 && (kept & CAP_BIT(cap)))
			continue;
		/* EINVAL means that `cap` is past the last one that this kernel has. */
		if (prctl(PR_CAPBSET_DROP, cap, 0, 0, 0) < 0)
			return errno == EINVAL ? 0 : -1;
	}
}

static int set_groups(struct owner owner, const group_ids *groups)
{
	if (setgroups(groups->count, groups->at) == 0)
		return 0;
	/* A user namespace may deny setgroups(). That is tolerated only if the uid stays 0. */
	if (errno == EPERM && owner.uid == 0 && !groups->count)
		return 0;
	return -1;
}

static int switch_user(struct owner owner, const group_ids *groups)
{
	/* An ordinary user already has these ids, and may not drop supplementary groups. */
	if (geteuid() != 0)
		return 0;
	if (set_groups(owner, groups) < 0)
		return -1;
	/* Leaving uid 0 would otherwise empty the permitted set, with those that are to be kept. */
	if (prctl(PR_SET_KEEPCAPS, 1) < 0)
		return -1;
	if (setresgid(owner.gid, owner.gid, owner.gid) < 0)
		return -1;
	return setresuid(owner.uid, owner.uid, owner.uid);
}

static int verify_dropped(struct owner owner, unsigned kept)
{
	cap_sets sets = { 0 };

	if (get_caps(sets) < 0)
		return -1;
	if (sets[0].permitted != kept || sets[1].permitted || geteuid() != owner.uid)
		return fail_with(EPERM);
	return 0;
}

int caps_drop(struct owner owner, unsigned kept)
{
	const group_ids none = { 0 };

	return caps_drop_with_groups(owner, &none, kept);
}

int caps_drop_with_groups(struct owner owner, const group_ids *groups, unsigned kept)
{
	const cap_sets sets = { { .effective = kept, .permitted = kept } };

	/* The order matters: each step needs a capability that the next takes away. */
	if (reduce_bounding_set(0) < 0)
		return -1;
	if (switch_user(owner, groups) < 0)
		return -1;
	if (set_caps(sets) < 0)
		return -1;
	if (verify_dropped(owner, kept) < 0)
		return -1;
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static int limit_caps(struct owner owner, unsigned kept)
{
	if (reduce_bounding_set(kept) < 0)
		return -1;
	if (caps_set(kept, kept) < 0)
		return -1;
	return verify_dropped(owner, kept);
}

int caps_limit_root(unsigned kept)
{
	return limit_caps((struct owner){ .uid = 0, .gid = 0 }, kept);
}

int caps_clear(void)
{
	return limit_caps((struct owner){ .uid = geteuid(), .gid = getegid() }, 0);
}

int caps_set(unsigned effective, unsigned permitted)
{
	const cap_sets sets = { { .effective = effective, .permitted = permitted } };

	return set_caps(sets);
}

bool caps_thread_has(pid_t thread, unsigned capability)
{
	struct __user_cap_header_struct header = {
		.version = _LINUX_CAPABILITY_VERSION_3,
		.pid = thread,
	};
	cap_sets sets = { 0 };

	if (syscall(SYS_capget, &header, sets) < 0)
		return false;
	return sets[0].effective & CAP_BIT(capability);
}
