#include "cgroups/delegation.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/fd.h"
#include "base/host.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"

#define USUAL_MOUNT "/sys/fs/cgroup"
#define CALLERS_LEAF "stockade.callers"
#define EVACUATION_ROUNDS 10
#define SCOPE_WAIT_MS 2000

static const enum controller all_controllers[] = { CONTROL_MEMORY, CONTROL_PIDS, CONTROL_CPU };

const char *controller_name(enum controller controller)
{
	return controller == CONTROL_MEMORY ? "memory"
	       : controller == CONTROL_PIDS ? "pids"
					    : "cpu";
}

static unsigned read_controllers(int dir, const char *file)
{
	autofree char *text = read_text(dir, file);
	unsigned found = 0;

	for (char *rest = text; rest;) {
		const char *word = strsep(&rest, " ");

		array_each(controller, all_controllers)
			found |= streq(word, controller_name(*controller)) ? *controller : 0;
	}
	return found;
}

int controllers_enable(int dir, unsigned controllers)
{
	scoped(buf_free) struct buf text = { 0 };

	controllers &= ~read_controllers(dir, "cgroup.subtree_control");
	array_each(controller, all_controllers)
		if (controllers & *controller)
			buf_printf(&text, "+%s ", controller_name(*controller));
	return controllers ? write_setting(dir, "cgroup.subtree_control", text.data) : 0;
}

static bool is_cgroup2(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == CGROUP2_SUPER_MAGIC;
}

/* Turns a path as /proc/self/cgroup has it into one in the file system, or NULL. */
static char *locate(const char *cgroup)
{
	scoped(host_mounts_free) host_mounts mounts = { 0 };

	host_mounts_read(&mounts);
	vec_each(mount, &mounts) {
		const char *rest =
			streq(mount->type, "cgroup2") ? path_under(mount->root, cgroup) : NULL;

		if (rest && is_cgroup2(mount->point))
			return path_join(mount->point, rest);
	}
	return NULL;
}

static char *own_cgroup(void)
{
	autofree char *text = read_text(AT_FDCWD, "/proc/self/cgroup");

	for (char *rest = text; rest;) {
		const char *path = after_prefix(strsep(&rest, "\n"), "0::");

		if (path)
			return locate(path);
	}
	return NULL;
}

static bool is_ours(int dir)
{
	return faccessat(dir, ".", W_OK, 0) == 0 && faccessat(dir, "cgroup.procs", W_OK, 0) == 0;
}

static bool has_limits(int dir)
{
	static const char *const files[] = { "memory.max", "memory.high", "pids.max", "cpu.max" };

	array_each(file, files) {
		autofree char *value = read_text(dir, *file);

		if (value && !after_prefix(value, "max"))
			return true;
	}
	return false;
}

/* A cgroup that hands out controllers may hold no process, so those in it move down to a leaf. */
static int evacuate(int dir, unsigned controllers)
{
	if (mkdirat(dir, CALLERS_LEAF, 0755) < 0 && errno != EEXIST)
		return -1;
	for (int round = 0; round < EVACUATION_ROUNDS; round++) {
		autofree char *pids = read_text(dir, "cgroup.procs");

		for (char *rest = pids; rest && *rest;)
			if (write_setting(dir, CALLERS_LEAF "/cgroup.procs", strsep(&rest, "\n")) <
				    0 &&
			    errno != ESRCH)
				return -1;
		if (controllers_enable(dir, controllers) == 0)
			return 0;
	}
	return -1;
}

static int claim(const char *path, struct delegation *out, struct error *err)
{
	autoclose int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	unsigned offered = dir < 0 ? 0 : read_controllers(dir, "cgroup.controllers");

	if (dir < 0)
		return fail_errno(err, "open the cgroup %s", path);
	if (!offered)
		return fail(err, "%s offers no memory, pids or cpu controller", path);
	if (!is_ours(dir))
		return fail(err, "the cgroup %s is not delegated to you", path);
	/* Memory is the one that the kernel refuses beside processes; the others it lets through,
	 * and then no child can take a process. */
	if (offered & ~read_controllers(dir, "cgroup.subtree_control")) {
		autofree char *pids = read_text(dir, "cgroup.procs");
		bool is_top = faccessat(dir, "cgroup.type", F_OK, 0) < 0;

		if ((pids && *pids && !is_top ? evacuate : controllers_enable)(dir, offered) < 0)
			return fail_errno(err, "enable controllers in %s", path);
	}
	*out = (struct delegation){ xstrdup(path), offered };
	return 0;
}

/* Beside the caller's cgroup nothing has to move, but a jail there would escape its limits. */
bool delegation_is_at_hand(struct delegation *out)
{
	autofree char *own = own_cgroup(), *parent = own ? path_parent(own) : NULL;
	autoclose int dir = own ? open(own, O_PATH | O_CLOEXEC) : -1;
	autoclose int above =
		dir >= 0 && is_cgroup2(parent) ? open(parent, O_PATH | O_CLOEXEC) : -1;
	unsigned offered = above < 0 ? 0 : read_controllers(dir, "cgroup.controllers");

	if (!offered || !is_ours(above) || (has_limits(dir) && is_ours(dir)))
		return false;
	*out = (struct delegation){ take(parent), offered };
	return true;
}

static int claim_own(struct delegation *out, struct error *err)
{
	autofree char *own = NULL;

	if (delegation_is_at_hand(out))
		return 0;
	own = own_cgroup();
	return own ? claim(own, out, err) : fail(err, "cgroup v2 is not mounted");
}

static bool has_user_manager(void)
{
	const char *runtime = getenv("XDG_RUNTIME_DIR");
	autofree char *socket = runtime ? path_join(runtime, "systemd/private") : NULL;

	return socket && access(socket, F_OK) == 0 && is_cgroup2(USUAL_MOUNT);
}

/* From a login session only systemd can move us under user@.service: their common parent is root's.
 */
static int claim_scope(struct delegation *out, struct error *err)
{
	scoped(buf_free) struct buf reply = { 0 };
	autofree char *id = random_hex(12), *unit = xformat("stockade-%s.scope", id);
	autofree char *pid = xformat("%d", getpid());
	/* clang-format off */
	const char *call[] = {
		"busctl", "--user", "--timeout=2", "call", "org.freedesktop.systemd1",
		"/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager", "StartTransientUnit",
		"ssa(sv)a(sa(sv))", unit, "fail",
		"3", "PIDs", "au", "1", pid, "Delegate", "b", "true", "CollectMode", "s", "inactive-or-failed",
		"0", NULL
	};
	/* clang-format on */

	if (run_program(call, &reply) != 0)
		return fail(err, "the systemd user manager gave no scope (busctl --user failed)");
	for (int waited = 0; waited < SCOPE_WAIT_MS; waited++, sleep_ms(1)) {
		autofree char *own = own_cgroup();

		if (own && streq(path_name(own), unit))
			return claim(own, out, err);
	}
	return fail(err, "the systemd user manager did not start the scope %s", unit);
}

int delegation_find(const char *configured, struct delegation *out, struct error *err)
{
	if (configured) {
		autofree char *path =
			is_cgroup2(configured) ? xstrdup(configured) : locate(configured);

		if (!path)
			return fail(err, "%s is not in a cgroup v2 file system", configured);
		return claim(path, out, err);
	}
	if (claim_own(out, err) == 0)
		return 0;
	return has_user_manager() ? claim_scope(out, err) : -1;
}

void delegation_free(struct delegation *delegation)
{
	str_replace(&delegation->path, NULL);
}
