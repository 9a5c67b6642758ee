#include <signal.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/output.h"
#include "jail/init.h"
#include "jail/protocol.h"

static const struct subcommand *const subcommands[] = {
	&run_command,	&diff_command,	 &reset_command, &ls_command,	  &rm_command,
	&check_command, &config_command, &log_command,	 &doctor_command, NULL,
};

/* If one of the three were closed, a file that we open would take its place. */
static bool open_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return false;
	return true;
}

static const struct subcommand *find_subcommand(const char *name)
{
	struct nearest nearest = { .word = name };

	for (const struct subcommand *const *each = subcommands; *each; each++)
		if (streq((*each)->name, name))
			return *each;
	for (const struct subcommand *const *each = subcommands; *each; each++)
		nearest_offer(&nearest, (*each)->name);
	say("unknown command \"%s\". Did you mean %s? See: stockade --help", name, nearest.best);
	return NULL;
}

static int perform(const struct subcommand *subcommand, char **argv, struct error *err)
{
	scoped(args_free) struct args args;
	scoped(spec_free) struct spec spec = { 0 };

	if (args_parse(subcommand, argv, &args, err) < 0)
		return -1;
	if (args.wants_help) {
		print_help(subcommand);
		return 0;
	}
	if (spec_load(&args.sources, &spec, err) < 0) {
		err->code = MISUSE_CODE;
		return -1;
	}
	return subcommand->run(&args, &spec, err);
}

static int dispatch(const char *name, char **argv)
{
	const struct subcommand *subcommand = find_subcommand(name);
	struct error err;
	int status;

	if (!subcommand)
		return EXIT_MISUSE;
	if ((status = perform(subcommand, argv, &err)) >= 0)
		return status;
	say("%s", err.text);
	if (subcommand->runs_command)
		return STATUS_FAILED;
	return err.code == MISUSE_CODE ? EXIT_MISUSE : EXIT_FAILURE;
}

static int run_program_as(char **argv)
{
	const char *first = argv[1];

	if (!first) {
		say("no command given. Try `stockade run -- make`, or see: stockade --help");
		return EXIT_MISUSE;
	}
	if (streq(first, "help") && argv[2])
		return dispatch(argv[2], (char *[]){ "--help", NULL });
	if (streq(first, "help") || streq(first, "--help") || streq(first, "-h"))
		print_overview(subcommands);
	else if (streq(first, "--version"))
		puts("stockade " STOCKADE_VERSION);
	else
		return dispatch(first, argv + 2);
	return 0;
}

int main(int argc, char **argv)
{
	int status;

	if (argc == 1 && streq(argv[0], INIT_NAME) && getpid() == 1)
		return init_main();
	if (argc < 1 || !open_standard_streams())
		return STATUS_FAILED;
	signal(SIGCHLD, SIG_DFL);
	status = run_program_as(argv);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		say("cannot write the output: %s", strerror(errno));
		return status ?: EXIT_FAILURE;
	}
	return status;
}
