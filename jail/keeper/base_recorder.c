#include "jail/keeper/base_recorder.h"

#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/param.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "fsview/changes/base_search.h"
#include "fsview/root/upper.h"
#include "jail/review/prune_applied.h"

/* A short command is searched for only at its end, and never pays for an inotify instance. */
#define FIRST_SEARCH_NS (20 * NS_PER_MS)
#define POLL_INTERVAL_NS (250 * NS_PER_MS)
/* After a search, the next one waits this many times as long as that took. */
#define REST_FACTOR 20
/* How much rest the searches for a reftable may have skipped. Any jail can make such names. */
#define SKIPPED_REST_MAX_NS (10 * NS_PER_SECOND)
#define HOST_EDITS_MAX 4096
#define NEW_NAMES (IN_CREATE | IN_MOVED_TO | IN_DELETE | IN_MOVED_FROM | IN_ONLYDIR)

/* In a layer whose keeper searched it after the last write. It is empty, unless the layers have a
 * git index that has to follow the host's. */
#define COMPLETE_FILE BASES_DIR "/complete"
#define HAS_INDEX_TEXT "index\n"

static const char *const volumes[] = { VOLUME_WORKSPACE, VOLUME_GIT };

static bool has_entries(int layer)
{
	scoped(strings_free) strings names = { 0 };

	array_each(volume, volumes) {
		autoclose int dir = open_dir(layer, *volume);

		if (dir >= 0)
			list_names(dir, &names);
	}
	return names.count > 0;
}

/* The directory on the host that a volume lies over; or NULL if it needs no search. */
static const struct mount_entry *overlay_of(const struct jail *jail, const char *volume)
{
	if (record_is_frozen(&jail->record) && streq(volume, VOLUME_WORKSPACE))
		return NULL;
	vec_each(entry, &jail->mount_plan.mount_entries)
		if (entry->volume && streq(entry->volume, volume))
			return entry;
	return NULL;
}

static int host_of(const struct base_recorder *recorder, const struct mount_entry *overlay)
{
	if (!overlay->source)
		return mount_plan_scan_root(&recorder->jail->mount_plan);
	return overlay->idmapped >= 0 ? overlay->idmapped : recorder->git_host;
}

static void find_repositories(struct base_recorder *recorder, const struct bases *bases)
{
	array_each(volume, volumes) {
		const struct mount_entry *overlay = overlay_of(recorder->jail, *volume);

		if (overlay)
			git_repositories_find(&recorder->repositories, &recorder->jail->mount_plan,
					      bases, overlay, host_of(recorder, overlay));
	}
}

/* Files are unsearched if a keeper was killed or was of the first release, or if they came by an
 * import. Their bases have to be inferred before a command writes over them, which would make them
 * look new. */
static bool needs_first_search(struct base_recorder *recorder)
{
	scoped(layers_close) struct layers layers = { 0 };
	scoped(bases_free) struct bases bases = { 0 };
	struct stat complete = { 0 };
	struct error ignored;

	jail_open_layers(recorder->jail, &layers, &ignored);
	for (size_t i = 0; i < layers.count; i++) {
		if (fstatat(layers.dirs[i], COMPLETE_FILE, &complete, 0) == 0) {
			unlinkat(recorder->jail->dir, LAYER_UPPER "/" COMPLETE_FILE, 0);
			break;
		}
		if (has_entries(layers.dirs[i]))
			return true;
	}
	if (!complete.st_size)
		return false;
	if (bases_read(layers.dirs, layers.count, &bases) < 0)
		return true;
	find_repositories(recorder, &bases);
	return git_any_index_is_behind(&recorder->repositories);
}

void base_recorder_init(struct base_recorder *recorder, struct refresher *refresher)
{
	*recorder = (struct base_recorder){
		.refresher = refresher,
		.watch = &refresher->watch,
		.inotify = -1,
		.git_host = -1,
		.due_ns = UINT64_MAX,
	};
}

void base_recorder_begin(struct base_recorder *recorder, const struct jail *jail, bool is_throwaway)
{
	const struct mount_entry *git = overlay_of(jail, VOLUME_GIT);

	if (record_codebase_kind(&jail->record) == CODEBASE_EMPTY)
		return;
	if (!overlay_of(jail, VOLUME_WORKSPACE) && !git)
		return;
	if (is_throwaway && !jail->mount_plan.git_dir)
		return;
	recorder->jail = jail;
	recorder->is_throwaway = is_throwaway;
	if (git)
		recorder->git_host = open(git->source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	recorder->must_search = needs_first_search(recorder);
	if (recorder->must_search)
		base_recorder_flush(recorder);
	recorder->command_ns = realtime_ns();
	recorder->checked_ns = recorder->command_ns;
	recorder->due_ns = monotonic_ns() + FIRST_SEARCH_NS;
}

static void forget_directories(struct base_recorder *recorder)
{
	vec_each(directory, &recorder->directories)
		free(directory->path);
	vec_free(&recorder->directories);
}

/* The watch and the ctime come before the listing, so no new name falls between them and it. */
static void on_directory(void *context, const char *volume, const char *path, int dir)
{
	struct base_recorder *recorder = context;
	struct upper_directory directory = { .path = xformat(LAYER_UPPER "/%s/%s", volume, path) };
	struct stat st;

	if (recorder->inotify >= 0 &&
	    inotify_add_watch(recorder->inotify, FD_PATH(dir), NEW_NAMES) < 0)
		recorder->misses_events = true;
	if (fstat(dir, &st) == 0 && timespec_ns(st.st_ctim) + CLOCK_TICK_NS < realtime_ns())
		directory.ctime_ns = timespec_ns(st.st_ctim);
	vec_push(&recorder->directories, directory);
}

static bool upper_has_changed(const struct base_recorder *recorder)
{
	autoclose int upper = -1;
	struct stat st;

	if (!recorder->has_searched) {
		upper = open_dir(recorder->jail->dir, LAYER_UPPER);
		return has_entries(upper);
	}
	vec_each(directory, &recorder->directories) {
		if (fstatat(recorder->jail->dir, directory->path, &st, AT_SYMLINK_NOFOLLOW) < 0)
			return true;
		if (timespec_ns(st.st_ctim) != directory->ctime_ns)
			return true;
	}
	return false;
}

static bool leads_to_tables(const char *name)
{
	return streq(name, ".git") || streq(name, "reftable") || streq(name, "tables.list");
}

/* Returns whether any event was of the upper. */
static bool read_events(struct base_recorder *recorder)
{
	_Alignas(struct inotify_event) char buffer[8192];
	bool has_new_names = false;
	ssize_t size = sizeof buffer;

	/* It stops at a short read, as a busy jail may never let the queue run dry. */
	while (recorder->inotify >= 0 && (size_t)size > sizeof buffer / 2) {
		size = read(recorder->inotify, buffer, sizeof buffer);
		if (size <= 0)
			break;
		for (const char *at = buffer; at < buffer + size;) {
			const struct inotify_event *event = (const void *)at;

			has_new_names |= !(event->mask & (IN_ACCESS | IN_IGNORED));
			if (event->len && leads_to_tables(event->name))
				recorder->has_new_tables = true;
			if (event->mask & IN_ACCESS)
				vec_each(edit, &recorder->edits)
					if (edit->wd == event->wd)
						edit->wd = -1;
			at += sizeof *event + event->len;
		}
	}
	return has_new_names;
}

static bool was_read(void *context, const struct version *version)
{
	struct base_recorder *recorder = context;

	read_events(recorder);
	vec_each(edit, &recorder->edits)
		if (edit->inode == version->inode && edit->ctime_ns == version->ctime_ns)
			return edit->wd < 0;
	return false;
}

/* What the search works on. */
struct opened_layers {
	struct base_recorder *recorder;
	int dir; /* from bases_lock() */
	struct layers layers;
	struct bases bases;
	first_release_notes notes;
};

static void opened_layers_close(struct opened_layers *opened)
{
	notes_free(&opened->notes);
	bases_free(&opened->bases);
	layers_close(&opened->layers);
	close_fd(&opened->dir);
}

static int search_volume(const struct base_recorder *recorder, const char *volume,
			 struct opened_layers *opened, const struct base_recording *recording)
{
	const struct jail *jail = recorder->jail;
	const struct mount_entry *overlay = overlay_of(jail, volume);
	scoped(overlay_reader_close) struct overlay_reader reader = { 0 };
	struct base_search search = {
		.volume = volume,
		.layers = &reader,
		.notes = &opened->notes,
		.baseline_ns = jail->record.layer_list.baseline_ns,
		.recording = recording,
	};

	if (!overlay)
		return 0;
	search.host = host_of(recorder, overlay);
	search.rules = overlay->source ? NULL : &jail->mount_plan.rules;
	if (overlay_reader_open(opened->layers.dirs, opened->layers.count, volume, &reader) < 0)
		return -1;
	return bases_search(&opened->bases, &search);
}

/* The keeper has made these whiteouts itself, to hide what the host added: see hide_unmasked(). */
static bool put_hidden(const struct base_recorder *recorder, struct bases *bases)
{
	vec_each(path, &recorder->hidden)
		bases_put(bases, VOLUME_WORKSPACE, *path, &(struct base){ .is_applied = true });
	bases_sort(bases);
	return recorder->hidden.count > 0;
}

static int search_volumes(void *context)
{
	struct opened_layers *opened = context;
	struct base_recorder *recorder = opened->recorder;
	const struct base_recording recording = {
		.dir = opened->dir,
		.command_ns = recorder->command_ns,
		.previous_ns = recorder->checked_ns,
		.deleted = &recorder->watch->deleted,
		.arrived = &recorder->watch->arrived,
		.saves_only_git = recorder->is_throwaway,
		.was_read = was_read,
		.on_directory = on_directory,
		.context = recorder,
	};
	bool has_changed = put_hidden(recorder, &opened->bases);

	forget_directories(recorder);
	array_each(volume, volumes) {
		int found = search_volume(recorder, *volume, opened, &recording);

		if (found < 0)
			return bases_abandon(&opened->bases, opened->dir);
		has_changed |= found;
	}
	if (has_changed && bases_write(&opened->bases, opened->dir) < 0)
		return bases_abandon(&opened->bases, opened->dir);
	if (has_changed)
		bases_remove_unused(&opened->bases, opened->dir);
	strings_free(&recorder->hidden);
	return 0;
}

/* It does not wait for the lock, as the keeper must never be held up by a client. A repository that
 * cannot be pinned, as on a full disk, is tried again at the next search. */
static int search(struct base_recorder *recorder)
{
	scoped(opened_layers_close) struct opened_layers opened = { .recorder = recorder };
	struct git_update update = {
		.refresher = recorder->refresher,
		.bases = &opened.bases,
		.record_bases = search_volumes,
		.context = &opened,
	};

	opened.dir = jail_lock_bases(recorder->jail, LOCK_NB, &opened.layers, &opened.bases);
	if (opened.dir < 0)
		return -1;
	if (notes_read(opened.layers.dirs, opened.layers.count, &opened.notes) < 0)
		return -1;
	strings_sort(&recorder->watch->deleted);
	if (search_volumes(&opened) < 0)
		return -1;
	find_repositories(recorder, &opened.bases);
	update.bases_dir = opened.dir;
	recorder->has_failed_to_pin = git_repositories_update(&recorder->repositories, &update) < 0;
	return recorder->has_failed_to_pin && errno == EAGAIN ? -1 : 0;
}

void base_recorder_flush(struct base_recorder *recorder)
{
	uint64_t began_ns = realtime_ns(), started = monotonic_ns(), now;

	recorder->must_search |= git_any_index_is_behind(&recorder->repositories);
	recorder->has_new_tables = false;
	if (recorder->jail && (recorder->must_search || upper_has_changed(recorder))) {
		recorder->has_searched = true;
		recorder->must_search = search(recorder) < 0;
		now = monotonic_ns();
		recorder->rest_until_ns = now + REST_FACTOR * (now - started);
	}
	if (recorder->must_search) {
		now = monotonic_ns();
		recorder->due_ns = MAX(now + POLL_INTERVAL_NS, recorder->rest_until_ns);
		return;
	}
	recorder->checked_ns = began_ns;
	strings_free(&recorder->watch->deleted);
}

void base_recorder_search(struct base_recorder *recorder)
{
	recorder->must_search = recorder->jail != NULL;
	base_recorder_flush(recorder);
}

void base_recorder_add_hidden(struct base_recorder *recorder, const strings *paths)
{
	if (!recorder->jail || !paths->count)
		return;
	vec_each(path, paths)
		strings_add(&recorder->hidden, *path);
	base_recorder_search(recorder);
}

static void forget_edit(struct base_recorder *recorder, struct host_edit *edit)
{
	if (edit->wd >= 0)
		inotify_rm_watch(recorder->inotify, edit->wd);
	*edit = recorder->edits.at[--recorder->edits.count];
}

/* No inotify watch reports what the host does in a linked worktree's git directory. */
static bool must_poll(const struct base_recorder *recorder)
{
	vec_each(repository, &recorder->repositories)
		if (repository->has_refreshed_index && streq(repository->volume, VOLUME_GIT))
			return true;
	return recorder->inotify < 0 || recorder->misses_events;
}

void base_recorder_on_command(struct base_recorder *recorder, uint64_t fresh_ns)
{
	vec_each(repository, &recorder->repositories)
		recorder->must_search |= repository->has_refreshed_index && repository->must_retry;
	base_recorder_flush(recorder);
	strings_free(&recorder->watch->written);
	strings_free(&recorder->watch->arrived);
	if (!recorder->jail)
		return;
	while (recorder->edits.count)
		forget_edit(recorder, recorder->edits.at);
	recorder->command_ns = fresh_ns;
	if (must_poll(recorder))
		recorder->due_ns = monotonic_ns() + FIRST_SEARCH_NS;
}

/* Since Linux 6.5, a read through the overlay raises IN_ACCESS on the host's file. A read on the
 * host does too, so this can only show that the jail has not read a file. */
static void await_read(struct base_recorder *recorder, const char *path)
{
	autoclose int handle = open_handle(recorder->jail->mount_plan.codebase_fd, path);
	struct host_edit added;
	struct stat st;

	if (handle < 0 || fstat(handle, &st) < 0 || !S_ISREG(st.st_mode))
		return;
	for (size_t i = recorder->edits.count; i--;) {
		struct host_edit *edit = &recorder->edits.at[i];

		if (edit->inode == st.st_ino && edit->ctime_ns == timespec_ns(st.st_ctim))
			return;
		if (edit->inode == st.st_ino || (!i && recorder->edits.count == HOST_EDITS_MAX))
			forget_edit(recorder, edit);
	}
	added = (struct host_edit){
		.wd = inotify_add_watch(recorder->inotify, FD_PATH(handle), IN_ACCESS | IN_ONESHOT),
		.inode = st.st_ino,
		.ctime_ns = timespec_ns(st.st_ctim),
	};
	if (added.wd >= 0)
		vec_push(&recorder->edits, added);
}

/* A fleet on stored codebases would use up the user's inotify instances, and so polls. */
static void start_watching(struct base_recorder *recorder)
{
	if (recorder->inotify >= 0 || recorder->misses_events || !recorder->jail->record.codebase)
		return;
	recorder->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	recorder->misses_events = recorder->inotify < 0;
	recorder->must_search = true;
}

void base_recorder_on_host_edits(struct base_recorder *recorder)
{
	strings *written = &recorder->watch->written;

	if (recorder->watch->deleted.count || git_any_index_is_behind(&recorder->repositories))
		base_recorder_flush(recorder);
	if (recorder->jail && recorder->inotify >= 0) {
		strings_sort_unique(written);
		vec_each(path, written)
			await_read(recorder, *path);
	}
	strings_free(written);
}

const int *base_recorder_source(const struct base_recorder *recorder)
{
	static const int none = -1;

	return recorder->due_ns == UINT64_MAX ? &recorder->inotify : &none;
}

/* A reftable cannot wait out the rest: the jail's stack names tables of the host's, which the
 * host's next ref update may delete. */
void base_recorder_on_event(struct base_recorder *recorder)
{
	uint64_t now = monotonic_ns(), owed_ns = MAX(recorder->owes_rest_until_ns, now) - now;

	if (!read_events(recorder))
		return;
	recorder->due_ns = recorder->rest_until_ns;
	if (!recorder->has_new_tables || recorder->due_ns <= now || owed_ns > SKIPPED_REST_MAX_NS)
		return;
	recorder->owes_rest_until_ns = recorder->rest_until_ns + owed_ns;
	recorder->due_ns = 0;
}

void base_recorder_on_timer(struct base_recorder *recorder, bool is_working)
{
	uint64_t next_poll_ns;

	recorder->due_ns = UINT64_MAX;
	if (is_working)
		start_watching(recorder);
	read_events(recorder);
	base_recorder_flush(recorder);
	next_poll_ns = monotonic_ns() + POLL_INTERVAL_NS;
	if (is_working && must_poll(recorder))
		recorder->due_ns = MAX(next_poll_ns, recorder->rest_until_ns);
}

void base_recorder_finish(struct base_recorder *recorder)
{
	const char *text = "";

	if (!recorder->jail || recorder->is_throwaway)
		return;
	base_recorder_flush(recorder);
	vec_each(repository, &recorder->repositories)
		if (repository->has_refreshed_index)
			text = HAS_INDEX_TEXT;
	if (recorder->has_searched && !recorder->must_search && !recorder->has_failed_to_pin)
		create_file(recorder->jail->dir, LAYER_UPPER "/" COMPLETE_FILE, 0600, text);
}
