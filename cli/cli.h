/* What a command of `stockade` is, and what it is given. Each has a file of its own. */
#pragma once

#include "config/load.h"

#define EXIT_MISUSE 2

struct option {
	const char *flag;
	const char *argument; /* NULL if it takes none */
	const char *help;
};

struct args {
	const struct subcommand *subcommand;
	struct sources sources;
	VEC(struct given_option {
		const struct option *option;
		const char *value;
	})
	options;
	strings operands;
	bool wants_help;
};

struct subcommand {
	const char *name;
	const char *usage;
	const char *summary;
	const char *details;
	const struct option *options; /* ended by a zeroed one. May be NULL */
	bool takes_jail_options;
	/* Its operands after the first `min_operands` are a command, whose exit status it takes. So
	 * they are not searched for options, and its own failures are all 125. */
	bool runs_command;
	size_t min_operands, max_operands;
	/* Returns the exit status, or -1 to have `err` printed. */
	int (*run)(const struct args *args, const struct spec *spec, struct error *err);
};

#define OPTION_JSON                                                                                \
	{                                                                                          \
		"--json", NULL, "print JSON"                                                       \
	}

extern const struct subcommand run_command, diff_command, reset_command, ls_command, rm_command,
	check_command, config_command, log_command, doctor_command;

/* args.c */
int args_parse(const struct subcommand *subcommand, char **argv, struct args *out,
	       struct error *err);
void args_free(struct args *args);
/* The last value of an option, "" if it takes none, or NULL if it was not given. */
const char *option_value(const struct args *args, const char *flag);
void option_values(const struct args *args, const char *flag, strings *out);
/* Sets `err` and marks it as the user's mistake. */
#define misuse(err, ...) (error_set(err, 0, __VA_ARGS__), (err)->code = MISUSE_CODE, -1)
#define MISUSE_CODE (-1)

/* help.c */
extern const struct option common_options[];
void print_overview(const struct subcommand *const subcommands[]);
void print_help(const struct subcommand *subcommand);
