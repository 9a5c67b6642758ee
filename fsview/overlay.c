#include "base/fd.h"
#include "base/host.h"
#include "base/path.h"
#include "fsview/builder.h"
#include "fsview/layer.h"

static int explain_failure(struct builder *builder, const char *source)
{
	struct error *err = builder->err;
	autofree char *nested = NULL;

	error_set(err, errno, "cannot mount an overlay of %s", source);
	if ((nested = mount_point_under(source)))
		return fail(
			err,
			"%s is a mount point inside %s, and an overlay cannot span one. Unmount "
			"it, or name a folder that has none",
			nested, source);
	if (err->code == ENODEV)
		return fail_cure(err, "The kernel lacks overlayfs. As root, run: modprobe overlay");
	if (err->code == ELOOP)
		return fail_cure(
			err, "It overlaps the state folder. Set STOCKADE_HOME to one outside it");
	return fail_cure(err,
			 "Its file system or the state folder's cannot serve as a layer; dmesg "
			 "says which. " STATE_CURE);
}

/* Before 6.15 a layer has to be attached, in the mounter's own namespace. */
static int open_source(struct builder *builder, const char *source, int idmapped, const char *part)
{
	autofree char *name = NULL;

	if (idmapped < 0)
		return open(source, O_PATH | O_DIRECTORY | O_CLOEXEC);
	name = xformat("idmapped-%s", part ?: "");
	if (mkdirat(builder->made->stage, name, S_IRWXU) < 0 ||
	    tree_attach(idmapped, builder->made->stage, name) < 0)
		return -1;
	return openat(builder->made->stage, name, O_PATH | O_CLOEXEC);
}

static int open_part(const struct builder *builder, const char *layer, const char *part)
{
	autofree char *path = path_join(layer, part);

	return open_beneath(builder->made->jail_dir, path, O_PATH | O_DIRECTORY);
}

int overlay_new(struct builder *builder, const char *source, int idmapped, const char *above,
		const char *part)
{
	autoclose int lower = open_source(builder, source, idmapped, part);
	autoclose int upper = part ? open_part(builder, LAYER_UPPER, part) : -1;
	autoclose int work = part ? open_part(builder, LAYER_WORK, part) : -1;
	autofree char *lowers = xformat("%s%s%s", above ?: "", above ? ":" : "", FD_PATH(lower));
	struct fd_path upper_path = fd_path(upper), work_path = fd_path(work);
	/* xino: one st_dev throughout, though the layers lie on several file systems.
	 * volatile: an unmount would otherwise sync all of the upper's file system. */
	const char *options[] = { "userxattr",
				  "",
				  "xino",
				  "on",
				  "lowerdir",
				  lowers,
				  part ? "upperdir" : NULL,
				  upper_path.text,
				  "workdir",
				  work_path.text,
				  "volatile",
				  "",
				  NULL };
	int tree;

	if (lower < 0 || (part && (upper < 0 || work < 0)))
		return fail_errno(builder->err, "open the layers of %s", source);
	tree = tree_new("overlay", options, WRITABLE);
	return tree < 0 ? explain_failure(builder, source) : tree;
}
