#include "jail/background.h"

#include <unistd.h>

#include "base/process.h"
#include "base/userns.h"
#include "jail/collect.h"

void reach_own_files(void)
{
	struct error ignored;

	userns_enter(&ignored);
	raise_file_limit();
}

/* If this fails, the next one does the work. */
void collect_in_background(const struct store *store)
{
	if (fork() != 0)
		return;
	if (process_detach((int[]){ store->dir, store->jails, store->trash }, 3) == 0)
		store_collect(store);
	_exit(0);
}
