#include "config/server.h"

#include "base/text.h"
#include "config/units.h"
#include "config/values.h"

#define BLANKS " \t"

char *split_listen(const char *text, uint16_t *port, struct error *err)
{
	const char *colon = strrchr(text, ':');
	size_t length = colon ? (size_t)(colon - text) : 0;
	bool is_bracketed = length > 2 && *text == '[' && text[length - 1] == ']';
	uint64_t number;

	if (!length || (!is_bracketed && strcspn(text, ":/") < length) ||
	    parse_count(colon + 1, &number, err) < 0 || number > UINT16_MAX) {
		error_set(err, 0,
			  "\"%s\" is neither unix:PATH nor HOST:PORT, such as 127.0.0.1:8080",
			  text);
		return NULL;
	}
	*port = (uint16_t)number;
	return xstrndup(text + is_bracketed, length - (is_bracketed ? 2 : 0));
}

char *expand_listen(const char *value, const char *base, struct error *err)
{
	const char *given = after_prefix(value, UNIX_SCHEME);
	autofree char *part = given && *given ? expand_path(given, base, err)
					      : split_listen(value, &(uint16_t){ 0 }, err);

	if (!part)
		return NULL;
	return given ? xformat(UNIX_SCHEME "%s", part) : xstrdup(value);
}

char *expand_image(const char *value, const char *base, struct error *err)
{
	int length = (int)strcspn(value, BLANKS "=");
	const char *dir = value + length + strspn(value + length, BLANKS);
	autofree char *path = NULL;

	if (!length || !*dir || value[length] == '=') {
		error_set(err, 0, "\"%s\" is not NAME DIR, such as: python:3 /srv/python", value);
		return NULL;
	}
	path = expand_path(dir, base, err);
	return path ? xformat("%.*s %s", length, value, path) : NULL;
}

int add_image(struct spec *spec, const struct setting *setting, struct error *err)
{
	autofree char *pair = xstrdup(setting->value);

	(void)err;
	pair[strcspn(pair, " ")] = '=';
	pairs_put(&spec->server.images, pair);
	return 0;
}

int add_root(struct spec *spec, const struct setting *setting, struct error *err)
{
	(void)err;
	strings_add((strings *)((char *)spec + setting->key->variant), setting->value);
	return 0;
}

int add_language(struct spec *spec, const struct setting *setting, struct error *err)
{
	const char *command = strchr(setting->value, '=');

	if (strstr(setting->value, "\u00a0"))
		return fail(err, "it has a no-break space, as from a web page. Type a plain one");
	if (!command || command == setting->value || !command[1 + strspn(command + 1, BLANKS)])
		return fail(err, "give a name and a command, such as: ruby = ruby {file}");
	pairs_put(&spec->server.languages, setting->value);
	return 0;
}

int set_allow_apply(struct spec *spec, const struct setting *setting, struct error *err)
{
	return parse_switch(setting->value, &spec->server.allow_apply, err);
}

static int set_maximum(struct spec *spec, const struct setting *setting,
		       int (*parse)(const char *, uint64_t *, struct error *), struct error *err)
{
	uint64_t *maximum = (uint64_t *)((char *)spec + setting->key->variant);

	if (parse(setting->value, maximum, err) < 0)
		return -1;
	return *maximum ? 0 : fail(err, "0 would allow nothing. Give at least 1");
}

int set_max_sandboxes(struct spec *spec, const struct setting *setting, struct error *err)
{
	return set_maximum(spec, setting, parse_count, err);
}

int set_max_size(struct spec *spec, const struct setting *setting, struct error *err)
{
	return set_maximum(spec, setting, parse_size, err);
}

void server_spec_free(struct server_spec *server)
{
	strings_free(&server->codebase_roots);
	strings_free(&server->mount_roots);
	strings_free(&server->images);
	strings_free(&server->languages);
}
