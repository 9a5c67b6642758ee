/* PID 1 of a jail. The program becomes it when it is started under this name. */
#pragma once

#define INIT_NAME "stockade-init"
#define INIT_SOCKET 3

int init_main(void);
