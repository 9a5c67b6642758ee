#pragma once

#include "base/error.h"

/* Brings up lo in the caller's network namespace. Needs CAP_NET_ADMIN there. */
int loopback_raise(struct error *err);
