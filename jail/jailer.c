#include "jail/jailer.h"

__attribute__((weak)) const char *jailer_path(void)
{
	return "/proc/self/exe";
}
