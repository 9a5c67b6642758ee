/* Three lines: two globs and a name. A glob that covers another matches all that the other does. */
#include "base/glob.h"
#include "tests/fuzz/fuzz.h"

static bool matches(const struct glob *glob, const char *name)
{
	return glob_matches(glob, name, strlen(name));
}

static void glob_release(struct glob *glob)
{
	free(glob->text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	autofree char *text = input_text(bytes, size), *example = NULL;
	char *name = text, *first = strsep(&name, "\n"), *second = strsep(&name, "\n");
	scoped(glob_release) struct glob wide = { 0 }, narrow = { 0 }, exact = { 0 };
	struct error err;

	if (!name || glob_parse(first, &wide, &err) < 0 || glob_parse(second, &narrow, &err) < 0)
		return 0;
	exact = glob_for_name(name);
	example = glob_example(&narrow);
	require(matches(&exact, name) && glob_covers(&wide, &wide));
	if (glob_covers(&wide, &narrow))
		require((!matches(&narrow, name) || matches(&wide, name)) &&
			(!matches(&narrow, example) || matches(&wide, example)));
	return 0;
}
