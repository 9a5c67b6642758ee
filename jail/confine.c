#include "jail/confine.h"

#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/powers.h"
#include "jail/policy.h"
#include "netns/abstract.h"

#define WAIT_KILLABLE_RECV (1u << 5)

int confine_keep_powers(void)
{
	return powers_keep_across_exec(POWER(CAP_SETPCAP) | POWER(CAP_SETUID) | POWER(CAP_SETGID));
}

static int drop_powers(struct confinement *confinement)
{
	return powers_drop(confinement->owner, 0);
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

/* A jail without a listener is still a jail. The keeper decides whether it will do. */
static int load_filter(struct confinement *confinement)
{
	const struct filters *filters = &confinement->filters;
	scoped(buf_free) struct buf whole = { 0 };

	buf_add(&whole, filters->jail.data, filters->jail.length);
	policy_chain(&whole, filters->traps.data, filters->traps.length);
	/* Without the second flag, from Linux 5.19, a signal can make the broker do a call twice.
	 */
	confinement->listener =
		filter_load(&whole, SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV);
	if (confinement->listener < 0 && errno == EINVAL)
		confinement->listener = filter_load(&whole, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	return confinement->listener < 0 ? filter_load(&filters->jail, 0) : 0;
}

int confine(struct confinement *confinement, struct error *err)
{
	static const struct {
		const char *name;
		int (*run)(struct confinement *);
	} steps[] = {
		{ "drop capabilities", drop_powers },
		{ "protect init", shut_out_commands }, /* a change of user undoes both parts */
		{ "shut out the host's abstract sockets", scope_sockets }, /* needs no-new-privs */
		{ "load the seccomp filter", load_filter },		   /* needs no-new-privs */
	};

	array_each(step, steps)
		if (step->run(confinement) < 0)
			return fail_errno(err, "%s", step->name);
	return 0;
}
