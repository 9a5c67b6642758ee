/* The porter fetches the descriptors that the relay cannot make. A socket belongs for good to the
 * namespace that it was made in, so the porter sits in the jail's. It also opens the host's two
 * resolver files, so that the relay needs no right to open any. A request is one number. */
#pragma once

#include "base/error.h"
#include "config/net_address.h"

enum errand {
	/* Non-blocking sockets in the jail's namespace. */
	FETCH_TCP4,
	FETCH_TCP6,
	FETCH_UDP4,
	FETCH_RAW_TCP4,
	FETCH_RAW_TCP6,
	/* The host's files, as they are now. */
	FETCH_HOSTS,
	FETCH_RESOLV_CONF,
	ERRAND_COUNT
};

/* The porter's life, until the other end of `relay` is closed. */
void porter_run(int relay, int init_pidfd);

/* For the relay. It waits, as the porter never does. */
int porter_await(int porter, struct error *err);
/* Reports by errno. */
int porter_fetch(int porter, enum errand errand);
/* A TCP socket of the family that `address` needs. */
int jail_socket_for(int porter, struct in6_addr address);
