#include "netns/sockets.h"

#include <netinet/tcp.h>

#include "base/error.h"

/* Left to itself, the kernel queues megabytes for each reader that has stopped. */
#define UNSENT_MAX (256 << 10)
#define KEEPALIVE_SECONDS 60

static union socket_address socket_address(struct endpoint endpoint)
{
	if (address_is_ipv4(endpoint.address))
		return (union socket_address){
			.ipv4 = { AF_INET, htons(endpoint.port), { endpoint.address.s6_addr32[3] } }
		};
	return (union socket_address){ .ipv6 = { AF_INET6, htons(endpoint.port),
						 .sin6_addr = endpoint.address } };
}

struct in6_addr socket_address_host(const union socket_address *address)
{
	if (address->any.sa_family == AF_INET)
		return address_from_ipv4(ntohl(address->ipv4.sin_addr.s_addr));
	return address->ipv6.sin6_addr;
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof value);
}

static int reset_on_close(int fd, bool wanted)
{
	return setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ wanted, 0 },
			  sizeof(struct linger));
}

/* Loopback has no congestion, so a default that paces, as BBR does, only costs time. */
int socket_on_loopback(int fd)
{
	if (fd >= 0)
		setsockopt(fd, SOL_TCP, TCP_CONGESTION, "reno", sizeof "reno");
	return fd;
}

int socket_for(struct in6_addr address, int type)
{
	int fd = socket(address_is_ipv4(address) ? AF_INET : AF_INET6, type | SOCKET_FLAGS, 0);

	return type == SOCK_STREAM && address_is_loopback(address) ? socket_on_loopback(fd) : fd;
}

int socket_bind(int fd, struct endpoint at)
{
	union socket_address address = socket_address(at);

	return bind(fd, &address.any, sizeof address);
}

int socket_listen(int fd, struct endpoint at, bool anywhere)
{
	/* [::] is not to publish a port on IPv4 as well. */
	if (!address_is_ipv4(at.address) && set_option(fd, SOL_IPV6, IPV6_V6ONLY, true) < 0)
		return -1;
	if (set_option(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
	    set_option(fd, SOL_IP, IP_FREEBIND, anywhere) < 0 || socket_tune(fd) < 0 ||
	    socket_bind(fd, at) < 0)
		return -1;
	return listen(fd, SOMAXCONN);
}

int socket_connect(int fd, struct endpoint to)
{
	union socket_address address = socket_address(to);

	return connect(fd, &address.any, sizeof address) < 0 && errno != EINPROGRESS ? -1 : 0;
}

int socket_error(int fd)
{
	int code = 0;

	getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){ sizeof code });
	return code ?: ECONNRESET;
}

/* The sender has chosen its packets already, so Nagle would only add delay. Keep-alive frees the
 * place of a half-closed connection whose peer has gone. */
int socket_tune(int fd)
{
	if (set_option(fd, SOL_TCP, TCP_NODELAY, true) < 0 ||
	    set_option(fd, SOL_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX) < 0 ||
	    set_option(fd, SOL_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true) < 0)
		return -1;
	return reset_on_close(fd, true);
}

void socket_spare_reset(int fd)
{
	reset_on_close(fd, false);
}
