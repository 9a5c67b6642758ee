#include "api/mcp/tool.h"

#include "base/text.h"

/* Beyond this a double no longer holds each whole number. */
#define COUNT_MAX 0x1p53

#define parameter_each(parameter, tool)                                                            \
	for (const struct parameter *parameter = (tool)->parameters; parameter->name; parameter++)

static const struct tool *const tools[] = {
	&run_command_tool, &start_job_tool,  &job_output_tool, &cancel_job_tool,
	&read_file_tool,   &write_file_tool, &edit_file_tool,  &list_files_tool,
	&diff_tool,	   &snapshot_tool,   &reset_tool,
};

static bool is_text(const json_t *value)
{
	return rpc_text(value);
}

static bool is_count(const json_t *value)
{
	double number = json_number_value(value);

	return json_is_number(value) && number >= 0 && number <= COUNT_MAX &&
	       number == (double)(json_int_t)number;
}

static bool is_flag(const json_t *value)
{
	return json_is_boolean(value);
}

static const struct kind {
	const char *type, *in_words;
	bool (*fits)(const json_t *value);
} kinds[] = {
	[TAKES_TEXT] = { "string", "a string without NUL", is_text },
	[TAKES_COUNT] = { "integer", "a whole number, 0 or more", is_count },
	[TAKES_FLAG] = { "boolean", "true or false", is_flag },
};

const struct tool *tool_find(const char *name)
{
	array_each(tool, tools)
		if (streq((*tool)->name, name))
			return *tool;
	return NULL;
}

static json_t *describe_input(const struct tool *tool)
{
	json_t *properties = json_object(), *required = json_array();

	parameter_each(parameter, tool)
	{
		json_object_set_new(
			properties, parameter->name,
			json_pack("{ss ss so*}", "type", kinds[parameter->kind].type, "description",
				  parameter->description, "minimum",
				  parameter->kind == TAKES_COUNT ? json_integer(0) : NULL));
		if (parameter->is_required)
			json_array_append_new(required, json_string(parameter->name));
	}
	return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
			 required, "additionalProperties", false);
}

static json_t *describe(const struct tool *tool)
{
	return json_pack("{ss ss so s{sb sb sb}}", "name", tool->name, "description",
			 tool->description, "inputSchema", describe_input(tool), "annotations",
			 "readOnlyHint", tool->is_read_only, "destructiveHint",
			 tool->is_destructive, "openWorldHint", tool->may_use_network);
}

json_t *tools_describe(void)
{
	json_t *list = json_array();

	array_each(tool, tools)
		json_array_append_new(list, describe(*tool));
	return list;
}

static int check_known(const struct tool *tool, const char *name, struct error *err)
{
	scoped(buf_free) struct buf known = { 0 };

	parameter_each(parameter, tool)
	{
		if (streq(parameter->name, name))
			return 0;
		buf_printf(&known, "%s%s", known.length ? ", " : "", parameter->name);
	}
	return fail(err, "%s has no argument \"%.100s\". It takes: %s", tool->name, name,
		    buf_text(&known));
}

/* Some models write null for what they leave out. */
int tool_check(const struct tool *tool, json_t *arguments, struct error *err)
{
	const char *name;
	json_t *value;

	json_object_foreach(arguments, name, value)
		if (check_known(tool, name, err) < 0)
			return -1;
	parameter_each(parameter, tool)
	{
		const struct kind *kind = &kinds[parameter->kind];

		value = json_object_get(arguments, parameter->name);
		if (value && !json_is_null(value) ? !kind->fits(value) : parameter->is_required)
			return fail(err, "%s needs %s to be %s", tool->name, parameter->name,
				    kind->in_words);
		if (parameter->is_required && !parameter->may_be_empty &&
		    !json_string_length(value))
			return fail(err, "%s needs %s, which is empty", tool->name,
				    parameter->name);
	}
	return 0;
}
