/* libnl's core alone: libnl-route would run 74 initialisers at every start of the program. */
#include "netns/loopback.h"

#include <net/if.h>
#include <netlink/netlink.h>

#define LOOPBACK_INDEX 1

int loopback_raise(struct error *err)
{
	struct ifinfomsg link = { .ifi_index = LOOPBACK_INDEX,
				  .ifi_flags = IFF_UP,
				  .ifi_change = IFF_UP };
	struct nl_sock *socket = nl_socket_alloc();
	int result = socket ? nl_connect(socket, NETLINK_ROUTE) : -NLE_NOMEM;

	if (result >= 0)
		result = nl_send_simple(socket, RTM_SETLINK, 0, &link, sizeof link);
	if (result >= 0)
		result = nl_wait_for_ack(socket);
	nl_socket_free(socket);
	if (result >= 0)
		return 0;
	error_set(err, 0, "cannot bring up the jail's loopback: %s", nl_geterror(result));
	err->code = result == -NLE_PERM || result == -NLE_NOACCESS ? EPERM : 0;
	return -1;
}
