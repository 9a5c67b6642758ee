#include "jail/review/verdicts.h"

#include "base/fd.h"
#include "base/path.h"
#include "jail/store/derived_rules.h"

/* A frozen copy lacks the hidden links themselves, so no scan of it finds what they hid. */
static int add_recorded_at_freeze(const struct jail *jail, struct rules *rules, struct error *err)
{
	autoclose int copy = store_open_item(jail->store, STORE_CODEBASES, jail->record.stored);

	if (copy < 0)
		return errno == ENOENT ? 0 : fail_errno(err, "open the copy of the codebase");
	if (derived_rules_read(copy, rules, err) == 0)
		return 0;
	if (err->errnum)
		return -1;
	return fail(err,
		    "the list of what %s hides is damaged. Copy its work out with: stockade cp "
		    "%s:. DIR",
		    jail->name, jail->name);
}

int verdicts_add_recorded(const struct jail *jail, struct rules *rules, struct error *err)
{
	if (derived_rules_read(jail->dir, rules, err) < 0)
		return -1;
	return record_is_frozen(&jail->record) ? add_recorded_at_freeze(jail, rules, err) : 0;
}

void verdicts_hide_inside(struct rules *rules, const char *root, const char *hidden,
			  const char *reason)
{
	autofree char *real_root = realpath(root, NULL);
	autofree char *real_hidden = realpath(hidden, NULL);
	const char *inside = real_root && real_hidden ? path_under(real_root, real_hidden) : NULL;

	if (inside && *inside)
		rules_add_derived_rule(rules, &(struct derived_rule){ .rule = &built_in_secret,
								      .target = (char *)inside,
								      .binding = true,
								      .via = (char *)reason });
}

int verdicts_refresh(const struct jail *jail, int host, const char *host_path, struct rules *rules,
		     struct error *err)
{
	scoped(scan_free) struct scan scan = { 0 };
	const struct scan_cache cache = { .state = jail->store->path,
					  .is_stored = !jail->record.codebase,
					  .is_immutable = jail->spec.image_codebase };
	/* The scan places a link's target by its real path, and a parent of the codebase may have
	 * become a link since the jail was made. */
	autofree char *real_path = realpath(host_path, NULL);
	size_t known = rules->matchers.count;

	if (!real_path)
		return fail_errno(err, "find the codebase %s", host_path);
	if (scan_codebase_cached(&cache, host, real_path, rules, &scan, err) < 0)
		return -1;
	return rules->matchers.count > known;
}
