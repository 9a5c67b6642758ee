/* A name that a process is using survives a remount, and goes on leading to what the host has since
 * replaced or moved away. The only way to make overlayfs let go of one is to delete it. So it is
 * deleted through the overlay, and the whiteout is then taken out of the upper: the process keeps
 * the old file, as it would natively, and the name is looked up afresh. */
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cgroups/census.h"
#include "jail/keeper/refresh.h"

struct eviction {
	const struct view *view;
	int workspace;
	struct stack layers; /* the first is the upper */
};

static void eviction_close(struct eviction *eviction)
{
	stack_close(&eviction->layers);
}

static int stat_beneath(int root, const char *path, struct stat *st)
{
	autoclose int handle = open_beneath(root, path, O_PATH | O_NOFOLLOW);

	return handle < 0 ? -1 : fstat(handle, st);
}

static int remove_beneath(int root, const char *path, int flags)
{
	autofree char *parent_path = path_parent(path);
	autoclose int parent = open_beneath(root, parent_path, O_PATH);

	return unlinkat(parent, path_name(path), flags);
}

static bool is_the_jails_own(const struct eviction *eviction, const char *path)
{
	struct stacked found;

	return stack_look_path(&eviction->layers, path, &found) < 0 || found.is_removed ||
	       (found.st.st_mode && !S_ISDIR(found.st.st_mode));
}

/* Whether the upper has more than empty folders there. */
static bool has_writes(const struct eviction *eviction, const char *path, unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int dir = open_beneath(eviction->layers.dirs[0].fd, path, O_PATH | O_DIRECTORY);

	if (dir < 0 || depth > TREE_DEPTH_MAX || list_names(dir, &names) < 0)
		return dir >= 0 || errno != ENOENT;
	vec_each(name, &names) {
		autofree char *child = path_join(path, *name);

		if (has_writes(eviction, child, depth + 1))
			return true;
	}
	return false;
}

/* A stand-in has mode 000. */
static bool shows_hidden_bytes(const struct eviction *eviction, const char *path)
{
	struct verdict verdict = rules_judge(&eviction->view->rules, path);
	struct stat st;

	return is_absent(verdict) ||
	       (is_hidden(verdict) && stat_beneath(eviction->workspace, path, &st) == 0 &&
		S_ISREG(st.st_mode) && st.st_mode & ALLPERMS);
}

/* Deletes, through the overlay, all under `path`; or with `hidden_only`, what the jail may not see.
 */
static void delete_under(const struct eviction *eviction, const char *path, bool hidden_only,
			 unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int dir = open_beneath(eviction->workspace, path, O_PATH | O_DIRECTORY);
	struct stat st;

	if (dir < 0 && hidden_only &&
	    (is_the_jails_own(eviction, path) || !shows_hidden_bytes(eviction, path)))
		return;
	/* What a process has written just now stays, and keeps its folder. */
	if (dir < 0 && stat_beneath(eviction->layers.dirs[0].fd, path, &st) < 0)
		remove_beneath(eviction->workspace, path, 0);
	if (dir < 0 || depth > TREE_DEPTH_MAX)
		return;
	list_names(dir, &names);
	vec_each(name, &names) {
		autofree char *child = path_join(path, *name);

		delete_under(eviction, child, hidden_only, depth + 1);
	}
	if (!hidden_only)
		remove_beneath(eviction->workspace, path, AT_REMOVEDIR);
}

/* There were none before, so all of them are ours. */
static void remove_whiteouts(int upper, const char *path, unsigned depth)
{
	scoped(strings_free) strings names = { 0 };
	autoclose int handle = open_beneath(upper, path, O_PATH | O_NOFOLLOW);
	struct stat st;

	if (handle < 0 || fstat(handle, &st) < 0 || depth > TREE_DEPTH_MAX)
		return;
	if (S_ISCHR(st.st_mode))
		remove_beneath(upper, path, 0);
	list_names(handle, &names);
	vec_each(name, &names) {
		autofree char *child = path_join(path, *name);

		remove_whiteouts(upper, child, depth + 1);
	}
}

/* With xino, the upper bits of an inode number tell the layer. */
static bool is_stale_file(const struct eviction *eviction, const char *path,
			  const struct stat *seen)
{
	struct stat theirs;

	return !is_the_jails_own(eviction, path) &&
	       !is_hidden(rules_judge(&eviction->view->rules, path)) &&
	       (stat_beneath(eviction->view->codebase_fd, path, &theirs) < 0 ||
		(uint32_t)theirs.st_ino != (uint32_t)seen->st_ino);
}

static bool is_in_use(const strings *used, const char *path)
{
	vec_each(each, used)
		if (path_under(path, *each))
			return true;
	return false;
}

/* A folder with the jail's own writes in it cannot be deleted. It stays stale, and is added to
 * `stuck`, to be searched for hidden names at each refresh. */
static bool evict(const struct eviction *eviction, const char *path, const strings *used,
		  strings *stuck)
{
	struct stat seen;

	if (stat_beneath(eviction->workspace, path, &seen) < 0 ||
	    !(S_ISDIR(seen.st_mode) ? is_in_use(used, path) : is_stale_file(eviction, path, &seen)))
		return false;
	if (S_ISDIR(seen.st_mode) && has_writes(eviction, path, 0)) {
		delete_under(eviction, path, true, 0);
		strings_add(stuck, path);
		return false;
	}
	/* overlayfs cannot remove a folder whose lower one is dead, so that waits to be left. */
	if (S_ISDIR(seen.st_mode) && !seen.st_nlink)
		strings_add(stuck, path);
	delete_under(eviction, path, false, 0);
	remove_whiteouts(eviction->layers.dirs[0].fd, path, 0);
	return true;
}

static void list_used(const struct refresher *refresher, strings *used)
{
	scoped(strings_free) strings all = { 0 };
	const char *inside;

	list_paths_in_use(refresher->root->root, &all);
	vec_each(path, &all)
		vec_each(mount, &refresher->root->workspace_paths)
			if ((inside = path_under(*mount, *path)) && *inside)
				strings_add(used, inside);
	strings_sort_unique(used);
}

/* With no events to go by, any file that is open may have been replaced. Whether a folder has
 * cannot be told, so all that leads to one in use is searched for hidden names. */
static void suspect_all(const struct eviction *eviction, const strings *used, strings *suspects)
{
	scoped(strings_free) strings tops = { 0 };
	struct stat st;

	vec_each(path, used) {
		if (stat_beneath(eviction->workspace, *path, &st) == 0 && !S_ISDIR(st.st_mode))
			strings_add(suspects, *path);
		strings_take(&tops, xstrndup(*path, strcspn(*path, "/")));
	}
	strings_sort_unique(&tops);
	vec_each(top, &tops)
		delete_under(eviction, *top, true, 0);
}

int refresher_evict_stale(struct refresher *refresher)
{
	scoped(eviction_close) struct eviction eviction = { &refresher->jail->view,
							    refresher->root->workspace };
	scoped(strings_free) strings suspects = refresher->lookout.replaced, used = { 0 };
	scoped(layers_close) struct layers layers = { 0 };
	bool is_blind = refresher->lookout.has_started && refresher->lookout.fd < 0, any = false;
	struct error ignored;

	refresher->lookout.replaced = (strings){ 0 };
	if ((!suspects.count && !is_blind) || !jail_has_processes(refresher->root->root))
		return 0;
	if (jail_open_layers(refresher->jail, &layers, &ignored) < 0 ||
	    stack_open(layers.dirs, layers.count, PART_WORKSPACE, &eviction.layers) < 0)
		return -1;
	list_used(refresher, &used);
	if (is_blind)
		suspect_all(&eviction, &used, &suspects);
	strings_sort_unique(&suspects);
	vec_each(path, &suspects)
		any |= evict(&eviction, *path, &used, &refresher->lookout.replaced);
	return any ? refresher_drop_caches(refresher) : 0;
}
