#include "fsview/root.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/userns.h"
#include "fsview/builder.h"
#include "fsview/layer.h"

static int new_tmpfs_at(int dir, const char *name)
{
	/* The mask has an inode for each hidden name, however little memory the machine has. */
	autoclose int tree = tree_new(
		"tmpfs", (const char *[]){ "mode", "755", "nr_inodes", "0", NULL }, WRITABLE);

	if (tree < 0 || (*name && mkdirat(dir, name, S_IRWXU) < 0) ||
	    tree_attach(tree, dir, name) < 0)
		return -1;
	return take_fd(&tree);
}

/* The stage covers the jail's directory, which stays in reach by descriptor. */
static int build_stage(struct builder *builder)
{
	/* Otherwise a later mount on the host would appear in the jail, and not read-only. */
	if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    (builder->jail_dir = open(".", O_PATH | O_CLOEXEC)) < 0 ||
	    (builder->stage = new_tmpfs_at(builder->jail_dir, "")) < 0 ||
	    (builder->root = new_tmpfs_at(builder->stage, "root")) < 0) {
		error_set(builder->err, errno, "cannot mount in the jail's namespace");
		return userns_explain_powerless(builder->err);
	}
	return 0;
}

static int build_workspace(struct builder *builder)
{
	const struct view *view = builder->view;
	autoclose int mask = -1;

	if (mkdirat(builder->stage, "workspace", S_IRWXU) < 0 ||
	    mkdirat(builder->stage, "mask", S_IRWXU) < 0 ||
	    (mask = open_dir(builder->stage, "mask")) < 0)
		return fail_errno(builder->err, "make the mask");
	if (mask_write(&view->scan.mask, mask, builder->err) < 0)
		return -1;
	builder->workspace =
		overlay_new(builder, view->codebase, view->codebase_idmapped, FD_PATH(mask),
			    view->rules.write_mode == WRITE_NONE ? NULL : PART_WORKSPACE);
	if (builder->workspace < 0)
		return -1;
	if (tree_attach(builder->workspace, builder->stage, "workspace") < 0)
		return fail_errno(builder->err, "mount the workspace");
	return 0;
}

static unsigned attributes_of(const struct attachment *attachment)
{
	struct stat st;

	if (stat(attachment->source, &st) == 0 && (S_ISCHR(st.st_mode) || S_ISBLK(st.st_mode)))
		return DEVICE;
	if (attachment->kind == ATTACH_READ_ONLY)
		return SEALED;
	return path_under("/dev", attachment->source) ? MOUNT_ATTR_NOSUID : WRITABLE;
}

static int attach_one(struct builder *builder, const struct attachment *attachment)
{
	const char *source = attachment->source, *destination = attachment->destination;
	autofree char *part = NULL;
	int tree;

	switch (attachment->kind) {
	case ATTACH_WORKSPACE:
		return builder_attach(builder, builder_clone_workspace(builder), destination);
	case ATTACH_PRIVATE:
		part = path_join(LAYER_UPPER, attachment->part);
		return builder_attach(builder, tree_clone(builder->jail_dir, part, WRITABLE),
				      destination);
	case ATTACH_OVERLAY:
		tree = overlay_new(builder, source, attachment->idmapped, NULL, attachment->part);
		return tree < 0 ? -1 : builder_expose(builder, tree, source, destination);
	default:
		tree = tree_clone(AT_FDCWD, source, attributes_of(attachment));
		return builder_expose(builder, tree, source, destination);
	}
}

static int build_attachments(struct builder *builder)
{
	vec_each(attachment, &builder->view->attachments)
		if (attach_one(builder, attachment) < 0)
			return -1;
	return 0;
}

/* Links, not mounts: these tend to lie in the home or /tmp, and `rm -r` would follow a mount. What
 * the jail has since put in their way is its own affair. */
static int link_host_paths(struct builder *builder)
{
	vec_each(path, &builder->view->codebase_paths)
		if (!path_under(WORKSPACE, *path) && !streq(*path, "/") &&
		    builder_link(builder, *path, WORKSPACE) < 0 && builder->err->code != ENOTDIR)
			return -1;
	return 0;
}

static int seal_root(struct builder *builder)
{
	vec_push(&builder->unfolded, builder->root);
	vec_each(tree, &builder->unfolded)
		if (tree_restrict(*tree, SEALED) < 0)
			return fail_errno(builder->err, "make the jail's root read-only");
	return 0;
}

int root_build(const struct view *view, struct root *out, struct error *err)
{
	static int (*const steps[])(struct builder *) = {
		build_stage,	   build_workspace, /* first, as it covers the codebase wherever
						       else that shows */
		build_system,	   build_devices,   build_proc,
		build_attachments, /* after the system, so that the user's mounts can lie in it */
		link_host_paths,   seal_root,
	};
	/* The descriptors close as the caller execs or exits, which is all that it does next. */
	struct builder builder = { .view = view, .err = err };
	int result = 0;

	array_each(step, steps)
		result = result ?: (*step)(&builder);
	vec_free(&builder.unfolded);
	*out = (struct root){ builder.root, builder.stage, builder.workspace };
	return result;
}
