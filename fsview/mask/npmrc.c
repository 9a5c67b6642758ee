#include "fsview/mask/npmrc.h"

#include "base/fd.h"
#include "base/text.h"
#include "fsview/mask/credentials.h"

#define NPMRC_MAX (64 << 10)

#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"
#define KEY_CHARACTERS NAME_CHARACTERS "-.@:/[]"

/* The length of the ${NAME} or ${NAME?} that starts here, or 0. pnpm's ${NAME:-VALUE} is not one,
 * as its value may be a credential. */
static size_t reference_length(const char *text)
{
	const char *end = after_prefix(text, "${");

	if (!end)
		return 0;
	end += strspn(end, NAME_CHARACTERS);
	if (*end == '?')
		end++;
	return *end == '}' ? (size_t)(end + 1 - text) : 0;
}

/* Also drops the ":@" that is left of a URL's user and password if both were references. */
static void copy_without_references(const char *line, struct buf *kept)
{
	buf_add_text(kept, "");
	while (*line) {
		size_t length = reference_length(line);

		if (length) {
			line += length;
		} else if (*line == '@' && kept->length >= 3 &&
			   streq(kept->data + kept->length - 3, "//:")) {
			buf_resize(kept, kept->length - 1);
			line++;
		} else {
			buf_add_char(kept, *line++);
		}
	}
}

static char *trim(char *text)
{
	size_t length;

	text += strspn(text, BLANKS);
	length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text;
}

/* Values that settings such as always-auth and auth-type take. */
static bool is_harmless_value(const char *value)
{
	static const char *const values[] = { "", "\"\"", "''", "true", "false", "web", "legacy" };

	array_each(each, values)
		if (streq(value, *each))
			return true;
	return false;
}

/* A key may begin with a registry or a scope, as in //example.org/:_authToken. */
static bool setting_may_hold_credential(char *line)
{
	char *value = line;
	const char *key = trim(strsep(&value, "="));
	const char *name = strrchr(key, ':') ?: key;

	if (!value || !*key || key[strspn(key, KEY_CHARACTERS)])
		return true;
	value = trim(value);
	if (is_harmless_value(value))
		return false;
	if (names_credential(name))
		return true;
	/* The value may be a command line, or be followed by a comment. */
	return names_credential(value) && strpbrk(value, "=" BLANKS);
}

/* Prose can name a token without giving one. A setting that is commented out counts as a setting.
 */
static bool comment_may_hold_credential(char *comment)
{
	char *separator = strchr(comment, '=') ?: strstr(comment, ": ");

	if (!separator || !names_credential(comment))
		return false;
	return !is_harmless_value(trim(separator + 1));
}

static bool line_may_hold_credential(const char *given)
{
	scoped(buf_wipe) struct buf kept = { 0 };
	char *line;

	copy_without_references(given, &kept);
	line = trim(kept.data);
	if (!*line)
		return false;
	if (has_credential_shape(line))
		return true;
	if (*line == '#' || *line == ';')
		return comment_may_hold_credential(line);
	return setting_may_hold_credential(line);
}

bool npmrc_may_hold_credential(const struct buf *text)
{
	scoped(buf_wipe) struct buf copy = { 0 };

	if (strlen(buf_text(text)) != text->length)
		return true;
	buf_add_text(&copy, buf_text(text));
	for (char *rest = copy.data; rest;)
		if (line_may_hold_credential(strsep(&rest, "\r\n")))
			return true;
	return false;
}

/* The keeper scans, and the broker and the relay are forked from it. So every copy is wiped. */
bool npmrc_file_may_hold_credential(int dir, const char *path)
{
	scoped(buf_wipe) struct buf text = { 0 };
	autoclose int fd = open_regular(dir, path);

	if (fd < 0)
		return errno != ENOENT;
	if (read_all(fd, NPMRC_MAX, &text) < 0)
		return true;
	return npmrc_may_hold_credential(&text);
}
