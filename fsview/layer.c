#include "fsview/layer.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/copy.h"
#include "base/fd.h"
#include "base/text.h"

int layer_check_support(int dir, const char *path, struct error *err)
{
	struct statfs fs;

	if (fstatfs(dir, &fs) < 0)
		return fail_errno(err, "examine %s", path);
	if (fs.f_type == OVERLAYFS_SUPER_MAGIC)
		return fail(err,
			    "the state folder %s is on overlayfs, as a container's own files are, "
			    "and cannot hold a jail's changes. Set STOCKADE_HOME to a volume",
			    path);
	/* Without these the overlay mounts, and later fails to remove folders. */
	if (getxattr(FD_PATH(dir), "user.overlay.opaque", NULL, 0) < 0 && errno == EOPNOTSUPP)
		return fail(err,
			    "the state folder %s has no user extended attributes, as tmpfs before "
			    "Linux 6.6 has none. " STATE_CURE,
			    path);
	return 0;
}

/* An overlay's root takes its mode, owner and times from the top layer. */
static int adopt_attributes(const struct view *view, const struct attachment *attachment, int part)
{
	scoped(mask_free) struct mask_node like = { 0 };
	struct owner owner = view->identity.owner;
	struct stat st;

	if (attachment->kind == ATTACH_WORKSPACE)
		return mask_copy_attributes(&view->scan.mask, part);
	if (attachment->kind == ATTACH_PRIVATE)
		return fchmod(part, streq(attachment->part, PART_TMP) ? 01777 : S_IRWXU) < 0
			       ? -1
			       : fchown(part, owner.uid, owner.gid);
	if (stat(attachment->source, &st) < 0)
		return -1;
	st.st_uid = owner.uid;
	st.st_gid = owner.gid;
	like = mask_node_like("", MASK_DIRECTORY, &st);
	return mask_copy_attributes(&like, part);
}

static int prepare_part(const struct view *view, const struct attachment *attachment,
			const struct root *root, int upper)
{
	scoped(stack_close) struct stack frozen = { 0 };
	autoclose int part = -1;
	struct stat st;

	if (mkdirat(upper, attachment->part, S_IRWXU) < 0)
		return errno == EEXIST ? 0 : -1;
	if ((part = open_dir(upper, attachment->part)) < 0 ||
	    stack_open(root->layers, root->layer_count, attachment->part, &frozen) < 0)
		return -1;
	if (!frozen.count)
		return adopt_attributes(view, attachment, part);
	return fstat(frozen.dirs[0].fd, &st) < 0 ? -1 : copy_attributes(&st, part);
}

int layer_prepare(const struct view *view, const struct root *root, struct error *err)
{
	const char *state = view->state_paths.at[0];
	autoclose int upper = -1;

	if (view->rules.write_mode != WRITE_NONE &&
	    layer_check_support(root->jail_dir, state, err) < 0)
		return -1;
	/* A volatile overlay leaves a mark in its work directory that stops the next mount. */
	if (remove_tree(root->jail_dir, LAYER_WORK) < 0 ||
	    (upper = open_or_make_dir(root->jail_dir, LAYER_UPPER, S_IRWXU)) < 0)
		return fail_errno(err, "make the jail's layer in %s", state);
	vec_each(attachment, &view->attachments)
		if (attachment->part && prepare_part(view, attachment, root, upper) < 0)
			return fail_errno(err, "make a place for %s in %s", attachment->destination,
					  state);
	return 0;
}
