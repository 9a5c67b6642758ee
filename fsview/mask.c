#include "fsview/mask.h"

#include <time.h>

#include "base/dir.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

struct mask_node mask_node_like(const char *name, enum mask_kind kind, const struct stat *st)
{
	struct mask_node node = { .name = xstrdup(name), .kind = kind };

	if (kind != MASK_WHITEOUT) {
		node.mode = kind == MASK_DIRECTORY ? st->st_mode & ALLPERMS : 0;
		node.uid = st->st_uid;
		node.gid = st->st_gid;
		node.size = st->st_size;
		node.times[0] = st->st_atim;
		node.times[1] = st->st_mtim;
	}
	return node;
}

void mask_free(struct mask_node *node)
{
	vec_each(child, &node->children)
		mask_free(child);
	vec_free(&node->children);
	str_replace(&node->name, NULL);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct mask_node *)a)->name, ((const struct mask_node *)b)->name);
}

void mask_sort_children(struct mask_node *node)
{
	vec_sort(&node->children, compare_names);
}

static struct mask_node *find_child(const struct mask_node *node, const char *name)
{
	if (!node->children.count)
		return NULL;
	return bsearch(&(struct mask_node){ .name = (char *)name }, node->children.at,
		       node->children.count, sizeof *node, compare_names);
}

const struct mask_node *mask_find(const struct mask_node *node, const char *path)
{
	autofree char *copy = xstrdup(path);

	for (char *rest = *copy ? copy : NULL; rest && node && node->kind != MASK_WHITEOUT;)
		node = find_child(node, strsep(&rest, "/"));
	return node;
}

void mask_list_hidden(const struct mask_node *node, const char *path, strings *out)
{
	if (node->kind != MASK_DIRECTORY)
		strings_add(out, path);
	vec_each(child, &node->children) {
		autofree char *child_path = path_join(path, child->name);

		mask_list_hidden(child, child_path, out);
	}
}

static struct mask_node new_node(const struct mask_node *root, const char *name,
				 enum mask_kind kind)
{
	struct stat st = { .st_mode = 0755, .st_uid = root->uid, .st_gid = root->gid };

	clock_gettime(CLOCK_REALTIME, &st.st_mtim);
	st.st_atim = st.st_mtim;
	return mask_node_like(name, kind, &st);
}

void mask_add_missing(struct mask_node *root, int codebase, const char *path, enum mask_kind kind)
{
	autoclose int existing = open_beneath(codebase, path, O_PATH);
	autofree char *copy = xstrdup(path);
	struct mask_node *node = root;

	if (existing >= 0 || errno != ENOENT)
		return;
	for (char *rest = copy; rest && node->kind == MASK_DIRECTORY;) {
		const char *name = strsep(&rest, "/");
		autofree char *so_far = xstrndup(path, (size_t)(name - copy) + strlen(name));
		struct stat st;

		if (!find_child(node, name))
			vec_push(&node->children,
				 fstatat(codebase, so_far, &st, AT_SYMLINK_NOFOLLOW) == 0
					 ? mask_node_like(name, MASK_DIRECTORY, &st)
					 : new_node(root, name, rest ? MASK_DIRECTORY : kind));
		mask_sort_children(node);
		node = find_child(node, name);
	}
}

int mask_copy_attributes(const struct mask_node *node, int dir)
{
	/* Only root has other ids to give, and in a container not all of them. */
	if (geteuid() == 0 && fchown(dir, node->uid, node->gid) < 0 && errno != EINVAL)
		return -1;
	return fchmod(dir, node->mode) < 0 ? -1 : futimens(dir, node->times);
}

static int write_stand_in(const struct mask_node *node, int dir)
{
	autoclose int fd = openat(dir, node->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0);

	return fd < 0 || ftruncate(fd, node->size) < 0 ? -1 : mask_copy_attributes(node, fd);
}

static int write_children(const struct mask_node *parent, int dir, struct error *err)
{
	vec_each(node, &parent->children) {
		autoclose int child = -1;
		int result;

		if (node->kind == MASK_WHITEOUT)
			result = mknodat(dir, node->name, S_IFCHR, 0);
		else if (node->kind == MASK_STAND_IN)
			result = write_stand_in(node, dir);
		else if ((result = mkdirat(dir, node->name, S_IRWXU)) == 0)
			result = child = open_dir(dir, node->name);
		if (result < 0)
			return fail_errno(err, "mask %s", node->name);
		if (child >= 0 && mask_write(node, child, err) < 0)
			return -1;
	}
	return 0;
}

int mask_write(const struct mask_node *root, int dir, struct error *err)
{
	if (write_children(root, dir, err) < 0)
		return -1;
	/* Last, as each new entry changes the times. */
	if (mask_copy_attributes(root, dir) < 0)
		return fail_errno(err, "mask the folder %s", root->name);
	return 0;
}
