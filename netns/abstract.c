#include "netns/abstract.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/fd.h"

/* These are newer than the kernel headers that we build with. */
#define FIRST_ABI_WITH_SCOPES 6
#define SCOPE_ABSTRACT_UNIX_SOCKET 1

struct ruleset {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

bool abstract_sockets_can_be_scoped(void)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >=
	       FIRST_ABI_WITH_SCOPES;
}

int abstract_sockets_scope(void)
{
	const struct ruleset wanted = { .scoped = SCOPE_ABSTRACT_UNIX_SOCKET };
	autoclose int ruleset = -1;

	if (!abstract_sockets_can_be_scoped())
		return 0;
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &wanted, sizeof wanted, 0);
	return ruleset < 0 ? -1 : (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}
