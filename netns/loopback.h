/* Each acts on the caller's network namespace, and needs CAP_NET_ADMIN there. */
#pragma once

#include "base/error.h"

int loopback_raise(struct error *err);
/* Makes every address a local one. The relay can then listen at any, and a connection to any other
 * is refused by the jail's own kernel, where the relay sees it. It can be called again. */
int loopback_claim_all(struct error *err);
