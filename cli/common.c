#include "cli/common.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "base/userns.h"

int open_named_jail(const struct spec *spec, const char *name, struct opened_jail *out,
		    struct error *err)
{
	if (store_open(spec->state, STORE_EXISTING, &out->store, err) < 0)
		return -1;
	return jail_open(&out->store, name, &out->jail, err);
}

void opened_jail_close(struct opened_jail *opened)
{
	jail_close(&opened->jail);
	store_close(&opened->store);
}

void reach_own_files(void)
{
	struct error ignored;

	userns_enter(&ignored);
}

/* If this fails, the next sweep does the work. */
void sweep_in_background(const struct store *store)
{
	if (fork() != 0)
		return;
	if (process_detach(&store->trash, 1) == 0)
		store_sweep(store);
	_exit(0);
}

bool has_labels(const struct jail *jail, const strings *labels)
{
	vec_each(label, labels) {
		char **found = pairs_find(&jail->spec.labels, *label);

		if (!found || (strchr(*label, '=') && !streq(*found, *label)))
			return false;
	}
	return true;
}

char *codebase_relative(const char *codebase, const char *given, struct error *err)
{
	autofree char *clean = path_clean(WORKSPACE, given), *parent = path_parent(clean);
	autofree char *real_parent = *given == '/' ? path_resolve(parent) : NULL;
	autofree char *real = real_parent ? path_join(real_parent, path_name(clean)) : NULL;
	const char *inside =
		(real ? path_under(codebase, real) : NULL) ?: path_under(WORKSPACE, clean);

	/* As in a rule, a leading slash can stand for the codebase's root. */
	if (!inside && *given == '/' && (access(clean, F_OK) < 0 || streq(clean, "/")))
		inside = clean + 1;
	if (!inside)
		error_set(err, 0, "%s is not in the codebase %s. Give the path from its root",
			  given, codebase);
	return inside ? xstrdup(inside) : NULL;
}
