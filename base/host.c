#include "base/host.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

/* Cuts the line of passwd or group whose third field is `id` into `fields`, in place. */
static bool find_by_id(char *text, unsigned id, char *fields[], size_t count)
{
	autofree char *wanted = xformat("%u", id);

	while (text) {
		char *line = strsep(&text, "\n");

		for (size_t i = 0; i < count; i++)
			fields[i] = strsep(&line, ":");
		if (fields[count - 1] && streq(fields[2], wanted))
			return true;
	}
	return false;
}

bool account_find(uid_t uid, struct account *out)
{
	autofree char *text = read_text(AT_FDCWD, "/etc/passwd");
	char *fields[6];

	if (!find_by_id(text, uid, fields, ARRAY_LEN(fields)))
		return false;
	*out = (struct account){ uid, (gid_t)strtoul(fields[3], NULL, 10), xstrdup(fields[0]),
				 xstrdup(fields[5]) };
	return true;
}

void account_free(struct account *account)
{
	str_replace(&account->name, NULL);
	str_replace(&account->home, NULL);
}

char *group_name(gid_t gid)
{
	autofree char *text = read_text(AT_FDCWD, "/etc/group");
	char *fields[3];

	return find_by_id(text, gid, fields, ARRAY_LEN(fields)) ? xstrdup(fields[0]) : NULL;
}

char *home_directory(void)
{
	scoped(account_free) struct account account = { 0 };
	const char *home = getenv("HOME");

	if ((!home || *home != '/') && account_find(geteuid(), &account))
		home = account.home;
	return home && *home == '/' ? path_clean("/", home) : NULL;
}

char *xdg_directory(const char *variable, const char *fallback)
{
	const char *given = getenv(variable);
	autofree char *home = NULL;

	if (given && *given == '/')
		return path_clean(given, "stockade");
	home = home_directory();
	return home ? xformat("%s/%s/stockade", streq(home, "/") ? "" : home, fallback) : NULL;
}

/* mountinfo writes blanks and backslashes as octal escapes. */
static char *next_field(char **line)
{
	const char *field = strsep(line, " ") ?: "";
	struct buf text = { 0 };

	for (; *field; field++) {
		if (*field == '\\' && strspn(field + 1, "01234567") >= 3) {
			buf_add_char(&text, octal_byte(field + 1));
			field += 3;
		} else {
			buf_add_char(&text, *field);
		}
	}
	return buf_take(&text);
}

int host_mounts_read(host_mounts *out)
{
	autofree char *text = read_text(AT_FDCWD, "/proc/self/mountinfo");

	for (char *rest = text; rest;) {
		char *line = strsep(&rest, "\n"), *type = strstr(line, " - ");
		struct host_mount mount;

		if (!type)
			continue;
		type += strlen(" - ");
		strsep(&line, " ");
		strsep(&line, " ");
		mount.device = next_field(&line);
		mount.root = next_field(&line);
		mount.point = next_field(&line);
		mount.type = next_field(&type);
		vec_push(out, mount);
	}
	return text ? 0 : -1;
}

void host_mounts_free(host_mounts *mounts)
{
	vec_each(mount, mounts) {
		free(mount->device);
		free(mount->root);
		free(mount->point);
		free(mount->type);
	}
	vec_free(mounts);
}

char *mount_point_under(const char *dir)
{
	scoped(host_mounts_free) host_mounts mounts = { 0 };

	host_mounts_read(&mounts);
	vec_each(mount, &mounts)
		if (path_under(dir, mount->point) && !streq(dir, mount->point))
			return xstrdup(mount->point);
	return NULL;
}

static bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

void other_paths_to(const host_mounts *mounts, const char *path, strings *out)
{
	const struct host_mount *home = NULL;
	autofree char *inner = NULL;

	vec_each(mount, mounts)
		if (path_under(mount->point, path) &&
		    (!home || strlen(mount->point) >= strlen(home->point)))
			home = mount;
	if (!home)
		return;
	inner = path_join(home->root, path_under(home->point, path));
	vec_each(mount, mounts) {
		const char *rest = path_under(mount->root, inner);
		autofree char *other = rest ? path_join(mount->point, rest) : NULL;

		if (other && streq(mount->device, home->device) && !streq(other, path) &&
		    !strings_have(out, other) && same_file(other, path))
			strings_take(out, take(other));
	}
}

bool sysctl_is(const char *name, const char *value)
{
	autofree char *path = path_join("/proc/sys", name);
	autofree char *text = read_text(AT_FDCWD, path);

	return text && streq(text, value);
}

char *boot_id(void)
{
	return read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id") ?: xstrdup("");
}
