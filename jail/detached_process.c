#include "jail/detached_process.h"

#include <strings.h>
#include <sys/prctl.h>

#include "base/fd.h"
#include "base/process.h"
#include "jail/init_exe_path.h"

/* All that a detached process gets of its client's environment: who the user is, and what
 * `git config` needs to find the user's identity. */
static const char *const passed_variables[] = {
	"HOME",
	"USER",
	"PATH",
	"XDG_CONFIG_HOME",
	"GIT_CONFIG_GLOBAL",
	"GIT_CONFIG_SYSTEM",
	"GIT_CONFIG_NOSYSTEM",
};

/* Git also takes settings from numbered variables. Those that are not the identity stay behind, as
 * they can hold credentials. */
static void pass_git_identity(strings *env)
{
	const char *count_text = getenv("GIT_CONFIG_COUNT");
	long count = count_text ? strtol(count_text, NULL, 10) : 0;
	int passed = 0;

	for (long i = 0; i < count; i++) {
		autofree char *key_name = xformat("GIT_CONFIG_KEY_%ld", i);
		autofree char *value_name = xformat("GIT_CONFIG_VALUE_%ld", i);
		const char *key = getenv(key_name);
		const char *value = getenv(value_name);

		if (!key || !value)
			break;
		if (strcasecmp(key, "user.name") != 0 && strcasecmp(key, "user.email") != 0)
			continue;
		strings_take(env, xformat("GIT_CONFIG_KEY_%d=%s", passed, key));
		strings_take(env, xformat("GIT_CONFIG_VALUE_%d=%s", passed, value));
		passed++;
	}
	if (passed)
		strings_take(env, xformat("GIT_CONFIG_COUNT=%d", passed));
}

static int exec_detached(const char *name, int socket)
{
	strings env = { 0 };

	array_each(variable, passed_variables) {
		const char *value = getenv(*variable);

		if (value)
			strings_take(&env, xformat("%s=%s", *variable, value));
	}
	pass_git_identity(&env);
	if (process_detach(&socket, 1) < 0)
		return -1;
	if (dup2(socket, DETACHED_SOCKET) < 0)
		return -1;
	/* If the socket had that number already, dup2 has left FD_CLOEXEC set. */
	if (fcntl(DETACHED_SOCKET, F_SETFD, 0) < 0)
		return -1;
	return execve(init_exe_path(), (char *[]){ (char *)name, NULL },
		      env.at ? env.at : (char *[]){ NULL });
}

static void __attribute__((noreturn)) become_detached(const char *name, int socket)
{
	struct error err;

	exec_detached(name, socket);
	error_set(&err, errno, "cannot run %s as %s", init_exe_path(), name);
	message_send_text(socket, RSP_FAILED, error_message(&err));
	_exit(STATUS_FAILED);
}

int detached_spawn(const char *name, const struct message *args, pid_t *pid)
{
	struct message sent = *args;
	autoclose int parent_end = -1, child_end = -1;
	int ends[2];
	pid_t child;

	if (access(init_exe_path(), X_OK) < 0)
		return -1;
	if (message_socketpair(ends) < 0)
		return -1;
	parent_end = ends[0];
	child_end = ends[1];
	/* Sent before the fork, so that the child gets it even if this process is killed. */
	sent.type = WITH_VERSION(DETACHED_ARGS);
	if (message_send(parent_end, &sent) < 0)
		return -1;
	child = fork();
	if (child < 0)
		return -1;
	if (child == 0)
		become_detached(name, child_end);
	if (pid)
		*pid = child;
	return take_fd(&parent_end);
}

int detached_receive_args(const char *name, struct message *args)
{
	/* Run by way of /proc/self/exe, it would be called "exe". */
	prctl(PR_SET_NAME, name);
	if (fcntl(DETACHED_SOCKET, F_SETFD, FD_CLOEXEC) < 0)
		return -1;
	if (message_receive(DETACHED_SOCKET, args) <= 0)
		return -1;
	if (args->type == WITH_VERSION(DETACHED_ARGS))
		return 0;
	message_send_text(DETACHED_SOCKET, RSP_FAILED, PROGRAM_WAS_REPLACED);
	return -1;
}

void put_store(struct message *message, const struct store *store)
{
	put_text(message, store->path);
	put_fd(message, store->dir);
	put_fd(message, store->jails);
	put_fd(message, store->trash);
}

void get_store(struct message *message, struct store *store)
{
	store->path = xstrdup(get_text(message));
	store->dir = get_required_fd(message);
	store->jails = get_required_fd(message);
	store->trash = get_required_fd(message);
}

void put_jail(struct message *message, const struct jail *jail)
{
	put_store(message, jail->store);
	put_text(message, jail->name);
	put_fd(message, jail->dir);
}

void get_jail(struct message *message, struct store *store, struct jail *jail)
{
	get_store(message, store);
	*jail = NO_JAIL;
	jail->store = store;
	jail->name = xstrdup(get_text(message));
	jail->dir = get_required_fd(message);
}

int jail_unshare_dir_lock(struct jail *jail)
{
	autoclose int own = open_dir(jail->dir, ".");

	if (own < 0)
		return -1;
	if (dup3(own, jail->dir, O_CLOEXEC) < 0)
		return -1;
	return 0;
}
