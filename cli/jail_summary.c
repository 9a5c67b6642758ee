#include "cli/jail_summary.h"

#include "base/text.h"
#include "cli/output.h"

const char *state_name(const struct jail *jail)
{
	static const char *const names[] = {
		[JAIL_PENDING] = "stopped",
		[JAIL_RUNNING] = "running",
		[JAIL_STOPPED] = "stopped",
		[JAIL_DAMAGED] = "damaged",
	};

	return names[jail_state(jail)];
}

/* NULL for a jail without a run to attach to. */
static const char *attach_state_name(const struct jail *jail)
{
	static const char *const names[] = {
		[RUN_DETACHED] = "detached",
		[RUN_ATTACHED] = "attached",
		[RUN_ENDED] = "ended",
	};

	return names[jail_attach_state(jail)];
}

char *describe_state(const struct jail *jail)
{
	const char *run = attach_state_name(jail);

	return run ? xformat("%s (%s)", state_name(jail), run) : xstrdup(state_name(jail));
}

char *describe_codebase(const struct jail *jail)
{
	const struct record *record = &jail->record;
	const char *codebase = jail->spec.image_codebase ?: record->codebase ?: record->stored;
	struct buf text = { 0 };

	buf_printf(&text, "%s%s", codebase ?: "", record_is_frozen(record) ? " (frozen)" : "");
	if (jail->spec.image)
		buf_printf(&text, " (%s %s)", jail->spec.image_codebase ? "in" : "on",
			   jail->spec.image);
	return buf_take(&text);
}

static void add_image_json(const struct jail *jail, json_t *json)
{
	json_object_set_new(json, "image", json_text(jail->spec.image));
	json_object_set_new(json, "image_id", json_text(jail->record.image));
	json_object_set_new(json, "image_codebase", json_text(jail->spec.image_codebase));
}

json_t *jail_json(const struct jail *jail)
{
	const struct record *record = &jail->record;
	autofree char *created = format_time(record->created_ns);
	autofree char *expires = record->expires_ns ? format_time(record->expires_ns) : NULL;
	const char *run = attach_state_name(jail);
	json_t *labels = json_object();
	json_t *json;

	vec_each(label, &jail->spec.labels) {
		autofree char *key = xstrndup(*label, strcspn(*label, "="));

		json_object_set_new(labels, key, json_text(*label + strlen(key) + 1));
	}
	json = json_pack("{ss ss}", "name", jail->name, "state", state_name(jail));
	json_object_set_new(json, "created", json_string(created));
	json_object_set_new(json, "expires", json_text(expires));
	json_object_set_new(json, "codebase", json_text(record->codebase ?: record->stored));
	json_object_set_new(json, "frozen", json_boolean(record_is_frozen(record)));
	json_object_set_new(json, "labels", labels);
	if (jail->record.image)
		add_image_json(jail, json);
	if (run)
		json_object_set_new(json, "run", json_string(run));
	return json;
}
