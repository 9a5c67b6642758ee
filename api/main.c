/* stockade-server does what needs libraries that the jailer must not link. `stockade` reads the
 * command line and the configuration, and then becomes this program. */
#include "api/oci.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"
#include "base/userns.h"
#include "jail/collect.h"
#include "jail/life.h"

static int export(struct jail *jail, const char *label, struct error *err)
{
	scoped(strings_free) strings notices = { 0 };
	int result = oci_export(jail, label, STDOUT_FILENO, &notices, err);

	vec_each(notice, &notices)
		say_text(*notice);
	return result;
}

/* A new jail was made for this import alone. */
static int import(struct jail *jail, bool is_new, struct error *err)
{
	struct error ignored;

	if (oci_import(jail, STDIN_FILENO, err) == 0)
		return 0;
	if (is_new && jail_remove(jail, true, &ignored) == 0)
		store_collect(jail->store);
	return fail_in(err, "nothing was imported");
}

static int perform(char **argv, struct error *err)
{
	scoped(store_close) struct store store = NO_STORE;
	scoped(jail_close) struct jail jail = NO_JAIL;

	/* Without it, only a file whose mode shuts its owner out is an error. */
	userns_enter(err);
	raise_file_limit();
	if (store_open(argv[2], STORE_EXISTING, &store, err) < 0 ||
	    jail_open(&store, argv[3], &jail, err) < 0)
		return -1;
	return streq(argv[1], "export") ? export(&jail, argv[4], err) : import(&jail, argv[4], err);
}

static bool is_well_formed(int argc, char **argv)
{
	if (argc != 4 && argc != 5)
		return false;
	return streq(argv[1], "export") ||
	       (streq(argv[1], "import") && (!argv[4] || streq(argv[4], "--new")));
}

/* It stays in the C locale, in which libarchive passes the bytes of a name on as they are. */
int main(int argc, char **argv)
{
	struct error err;

	if (!is_well_formed(argc, argv)) {
		say_text("stockade-server is for stockade to run. See: stockade --help");
		return EXIT_MISUSE;
	}
	if (perform(argv, &err) == 0)
		return 0;
	say_text(err.text);
	return EXIT_FAILURE;
}
