/* Run by the build: prints the built-in policy as C, so that no start pays for compiling it. */
#include <linux/filter.h>
#include <stdio.h>

#include "jail/policy.h"

static void print_program(const char *name, const struct buf *program)
{
	const struct sock_filter *code = (const void *)program->data;

	printf("static const struct sock_filter %s[] = {\n", name);
	for (size_t i = 0; i < program->length / sizeof *code; i++)
		printf("\t{ %#x, %u, %u, %#x },\n", code[i].code, code[i].jt, code[i].jf,
		       code[i].k);
	printf("};\n");
}

int main(void)
{
	scoped(buf_free) struct buf program = { 0 };

	if (policy_compile(NULL, 0, &program) < 0) {
		perror("cannot compile the seccomp policy");
		return 1;
	}
	print_program("built_in_policy", &program);
	return fclose(stdout) != 0;
}
