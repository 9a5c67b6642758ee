/* The broker's threads: they receive notifications, call the handlers and send the replies. */
#include "fsview/broker/broker.h"

#include <pthread.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/log.h"
#include "fsview/broker/trapped_syscall.h"

#define SYSCALL_NUMBERS 512
#define THREAD_STACK_SIZE (2 << 20)

/* SECCOMP_IOCTL_NOTIF_SET_FLAGS and SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP, from Linux 6.6. The caller
 * and the broker then hand one CPU back and forth, instead of waking each other on another. */
#define NOTIF_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define NOTIF_SYNC_WAKE_UP 1

struct broker {
	const struct broker_setup *setup;
	const struct syscall_entry *entry_by_number[SYSCALL_NUMBERS];

	/* Protects the names in the workspace, the umask and the working directory (which all
	 * threads share), and `slot_in_use`. */
	pthread_mutex_t lock;
	bool slot_in_use[BROKER_THREADS_MAX]; /* the slots of setup->inflight */
};

/* clang-format off */
static syscall_handler *const handlers[] = {
	[OP_OPEN]        = handle_open,
	[OP_OPEN_HOW]    = handle_openat2,
	[OP_TRUNCATE]    = handle_truncate,
	[OP_ACCESS]      = handle_access,
	[OP_MKDIR]       = handle_mkdir,
	[OP_MKNOD]       = handle_mknod,
	[OP_SYMLINK]     = handle_symlink,
	[OP_BIND]        = handle_bind,
	[OP_UNLINK]      = handle_unlink,
	[OP_LINK]        = handle_link,
	[OP_RENAME]      = handle_rename,
	[OP_CHMOD]       = handle_attributes,
	[OP_CHOWN]       = handle_attributes,
	[OP_UTIME]       = handle_attributes,
	[OP_UTIMES]      = handle_attributes,
	[OP_UTIMENS]     = handle_attributes,
	[OP_SETXATTR]    = handle_attributes,
	[OP_REMOVEXATTR] = handle_attributes,
};
/* clang-format on */

static void send_reply(int listener, uint64_t id, long reply)
{
	struct seccomp_notif_resp response = { .id = id };

	if (reply == REPLY_CONTINUE)
		response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
	else if (reply < 0)
		response.error = (int)reply;
	else
		response.val = reply;
	/* This fails if the caller was killed or interrupted, and then nobody waits for it. */
	ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void broker_pass(int listener, const struct spec *spec, bool has_root_commands,
		 const struct seccomp_notif *request)
{
	/* One that is not in the table was trapped only to be refused. */
	long reply = -EPERM;

	for (const struct syscall_entry *entry = syscall_table; entry->name; entry++) {
		if (seccomp_syscall_resolve_name(entry->name) != request->data.nr)
			continue;
		if (!has_root_commands || !needs_setuid_guard(spec, entry, &request->data))
			reply = REPLY_CONTINUE;
	}
	send_reply(listener, request->id, reply);
}

/* The broker's fd is closed before the reply is sent. Otherwise the caller could close its own,
 * execute the file, and get ETXTBSY because the broker still has it open for writing. */
long reply_with_fd(const struct trapped_syscall *trap, int fd)
{
	autoclose int owned = fd;
	struct seccomp_notif_addfd addfd = {
		.id = trap->request->id,
		.srcfd = (uint32_t)owned,
		.newfd_flags = (uint32_t)trap->flags & O_CLOEXEC,
	};

	if (owned < 0)
		return -errno;
	return reply_from(ioctl(trap->setup->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &addfd));
}

static bool is_jail_root(const struct broker_setup *setup, int root)
{
	struct statx given, jail;

	if (statx_nofollow(root, "", &given) < 0 || statx_nofollow(setup->jail_root, "", &jail) < 0)
		return false;
	return given.stx_mnt_id == jail.stx_mnt_id && is_same_file(&given, &jail);
}

/* With --nested a caller can have a root and mounts of its own. Returns that root, or -1 if the
 * syscall is left to the kernel. Under mixed rules it is: the broker could not tell the jail's
 * read-only mount from one that a nested sandbox has made read-only, and would write through both.
 */
static int open_nested_root(const struct trapped_syscall *trap)
{
	autoclose int root = caller_open_root(trap);

	if (trap->setup->writable >= 0 && !is_jail_root(trap->setup, root))
		return -1;
	return take_fd(&root);
}

static long run_handler(struct trapped_syscall *trap)
{
	bool overrides_modes = trap->setup->has_root_caps && caller_overrides_modes(trap);
	long reply;

	if (overrides_modes)
		set_mode_override(trap->setup, OVERRIDE_ON);
	do
		reply = handlers[trap->entry->operation](trap);
	while (reply == REPLY_RETRY);
	if (reply == REPLY_CONTINUE)
		reply = finish_for_root(trap);
	if (overrides_modes)
		set_mode_override(trap->setup, OVERRIDE_OFF);
	return reply;
}

/* In a jail with an audit log, the filter traps the syscalls that it would otherwise refuse. */
static long refuse_syscall(const struct trapped_syscall *trap)
{
	autofree char *name =
		seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, trap->request->data.nr);

	log_write(trap->setup->log, LOG_REFUSED, "syscall", name ?: "unknown", "not allowed");
	return -EPERM;
}

static long dispatch(struct trapped_syscall *trap)
{
	const struct seccomp_data *data = &trap->request->data;
	const struct syscall_entry *entry;
	autoclose int nested_root = -1;

	if ((unsigned)data->nr >= SYSCALL_NUMBERS)
		return refuse_syscall(trap);
	entry = trap->broker->entry_by_number[data->nr];
	if (!entry)
		return refuse_syscall(trap);

	trap->root = trap->setup->jail_root;
	if (trap->setup->rules->spec->nested) {
		nested_root = open_nested_root(trap);
		if (nested_root < 0)
			return REPLY_CONTINUE;
		trap->root = nested_root;
	}
	trap->entry = entry;
	trap->flags = entry->implied_flags;
	if (entry->flags)
		trap->flags |= (int)data->args[entry->flags - 1];
	return run_handler(trap);
}

/* Returns false once another thread has taken over receiving, so that this one should end. */
static bool serve_one(struct broker *broker, struct broker_thread *thread,
		      struct seccomp_notif *request)
{
	struct trapped_syscall trap = {
		.broker = broker,
		.setup = broker->setup,
		.thread = thread,
		.request = request,
	};
	long reply;

	memset(request, 0, sizeof *request); /* the kernel insists */
	if (ioctl(broker->setup->listener, SECCOMP_IOCTL_NOTIF_RECV, request) < 0) {
		/* ENOENT: the caller was killed or interrupted before its turn came. */
		if (errno != ENOENT && errno != EINTR)
			_exit(EXIT_FAILURE);
		return true;
	}

	pthread_mutex_lock(&broker->lock);
	reply = dispatch(&trap);
	send_reply(broker->setup->listener, request->id, reply);
	pthread_mutex_unlock(&broker->lock);
	return !trap.has_successor;
}

/* BROKER_THREADS_MAX if there is none. */
static size_t first_free_slot(const struct broker *broker)
{
	size_t slot = 0;

	while (slot < BROKER_THREADS_MAX && broker->slot_in_use[slot])
		slot++;
	return slot;
}

static void *receiver_main(void *context)
{
	struct broker *broker = context;
	struct broker_thread thread = { .status_fd = -1 };
	size_t slot;

	/* A thread inherits the capabilities of the one that started it. */
	set_mode_override(broker->setup, OVERRIDE_OFF);
	pthread_mutex_lock(&broker->lock);
	slot = first_free_slot(broker);
	broker->slot_in_use[slot] = true;
	pthread_mutex_unlock(&broker->lock);

	while (serve_one(broker, &thread, &broker->setup->inflight->by_thread[slot]))
		continue;
	close_fd(&thread.status_fd);
	recent_directory_forget(&thread.recent);

	pthread_mutex_lock(&broker->lock);
	broker->slot_in_use[slot] = false;
	pthread_mutex_unlock(&broker->lock);
	return NULL;
}

static bool start_receiver(struct broker *broker)
{
	pthread_attr_t attributes;
	pthread_t thread;
	bool started;

	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	started = pthread_create(&thread, &attributes, receiver_main, broker) == 0;
	pthread_attr_destroy(&attributes);
	return started;
}

/* This thread is about to block, so it starts another to receive in its place. If no thread can be
 * started, the other callers have to wait after all. */
void broker_unlock(struct trapped_syscall *trap)
{
	if (!trap->has_successor && first_free_slot(trap->broker) < BROKER_THREADS_MAX)
		trap->has_successor = start_receiver(trap->broker);
	pthread_mutex_unlock(&trap->broker->lock);
}

void broker_relock(struct trapped_syscall *trap)
{
	int saved_errno = errno;

	pthread_mutex_lock(&trap->broker->lock);
	errno = saved_errno;
}

static void index_syscall_table(struct broker *broker)
{
	for (const struct syscall_entry *entry = syscall_table; entry->name; entry++) {
		int number = seccomp_syscall_resolve_name(entry->name);

		/* Not every architecture has every syscall. */
		if (number >= 0 && number < SYSCALL_NUMBERS)
			broker->entry_by_number[number] = entry;
	}
}

void broker_serve(const struct broker_setup *setup)
{
	struct broker broker = { .setup = setup, .lock = PTHREAD_MUTEX_INITIALIZER };
	sigset_t retire;
	int received;

	index_syscall_table(&broker);
	ioctl(setup->listener, NOTIF_SET_FLAGS, NOTIF_SYNC_WAKE_UP); /* fails before Linux 6.6 */
	set_mode_override(setup, OVERRIDE_OFF);
	if (!start_receiver(&broker))
		_exit(EXIT_FAILURE);

	sigemptyset(&retire);
	sigaddset(&retire, BROKER_RETIRE_SIGNAL);
	if (sigwait(&retire, &received) != 0)
		_exit(EXIT_FAILURE);
	/* With the lock held, no handler is half-way through a change. */
	pthread_mutex_lock(&broker.lock);
	_exit(0);
}
