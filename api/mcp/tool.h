/* What a tool is. Its schema and the check of its arguments both come from its parameters. */
#pragma once

#include "api/mcp/tool_call.h"

/* The most of a file, a listing or a diff that one answer holds; and of both streams together. */
#define ANSWER_BYTES_MAX 32000

struct parameter {
	const char *name;
	enum {
		TAKES_TEXT,
		TAKES_COUNT,
		TAKES_FLAG
	} kind;
	const char *description;
	bool is_required;
	bool may_be_empty; /* of text that is required */
};

struct tool {
	const char *name, *description;
	struct parameter parameters[5]; /* ended by a zeroed one */
	bool is_read_only;
	bool is_destructive;
	bool may_use_network;
	bool awaits_command; /* so it may take any time */
	/* It writes call->text. The model gets `err` after that. */
	int (*run)(struct tool_call *call, struct error *err);
};

extern const struct tool run_command_tool, start_job_tool, job_output_tool, cancel_job_tool,
	read_file_tool, write_file_tool, edit_file_tool, list_files_tool, diff_tool, snapshot_tool,
	reset_tool;

const struct tool *tool_find(const char *name);
json_t *tools_describe(void);
int tool_check(const struct tool *tool, json_t *arguments, struct error *err);
