#include "base/copy.h"

#include <linux/fs.h>
#include <linux/limits.h>
#include <search.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

struct place {
	int dir;
	const char *name;
};

struct copier {
	const struct copy_options *options;
	struct place top;
	struct buf path;
	void *linked; /* a tsearch tree of struct linked_file */
};

struct linked_file {
	ino_t inode;
	dev_t device;
	char path[];
};

static int copy_range(int from, int to, off_t start, off_t end)
{
	ssize_t sent = lseek(to, start, SEEK_SET) < 0 ? -1 : 1;

	while (start < end && sent > 0)
		sent = sendfile(to, from, &start, (size_t)(end - start));
	return sent < 0 ? -1 : 0;
}

int copy_data(int from, int to)
{
	off_t size, data, hole = 0;

	if (ioctl(to, FICLONE, from) == 0)
		return 0;
	if ((size = lseek(from, 0, SEEK_END)) < 0)
		return -1;
	while (hole < size && (data = lseek(from, hole, SEEK_DATA)) >= 0)
		if ((hole = lseek(from, data, SEEK_HOLE)) < 0 ||
		    copy_range(from, to, data, hole) < 0)
			return -1;
	return hole < size && errno != ENXIO ? -1 : hole == size ? 0 : ftruncate(to, size);
}

/* Only root can, and root in a container has only some ids. The name "" is `dir` itself. */
static int copy_owner(const struct stat *st, int dir, const char *name)
{
	int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;

	if (geteuid() != 0 || fchownat(dir, name, st->st_uid, st->st_gid, flags) == 0)
		return 0;
	return errno == EINVAL ? 0 : -1;
}

int copy_attributes(const struct stat *st, int to)
{
	if (copy_owner(st, to, "") < 0 || fchmod(to, st->st_mode & ALLPERMS) < 0)
		return -1;
	return futimens(to, (struct timespec[]){ st->st_atim, st->st_mtim });
}

int copy_xattrs(int from, int to)
{
	ssize_t length = flistxattr(from, NULL, 0), size;
	autofree char *names = NULL, *value = NULL;

	if (length <= 0)
		return 0;
	names = xcalloc((size_t)length, 1);
	value = xcalloc(XATTR_SIZE_MAX, 1);
	length = flistxattr(from, names, (size_t)length);
	for (const char *name = names; name < names + length; name += strlen(name) + 1)
		if ((size = fgetxattr(from, name, value, XATTR_SIZE_MAX)) >= 0 &&
		    fsetxattr(to, name, value, (size_t)size, 0) < 0 &&
		    (is_out_of_space(errno) || errno == EIO))
			return -1;
	return 0;
}

static int compare_linked(const void *left, const void *right)
{
	const struct linked_file *a = left, *b = right;

	return a->inode != b->inode ? (a->inode < b->inode ? -1 : 1)
				    : (a->device > b->device) - (a->device < b->device);
}

/* The copy of another name of this file, or NULL if this is the first. */
static const char *earlier_copy(struct copier *copier, const struct stat *st)
{
	autofree char *path = path_join(copier->top.name, buf_text(&copier->path));
	autofree struct linked_file *file = xcalloc(1, sizeof *file + strlen(path) + 1);
	struct linked_file **known;

	*file = (struct linked_file){ st->st_ino, st->st_dev };
	memcpy(file->path, path, strlen(path));
	known = tsearch(file, &copier->linked, compare_linked);
	if (known && *known != file)
		return (*known)->path;
	file = known ? NULL : file;
	return NULL;
}

static int copy_file(struct copier *copier, struct place from, struct place to, struct stat *st,
		     bool hollow)
{
	const char *earlier = st->st_nlink > 1 && !hollow ? earlier_copy(copier, st) : NULL;
	autoclose int source = -1, target = -1;

	if (earlier && linkat(copier->top.dir, earlier, to.dir, to.name, 0) == 0)
		return 0;
	if ((!hollow && (source = openat(from.dir, from.name,
					 O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0) ||
	    (target = openat(to.dir, to.name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0 ||
	    (hollow ? ftruncate(target, st->st_size) : copy_data(source, target)) < 0)
		return -1;
	if (!copier->options->is_layer)
		st->st_mode &= hollow ? 0 : ACCESSPERMS;
	else if (copy_xattrs(source, target) < 0)
		return -1;
	return copy_attributes(st, target);
}

static int copy_special(struct place from, struct place to, const struct stat *st)
{
	autofree char *target = S_ISLNK(st->st_mode) ? read_link(from.dir, from.name) : NULL;

	if (S_ISLNK(st->st_mode) ? !target || symlinkat(target, to.dir, to.name) < 0
				 : mknodat(to.dir, to.name, st->st_mode, st->st_rdev) < 0)
		return -1;
	if (copy_owner(st, to.dir, to.name) < 0)
		return -1;
	return utimensat(to.dir, to.name, (struct timespec[]){ st->st_atim, st->st_mtim },
			 AT_SYMLINK_NOFOLLOW);
}

static int copy_entry(struct copier *copier, struct place from, struct place to, unsigned depth);

static int copy_directory(struct copier *copier, struct place from, struct place to,
			  const struct stat *st, unsigned depth)
{
	scoped(listing_free) struct listing listing = { 0 };
	autoclose int source = open_dir(from.dir, from.name), target = -1;

	if (depth > TREE_DEPTH_MAX)
		return fail_with(ENAMETOOLONG);
	if (source < 0 || list_dir(source, &listing) < 0 ||
	    (mkdirat(to.dir, to.name, S_IRWXU) < 0 && errno != EEXIST) ||
	    (target = open_dir(to.dir, to.name)) < 0 || fchmod(target, S_IRWXU) < 0)
		return -1;
	vec_each(entry, &listing.entries) {
		size_t length = path_push(&copier->path, entry->name);

		if (copy_entry(copier, (struct place){ source, entry->name },
			       (struct place){ target, entry->name }, depth + 1) < 0 &&
		    errno != ENOENT)
			return -1;
		buf_resize(&copier->path, length);
	}
	if (copier->options->copy_marks && copier->options->copy_marks(source, target) < 0)
		return -1;
	return copy_attributes(st, target);
}

static int copy_leaf(struct copier *copier, struct place from, struct place to, struct stat *st,
		     bool hollow)
{
	if (S_ISREG(st->st_mode))
		return copy_file(copier, from, to, st, hollow);
	return S_ISLNK(st->st_mode) || copier->options->is_layer ? copy_special(from, to, st) : 0;
}

static int copy_entry(struct copier *copier, struct place from, struct place to, unsigned depth)
{
	const struct copy_options *options = copier->options;
	enum copy_choice choice = COPY_WHOLE;
	struct stat st;
	int result;

	if (fstatat(from.dir, from.name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if (options->choose && depth &&
	    (choice = options->choose(options->context, copier->path.data, &st)) == COPY_NOTHING)
		return 0;
	if (options->owner) {
		st.st_uid = options->owner->uid;
		st.st_gid = options->owner->gid;
	}
	if (S_ISDIR(st.st_mode))
		return copy_directory(copier, from, to, &st, depth);
	result = copy_leaf(copier, from, to, &st, choice == COPY_HOLLOW);
	if (result < 0 && errno == EEXIST && remove_tree(to.dir, to.name) == 0)
		result = copy_leaf(copier, from, to, &st, choice == COPY_HOLLOW);
	return result;
}

int copy_tree(int from_dir, const char *from, int to_dir, const char *to,
	      const struct copy_options *options, struct error *err)
{
	struct copier copier = { options, { to_dir, to } };
	int result = copy_entry(&copier, (struct place){ from_dir, from }, copier.top, 0);

	if (result < 0)
		error_set(err, errno, "cannot copy %s",
			  copier.path.length ? copier.path.data : from);
	tdestroy(copier.linked, free);
	buf_free(&copier.path);
	return result;
}
