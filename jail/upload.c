/* A running jail would see a new file at once, and mask it only at its next command. So where rules
 * may hide a file, an empty stand-in takes its name first, every keeper masks that, and then the
 * file is renamed over it. */
#include "jail/upload.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "jail/codebase.h"
#include "jail/life.h"

#define FOLDER_MODE 0755
#define START_PATIENCE_NS (60 * NS_PER_SECOND)

int make_folders(int root, const char *path)
{
	autoclose int dir = open_beneath(root, path, O_PATH | O_DIRECTORY), parent = -1;
	autofree char *parent_path = NULL;

	if (dir >= 0 || errno != ENOENT || !*path)
		return take_fd(&dir);
	parent_path = path_parent(path);
	if ((parent = make_folders(root, parent_path)) < 0 ||
	    mkdirat(parent, path_name(path), FOLDER_MODE) < 0)
		return -1;
	return open_beneath(parent, path_name(path), O_PATH | O_DIRECTORY);
}

int make_room_for(int root, const char *path)
{
	autofree char *parent = path_parent(path);
	autoclose int dir = *path ? make_folders(root, parent) : fail_with(EISDIR);

	return dir < 0 || (unlinkat(dir, path_name(path), 0) < 0 && errno != ENOENT)
		       ? -1
		       : take_fd(&dir);
}

int make_file(int root, const char *path, mode_t mode)
{
	autoclose int dir = make_room_for(root, path);
	autoclose int file =
		dir < 0 ? -1
			: openat(dir, path_name(path), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return file < 0 || fchmod(file, (mode & ACCESSPERMS) | S_IRUSR | S_IWUSR) < 0
		       ? -1
		       : take_fd(&file);
}

int upload_open(const struct store *store, struct upload *out, struct error *err)
{
	*out = (struct upload){ store };
	return (out->root = store_draft(store, &out->name, err)) < 0 ? -1 : 0;
}

void upload_close(struct upload *upload)
{
	if (upload->root >= 0)
		remove_tree(upload->store->trash, upload->name);
	close_fd(&upload->root);
	str_replace(&upload->name, NULL);
}

enum pass {
	PASS_CHECK,
	PASS_STAND_IN, /* links go in too, as a rule on one bears on its target */
	PASS_WITHDRAW,
	PASS_MOVE,
};

static int pass_file(enum pass pass, int from, int to, const struct dir_entry *entry)
{
	const char *name = entry->name;
	struct stat there = { 0 };

	fstatat(to, name, &there, AT_SYMLINK_NOFOLLOW);
	if (pass == PASS_CHECK)
		return S_ISDIR(there.st_mode) ? fail_with(EISDIR) : 0;
	if (pass == PASS_WITHDRAW)
		return there.st_mode == S_IFREG && !there.st_size ? unlinkat(to, name, 0) : 0;
	if (pass == PASS_MOVE || entry->type == DT_LNK)
		return renameat(from, name, to, name);
	if (S_ISREG(there.st_mode))
		return 0;
	unlinkat(to, name, 0);
	return mknodat(to, name, S_IFREG, 0);
}

static int pass_folder(enum pass pass, int from, int to, struct buf *path);

static int pass_into(enum pass pass, int from, int to, const char *name, struct buf *path)
{
	autoclose int source = open_dir(from, name), target = -1;

	if (pass != PASS_CHECK)
		mkdirat(to, name, FOLDER_MODE);
	if ((target = open_dir(to, name)) < 0)
		return pass == PASS_CHECK && errno == ENOENT ? 0 : -1;
	return pass_folder(pass, source, target, path);
}

static int pass_folder(enum pass pass, int from, int to, struct buf *path)
{
	scoped(listing_free) struct listing listing = { 0 };

	if (lseek(from, 0, SEEK_SET) < 0 || list_dir(from, &listing) < 0)
		return -1;
	vec_each(entry, &listing.entries) {
		size_t length = path_push(path, entry->name);

		if ((entry->type == DT_DIR ? pass_into(pass, from, to, entry->name, path)
					   : pass_file(pass, from, to, entry)) < 0)
			return -1;
		buf_resize(path, length);
	}
	return 0;
}

static int run_pass(enum pass pass, const struct upload *upload, int tree, struct error *err)
{
	scoped(buf_free) struct buf path = { 0 };

	if (pass_folder(pass, upload->root, tree, &path) < 0)
		return fail_errno(err, "put %s in the codebase", buf_text(&path));
	return 0;
}

static bool may_hide(struct jail *jail, const char *path)
{
	scoped(rules_free) struct rules rules = { 0 };
	struct error ignored;

	if (!path || jail_load(jail, &ignored) < 0)
		return true;
	rules_init(&rules, &jail->spec);
	return aliases_read(jail->dir, &rules, &ignored) < 0 ||
	       is_hidden(rules_judge(&rules, path));
}

static int list_hiders(const struct store *store, const char *codebase, const char *path,
		       strings *hiders, struct error *err)
{
	scoped(strings_free) strings names = { 0 };

	if (store_list(store, STORE_JAILS, &names, err) < 0)
		return -1;
	vec_each(name, &names) {
		scoped(jail_close) struct jail jail = NO_JAIL;

		if (jail_find(store, *name, &jail, err) == 0 &&
		    record_read(jail.dir, store, &jail.record, NULL, err) == 0 &&
		    streq(jail.record.stored ?: "", codebase) && may_hide(&jail, path))
			strings_add(hiders, *name);
	}
	return 0;
}

/* A jail that is locked and has no keeper may be starting, and have scanned already. */
static int have_masked(const struct store *store, const char *name, struct error *err)
{
	scoped(jail_close) struct jail jail = NO_JAIL;
	uint64_t give_up = monotonic_ns() + START_PATIENCE_NS;

	if (jail_find(store, name, &jail, err) < 0)
		return err->code == ENOENT ? 0 : -1;
	while (flock(jail.dir, LOCK_SH | LOCK_NB) < 0) {
		scoped(client_close) struct client client = NEW_CLIENT(NULL);

		if (jail_ask_if_running(&jail, &(struct message){ ASK_REFRESH }, &client, err) ==
			    0 &&
		    client_await(&client, CLIENT_ANSWERED, err) >= 0)
			return 0;
		if (monotonic_ns() >= give_up)
			return fail(
				err,
				"a jail on the codebase is still busy after a minute. Try again");
		sleep_ms(1);
	}
	return 0;
}

static int have_all_masked(const struct store *store, const char *codebase, const strings *names,
			   struct error *err)
{
	codebase_touch(store, codebase);
	vec_each(name, names)
		if (have_masked(store, *name, err) < 0)
			return -1;
	return 0;
}

int upload_commit(const struct upload *upload, const char *codebase, const char *only,
		  struct error *err)
{
	scoped(strings_free) strings hiders = { 0 };
	/* No jail is made while we hold this, so one that we do not list will scan after us. */
	autoclose int lock = store_lock(upload->store, LOCK_EX);
	autoclose int tree = lock < 0 ? -1 : codebase_open(upload->store, codebase);
	autoclose int change = tree < 0 ? -1 : codebase_begin_change(upload->store, codebase);
	int result = 0;

	if (change < 0)
		return fail_errno(err, "open the codebase %s", codebase);
	if (run_pass(PASS_CHECK, upload, tree, err) < 0 ||
	    list_hiders(upload->store, codebase, only, &hiders, err) < 0)
		return -1;
	if (hiders.count) {
		result = run_pass(PASS_STAND_IN, upload, tree, err);
		close_fd(&lock);
		result = result ?: have_all_masked(upload->store, codebase, &hiders, err);
	}
	if ((result = result ?: run_pass(PASS_MOVE, upload, tree, err)) < 0)
		run_pass(PASS_WITHDRAW, upload, tree, &(struct error){ 0 });
	codebase_touch(upload->store, codebase);
	return result;
}
