/* A worker: it answers the front's requests, one at a time, until that hangs up. */
#pragma once

#include "api/service.h"

void work(int socket, const struct service *service);
