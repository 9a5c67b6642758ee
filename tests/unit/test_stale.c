/* fsview/live/stale.c: asking the kernel whether a name is cached. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "fsview/live/live_overlay.h"
#include "tests/unit/support.h"

SUITE(stale);

#define LOOKUPS 1000000

/* Each new mount namespace copies every mount and frees the last one's, in a burst. */
static _Noreturn void churn_mounts(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (unshare(CLONE_NEWUSER) < 0)
		_exit(1);
	while (unshare(CLONE_NEWNS) == 0)
		continue;
	_exit(1);
}

Test(stale, a_held_name_counts_as_cached_while_another_process_mounts)
{
	SCRATCH(scratch);
	autoclose int held = open_or_make_dir(scratch.dir, "held", 0700);
	unsigned misses = 0;
	int status;
	pid_t child;

	cr_assert_geq(held, 0);
	child = fork();
	cr_assert_geq(child, 0);
	if (child == 0)
		churn_mounts();
	for (unsigned i = 0; i < LOOKUPS; i++)
		misses += !is_cached(scratch.dir, "held");
	kill(child, SIGKILL);
	cr_assert_eq(waitpid(child, &status, 0), child);
	cr_expect(WIFSIGNALED(status), "the child could not make its namespaces");
	cr_expect_eq(misses, 0, "%u misses", misses);
	cr_expect_not(is_cached(scratch.dir, "never looked up"));
}
