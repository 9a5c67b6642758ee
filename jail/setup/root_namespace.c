#include "jail/setup/root_namespace.h"

#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/message.h"
#include "base/userns.h"
#include "cgroups/fallback/rlimits.h"
#include "fsview/root/placeholder_layer.h"

/* RLIMIT_NPROC counts the processes of one user namespace. The kernel holds the count of the parent
 * namespace, here the whole jail's, to the limit that the child's creator had. */
static int create(struct owner owner, int parent, uint64_t max_tasks, struct error *err)
{
	int namespace;

	if (setns(parent, CLONE_NEWUSER) < 0)
		return fail_errno(err, "enter the jail's user namespace");
	if (rlimits_apply(&(struct rlimits){ .tasks = max_tasks }) < 0)
		return fail_errno(err, "set RLIMIT_NPROC");
	if (userns_enter_as_root(owner, err) < 0)
		return -1;
	namespace = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC);
	if (namespace < 0)
		return fail_errno(err, "open root's user namespace");
	return namespace;
}

/* The answer is the namespace, or no file descriptor and an error's text and hint. */
static void send_answer(int socket, int namespace, const struct error *err)
{
	scoped(message_free) struct message answer = { 0 };

	put_fd(&answer, namespace);
	put_text(&answer, err->text);
	put_text(&answer, err->hint);
	message_send(socket, &answer);
}

static int receive_answer(int socket, struct error *err)
{
	scoped(message_free) struct message answer = { 0 };
	int namespace;

	if (message_receive(socket, &answer) <= 0)
		return fail(err, "the process that makes root's user namespace died");
	namespace = get_fd(&answer);
	if (namespace >= 0)
		return namespace;
	error_set(err, 0, "%s", get_text(&answer));
	snprintf(err->hint, sizeof err->hint, "%s", get_text(&answer));
	return -1;
}

/* A process cannot leave a user namespace, so a child makes it. */
static int create_in_child(struct owner owner, int parent, uint64_t max_tasks, struct error *err)
{
	autoclose int socket = -1;
	int ends[2];
	pid_t child;

	if (message_socketpair(ends) < 0)
		return fail_errno(err, "make a socket for root's user namespace");
	socket = ends[0];
	child = fork();
	if (child == 0) {
		struct error failure = { 0 };
		int namespace = create(owner, parent, max_tasks, &failure);

		send_answer(ends[1], namespace, &failure);
		_exit(0);
	}
	close_fd(&ends[1]);
	if (child < 0 || waitpid(child, NULL, 0) < 0)
		return fail_errno(err, "run the process that makes root's user namespace");
	return receive_answer(socket, err);
}

int root_namespace_provide(struct root_namespace *namespace, const struct mount_plan *plan,
			   int parent, uint64_t max_tasks, struct error *err)
{
	if (namespace->fd >= 0 && namespace->max_tasks == max_tasks)
		return 0;
	close_fd(&namespace->fd);
	namespace->max_tasks = max_tasks;
	namespace->fd = create_in_child(plan->identity.owner, parent, max_tasks, err);
	return namespace->fd < 0 ? -1 : 0;
}

/* In a mount that is not read-only, a file's owner can change its mode anyway. */
static bool shows_host_files_read_only(const struct mount_plan *plan)
{
	vec_each(entry, &plan->mount_entries)
		if (entry->kind == MOUNT_ENTRY_READ_ONLY)
			return true;
	return !plan->spec->image;
}

const char *root_override_obstacle(const struct mount_plan *plan)
{
	if (plan->identity.owner.uid == 0 && shows_host_files_read_only(plan))
		return "the jail runs as the host's root, and has read-only mounts of the host's "
		       "files. Name another user with --user";
	if (has_view_rules(plan->spec) && !needs_placeholder_layer(plan->spec))
		return "the jail has view rules. Create it with --root or --image";
	return NULL;
}
