#include "jail/build.h"

#include <sys/mount.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "fsview/home.h"
#include "fsview/layer.h"
#include "jail/protocol.h"
#include "jail/record.h"

/* By path, as a layer has to be reached through the namespace that mounts it. */
static int open_frozen_layers(const struct jail *jail, struct root *root, struct error *err)
{
	const struct chain *chain = &jail->record.chain;

	for (; root->layer_count < chain->count; root->layer_count++) {
		autofree char *path = xformat("%s/" STORE_LAYERS "/%s", jail->store->path,
					      chain->links[root->layer_count].id);

		if ((root->layers[root->layer_count] = open_dir(AT_FDCWD, path)) < 0)
			return fail_errno(err, "open the layer %s", path);
	}
	return 0;
}

static bool has_home(const struct root *root)
{
	scoped(stack_close) struct stack frozen = { 0 };

	return faccessat(root->jail_dir, LAYER_UPPER "/" PART_HOME, F_OK, 0) == 0 ||
	       stack_open(root->layers, root->layer_count, PART_HOME, &frozen) < 0 || frozen.count;
}

static int prepare_layer(const struct view *view, const struct root *root, struct error *err)
{
	bool is_new = !has_home(root);

	if (layer_prepare(view, root, err) == 0 &&
	    (!is_new || home_fill(view, root->jail_dir, err) == 0))
		return 0;
	if (is_new)
		remove_tree(root->jail_dir, LAYER_UPPER "/" PART_HOME);
	return -1;
}

/* This moves init's root too. The old one ends up on top of the new, and is detached from there. */
static int pivot(const struct root *root, int init_loaded, struct error *err)
{
	if (read_full(init_loaded, &(char){ 0 }, 1) < 0 || fchdir(root->root) < 0 ||
	    syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0) {
		error_set(err, errno, "cannot pivot into the jail's root");
		return err->code != EINVAL
			       ? -1
			       : fail_cure(err, "This system runs from its initramfs. Switch to "
						"another root at boot, even a tmpfs");
	}
	return 0;
}

static int tell_keeper(struct view *view, const struct root *root, int socket, struct error *err)
{
	scoped(message_free) struct message built = { .type = INIT_BUILT };

	view_add_warnings(view);
	put_strings(&built, &view->notices);
	put_strings(&built, &root->workspace_paths);
	put_fd(&built, root->root);
	put_fd(&built, root->mask);
	put_fd(&built, root->workspace);
	put_fd(&built, root->broker_root);
	return message_send(socket, &built) < 0 ? fail_errno(err, "report to the keeper") : 0;
}

int build_jail(struct jail *jail, struct root *root, int socket, int init_loaded)
{
	struct view *view = &jail->view;
	struct error err;

	/* Scanning here, with the very powers of the overlay, it misses nothing that the overlay
	 * sees. */
	if (view_scan(view, &err) == 0 && aliases_write(root->jail_dir, &view->rules, &err) == 0 &&
	    open_frozen_layers(jail, root, &err) == 0 && prepare_layer(view, root, &err) == 0 &&
	    root_build(view, root, &err) == 0 && tell_keeper(view, root, socket, &err) == 0 &&
	    pivot(root, init_loaded, &err) == 0)
		return 0;
	message_send_text(socket, TELL_FAILED, err.text);
	return STATUS_FAILED;
}
