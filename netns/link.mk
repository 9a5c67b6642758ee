# libnl refers to these, and we never call it so. Linked in, they would bring glibc's NSS with them.
RESOLVER_STUBS = $(foreach name,getaddrinfo getnameinfo freeaddrinfo getprotobyname \
	getprotobynumber,-Wl,--defsym=$(name)=abort)
