/* Non-blocking internet sockets, by endpoint. These report by errno. */
#pragma once

#include <sys/socket.h>

#include "config/net_address.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union socket_address {
	struct sockaddr any;
	struct sockaddr_in ipv4;
	struct sockaddr_in6 ipv6;
};

struct in6_addr socket_address_host(const union socket_address *address);

/* In the caller's network namespace, of the family that `address` needs. */
int socket_for(struct in6_addr address, int type);
/* Suits a TCP socket, or -1, to peers on this machine, and returns it. */
int socket_on_loopback(int fd);
int socket_bind(int fd, struct endpoint at);
/* `anywhere` is for an address that no interface has. Sockets accepted from it are tuned. */
int socket_listen(int fd, struct endpoint at, bool anywhere);
/* Succeeds once the attempt is under way. */
int socket_connect(int fd, struct endpoint to);
/* Why an attempt failed. */
int socket_error(int fd);

/* Readies a TCP socket for relaying. From then on closing it resets the connection, so that not
 * even the relay's death can make a stream that was cut short look complete. */
int socket_tune(int fd);
void socket_spare_reset(int fd);
