#include "jail/setup/builder.h"

#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "fsview/root/covered_sysfs.h"
#include "fsview/root/nested_namespaces.h"
#include "fsview/root/upper.h"
#include "jail/protocol.h"
#include "jail/store/derived_rules.h"
#include "jail/store/homes.h"
#include "jail/store/record.h"

#define MALFORMED_FROM_BUILDER "the jail's builder sent a malformed message"

/* The builder's side. */

struct builder {
	struct jail *jail;
	const struct init_handle *init;
	pid_t keeper;
	int socket; /* to the keeper */
	struct root root;
	int exec_pipe; /* see launch_await_stage */
};

static int enter_namespaces(struct builder *builder, struct error *err)
{
	if (setns(builder->init->pidfd, CLONE_NEWUSER | CLONE_NEWNS) < 0)
		return fail_errno(err, "enter the jail's namespaces");
	/* After setns, as a change of credentials can clear the setting. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return fail_errno(err, "set the builder's parent-death signal");
	if (getppid() != builder->keeper)
		return fail(err, "the keeper is gone");
	return 0;
}

static int scan_for_mask(struct builder *builder, struct error *err)
{
	struct jail *jail = builder->jail;

	if (mount_plan_scan(&jail->mount_plan, err) < 0)
		return -1;
	return derived_rules_write(jail->dir, &jail->mount_plan.rules, err);
}

static int open_lower_layers(struct builder *builder, struct error *err)
{
	const struct jail *jail = builder->jail;
	const struct layer_list *layers = &jail->record.layer_list;
	struct root *root = &builder->root;

	for (size_t i = 0; i < layers->count; i++) {
		const char *id = layers->layers[i].id;
		autofree char *path = xformat("%s/" STORE_LAYERS "/%s", jail->store->path, id);
		int layer = open_dir(AT_FDCWD, path);

		if (layer < 0)
			return fail_errno(err, "open the layer %s", path);
		root->layers[root->layer_count++] = layer;
	}
	return 0;
}

static int await_stage(struct builder *builder, struct error *err)
{
	return launch_await_stage(builder->init, &builder->root, &builder->exec_pipe, err);
}

static int prepare_upper(struct builder *builder, struct error *err)
{
	const struct mount_plan *plan = &builder->jail->mount_plan;
	const char *home = plan->spec->home;

	if (home && home_provide(builder->jail->store, home, plan->identity.owner, err) < 0)
		return -1;
	return layer_prepare(plan, &builder->root, err);
}

static int mount_root(struct builder *builder, struct error *err)
{
	struct mount_plan *plan = &builder->jail->mount_plan;

	if (nested_namespaces_check(plan, err) < 0)
		return -1;
	if (root_build(plan, &builder->root, err) < 0)
		return -1;
	/* This reads the host's git index, so it cannot wait until after the pivot. */
	mount_plan_add_warnings(plan);
	return 0;
}

static int await_init_exec(struct builder *builder, struct error *err)
{
	char byte;

	if (read_full(builder->exec_pipe, &byte, 1) < 0)
		return fail_errno(err, "wait for init to start");
	return 0;
}

/* pivot_root(".", ".") needs no directory to put the old root in: it mounts the old root on top of
 * the new one, and umount2(".") then takes that topmost mount away. pivot_root(2) documents the
 * idiom. It changes the root of every process in the mount namespace, so init's too. */
static int pivot(struct builder *builder, struct error *err)
{
	if (fchdir(builder->root.root) < 0)
		return fail_errno(err, "enter the jail's root");
	if (syscall(SYS_pivot_root, ".", ".") < 0) {
		error_set(err, errno, "cannot pivot into the jail's root");
		if (err->errnum == EINVAL)
			return fail_hint(err, "This system runs from its initramfs. "
					      "Switch to another root at boot, even a tmpfs");
		return -1;
	}
	if (umount2(".", MNT_DETACH) < 0)
		return fail_errno(err, "detach the host's root");
	return 0;
}

static int check_sysfs(struct builder *builder, struct error *err)
{
	if (!builder->jail->mount_plan.spec->nested)
		return 0;
	return covered_sysfs_check(err);
}

static int send_result(struct builder *builder, struct error *err)
{
	scoped(message_free) struct message done = { .type = BUILDER_DONE };
	const struct mount_plan *plan = &builder->jail->mount_plan;
	const struct root *root = &builder->root;

	put_fd(&done, root->root);
	put_fd(&done, root->mask);
	put_fd(&done, root->placeholders);
	put_fd(&done, root->workspace);
	put_fd(&done, root->broker_root);
	put_strings(&done, &root->workspace_paths);
	put_strings(&done, &plan->notices);
	put_number(&done, plan->rules.matchers.count);
	put_number(&done, plan->tracks_hidden_files);
	if (message_send(builder->socket, &done) < 0)
		return fail_errno(err, "send the jail's root to its keeper");
	return 0;
}

static void send_failure(int socket, const struct error *err)
{
	scoped(message_free) struct message failed = { .type = BUILDER_FAILED };

	put_text(&failed, err->text);
	put_text(&failed, err->hint);
	message_send(socket, &failed);
}

static void __attribute__((noreturn)) become_builder(struct builder *builder)
{
	/* clang-format off */
	static int (*const steps[])(struct builder *, struct error *) = {
		/* B1 */
		enter_namespaces,
		/* B2. After B1: the scan then has the very credentials of the overlay, so it misses
		 * no file that the overlay can show. */
		scan_for_mask,
		/* B3. After B1, and by path: overlayfs takes only layers that were reached through
		 * the mount namespace that mounts it. */
		open_lower_layers,
		/* B4 */
		await_stage,
		/* B5. After B2, whose mask says which files must not be copied into the home. */
		prepare_upper,
		/* B6 */
		mount_root,
		/* B7. Before B8: init finds its program, and any shared libraries, on the host. */
		await_init_exec,
		/* B8 */
		pivot,
		/* B8a. After B8: until then, the namespace has the host's /sys. */
		check_sysfs,
		/* B9 */
		send_result,
	};
	/* clang-format on */
	struct error err;

	/* The keeper still has those from before the fork. Only new ones go back. */
	strings_free(&builder->jail->mount_plan.notices);
	array_each(step, steps) {
		if ((*step)(builder, &err) < 0) {
			send_failure(builder->socket, &err);
			_exit(STATUS_FAILED);
		}
	}
	_exit(0);
}

/* The keeper's side. */

static int take_failure(struct message *failed, struct error *err)
{
	const char *text = get_text(failed);
	const char *hint = get_text(failed);

	if (!message_is_whole(failed))
		return fail(err, MALFORMED_FROM_BUILDER);
	*err = (struct error){ .kind = ERR_UNSPECIFIED };
	snprintf(err->text, sizeof err->text, "%s", text);
	snprintf(err->hint, sizeof err->hint, "%s", hint);
	return -1;
}

static int take_result(struct message *done, struct jail *jail, struct root *root,
		       struct error *err)
{
	struct mount_plan *plan = &jail->mount_plan;
	uint64_t rule_count;

	root->root = get_required_fd(done);
	root->mask = get_required_fd(done);
	root->placeholders = get_fd(done);
	root->workspace = get_required_fd(done);
	root->broker_root = get_fd(done);
	get_strings(done, &root->workspace_paths);
	get_strings(done, &plan->notices);
	rule_count = get_number(done);
	plan->tracks_hidden_files = get_number(done);
	if (done->type != BUILDER_DONE || !message_is_whole(done))
		return fail(err, MALFORMED_FROM_BUILDER);
	/* The broker, which the keeper forks, enforces the rules that B2 derived from links. They
	 * come back through the file that B2 wrote, and the count proves that none is missing. */
	if (derived_rules_read(jail->dir, &plan->rules, err) < 0)
		return -1;
	if (plan->rules.matchers.count != rule_count)
		return fail(err, "the record of what the jail cannot see changed as it started");
	return 0;
}

int builder_run(struct jail *jail, const struct init_handle *init, struct root *root,
		struct error *err)
{
	scoped(message_free) struct message result = { 0 };
	struct builder builder = {
		.jail = jail,
		.init = init,
		.keeper = getpid(),
		.root = NO_ROOT,
		.exec_pipe = -1,
	};
	autoclose int socket = -1;
	int ends[2], received;
	pid_t pid;

	if (message_socketpair(ends) < 0)
		return fail_errno(err, "make a socket for the jail's builder");
	socket = ends[0];
	builder.socket = ends[1];
	pid = fork();
	if (pid == 0)
		become_builder(&builder);
	close_fd(&builder.socket);
	if (pid < 0)
		return fail_errno(err, "start the jail's builder");
	/* The builder's one message waits in the socket, as sending never blocks. */
	if (waitpid(pid, NULL, 0) < 0)
		return fail_errno(err, "wait for the jail's builder");
	received = message_receive(socket, &result);
	if (received < 0)
		return fail_errno(err, "receive the jail's root from its builder");
	if (received == 0) {
		error_set(err, 0, "the jail's start was interrupted");
		return fail_hint(err, "Try again");
	}
	if (result.type == BUILDER_FAILED)
		return take_failure(&result, err);
	return take_result(&result, jail, root, err);
}
