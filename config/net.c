#include "config/net.h"

#include <ctype.h>

#include "base/text.h"
#include "config/spec.h"
#include "config/units.h"

#define WORD_BREAKS ", \t"

/* It may write to `word`. */
typedef int word_adder(struct net_spec *net, char *word, struct error *err);

static int add_words(struct spec *spec, const struct setting *setting, word_adder *add,
		     struct error *err)
{
	autofree char *copy = xstrdup(setting->value);
	char *rest, *word = strtok_r(copy, WORD_BREAKS, &rest);

	if (!word)
		return fail(err, "the value is empty. Give one, or leave the setting out");
	for (; word; word = strtok_r(NULL, WORD_BREAKS, &rest))
		if (add(&spec->net, word, err) < 0)
			return -1;
	return 0;
}

static int parse_port(const char *text, uint16_t *out, struct error *err)
{
	uint64_t number;

	if (parse_count(text, &number, err) < 0 || number < 1 || number > UINT16_MAX)
		return fail(err, "\"%s\" is not a port. Give a number from 1 to 65535", text);
	*out = (uint16_t)number;
	return 0;
}

/* Cuts `text` at its last colon outside brackets, and returns what follows, or NULL. */
static char *cut_last_field(char *text)
{
	char *colon = strrchr(text, ':');

	if (!colon || strchr(colon, ']'))
		return NULL;
	*colon = '\0';
	return colon + 1;
}

/* IPv6 needs its brackets here, as a port may have been cut from its end. */
static bool parse_bracketed_address(const char *text, struct in6_addr *out)
{
	size_t length = strlen(text);
	autofree char *inner = NULL;

	if (*text != '[' || text[length - 1] != ']')
		return !strchr(text, ':') && address_parse(text, out);
	inner = xstrndup(text + 1, length - 2);
	return address_parse(inner, out);
}

static int parse_name(char *text, struct allowed_host *out, struct error *err)
{
	const char *name = after_prefix(text, "*.") ?: text;
	size_t length = strlen(text);

	for (char *at = text; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (length > 1 && text[length - 1] == '.')
		text[length - 1] = '\0';
	if (!host_name_is_valid(name))
		return fail(err,
			    "\"%s\" is not a host. Give a name in ASCII, such as example.org or "
			    "*.example.org, or an address, such as 192.0.2.1 or [2001:db8::1]",
			    text);
	if (streq(name, "localhost"))
		return fail(err, "in a jail, localhost is the jail. To reach a port on the host's "
				 "loopback, use --host-port PORT");
	out->kind = name == text ? ALLOW_NAME : ALLOW_SUBDOMAINS;
	memcpy(out->name, name, strlen(name) + 1);
	return 0;
}

static int check_address(struct in6_addr address, struct error *err)
{
	if (!address_is_unicast(address))
		return fail(err, "%s is not one machine's address. Allow each host by itself",
			    address_text(address).text);
	if (address_is_ipv4(address) && address_to_ipv4(address) - STAND_IN_FIRST < STAND_IN_COUNT)
		return fail(err, "in a jail, 198.18.0.0/15 stands in for the allowed names. "
				 "Allow the host by its name");
	return 0;
}

static int allow_at(struct net_spec *net, struct allowed_host host, uint16_t port,
		    struct error *err)
{
	if (net->allowed.count == NET_ALLOWED_MAX)
		return fail(err, "more than %d pairs of host and port are allowed. Use a wildcard",
			    NET_ALLOWED_MAX);
	host.port = port;
	vec_push(&net->allowed, host);
	return 0;
}

static int allow(struct net_spec *net, char *word, struct error *err)
{
	struct allowed_host host = { .kind = ALLOW_ADDRESS };
	const char *port_text = NULL;
	uint16_t port;

	if (strchr(word, '/'))
		return fail(err, "\"%s\" is a URL or a range. Give one host, as HOST or HOST:PORT",
			    word);
	if (!address_parse(word, &host.address)) {
		port_text = cut_last_field(word);
		if (!parse_bracketed_address(word, &host.address) &&
		    parse_name(word, &host, err) < 0)
			return -1;
	}
	if (host.kind == ALLOW_ADDRESS && check_address(host.address, err) < 0)
		return -1;
	if (port_text)
		return parse_port(port_text, &port, err) < 0 ? -1 : allow_at(net, host, port, err);
	return allow_at(net, host, HTTP_PORT, err) < 0 ? -1 : allow_at(net, host, HTTPS_PORT, err);
}

static int parse_published(char *word, struct published_port *out, struct error *err)
{
	const char *port = cut_last_field(word), *host_port = cut_last_field(word);

	out->on_host.address = address_from_ipv4(INADDR_LOOPBACK);
	if (host_port && !parse_bracketed_address(word, &out->on_host.address))
		return fail(err, "\"%s\" is not an address. Give one such as 0.0.0.0 or [::1]",
			    word);
	if (parse_port(host_port ?: word, &out->on_host.port, err) < 0)
		return -1;
	return parse_port(port ?: word, &out->port, err);
}

static int publish(struct net_spec *net, char *word, struct error *err)
{
	struct published_port published = { 0 };
	uint16_t taken_by;

	if (parse_published(word, &published, err) < 0)
		return -1;
	if ((taken_by = net_published_at(net, published.on_host)) == published.port)
		return 0;
	if (taken_by)
		return fail(err, "%s leads to the jail's port %u already. Choose another HOSTPORT",
			    endpoint_text(published.on_host).text, taken_by);
	if (net->published.count == NET_PORTS_MAX)
		return fail(err, "more than %d ports are published. Publish fewer", NET_PORTS_MAX);
	vec_push(&net->published, published);
	return 0;
}

static int admit_host_port(struct net_spec *net, char *word, struct error *err)
{
	uint16_t port;

	if (parse_port(word, &port, err) < 0)
		return -1;
	if (net_has_host_port(net, port))
		return 0;
	if (net->host_ports.count == NET_PORTS_MAX)
		return fail(err, "there are more than %d host ports. Give fewer, or use --net host",
			    NET_PORTS_MAX);
	vec_push(&net->host_ports, port);
	return 0;
}

int add_allowed_host(struct spec *spec, const struct setting *setting, struct error *err)
{
	return add_words(spec, setting, allow, err);
}

int add_published_port(struct spec *spec, const struct setting *setting, struct error *err)
{
	return add_words(spec, setting, publish, err);
}

int add_host_port(struct spec *spec, const struct setting *setting, struct error *err)
{
	return add_words(spec, setting, admit_host_port, err);
}

/* The relay listens there itself, so publishing such a port could send a connection in circles. */
static bool leads_to_host(const struct net_spec *net, uint16_t port)
{
	return net_has_host_port(net, port) ||
	       net_allows_address(net, (struct endpoint){ in6addr_loopback, port }) ||
	       net_allows_address(net,
				  (struct endpoint){ address_from_ipv4(INADDR_LOOPBACK), port });
}

int net_spec_check(const struct spec *spec, struct error *err)
{
	const struct net_spec *net = &spec->net;

	if (spec->host_network && !net_spec_is_empty(net))
		return fail(err,
			    "%s: the host's network is shared whole, so %s cannot apply to it. "
			    "Leave out one of the two",
			    spec_origin(spec, "net", "mode"),
			    net->allowed.count	   ? "--allow"
			    : net->published.count ? "--publish"
						   : "--host-port");
	vec_each(published, &net->published)
		if (leads_to_host(net, published->port))
			return fail(err,
				    "the jail's port %u is published, but leads back to the host. "
				    "Give the jail's server another port",
				    published->port);
	return 0;
}

void net_spec_free(struct net_spec *net)
{
	vec_free(&net->allowed);
	vec_free(&net->published);
	vec_free(&net->host_ports);
}
