#include "base/text.h"

#include <ctype.h>
#include <sys/param.h>

#define EDIT_LENGTH_MAX 40

/* Each byte in the first is written as a backslash and the same position in the second. */
static const char escaped_bytes[] = "\a\b\t\n\v\f\r\"\\";
static const char escape_letters[] = "abtnvfr\"\\";

char *lower_case(char *text)
{
	for (char *letter = text; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return text;
}

/* How many continuation bytes follow this first byte; 0 if it cannot start a sequence. */
static int utf8_continuations(unsigned char first)
{
	if (first < 0xc0 || first >= 0xf8)
		return 0;
	if (first < 0xe0)
		return 1;
	return first < 0xf0 ? 2 : 3;
}

static bool is_surrogate(uint32_t c)
{
	return c >= 0xd800 && c <= 0xdfff;
}

uint32_t utf8_next(const char **text)
{
	/* For each length, the lowest code point that needs it. A lower one is an overlong form. */
	static const uint32_t lowest[] = { 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)*text;
	uint32_t stray = STRAY_BYTE + bytes[0];
	uint32_t c;
	int more;

	*text += 1;
	if (bytes[0] < 0x80)
		return bytes[0];
	more = utf8_continuations(bytes[0]);
	if (!more)
		return stray;
	c = bytes[0] & (0x3fu >> more);
	for (int i = 1; i <= more; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return stray;
		c = c << 6 | (bytes[i] & 0x3f);
	}
	if (c < lowest[more] || c >= STRAY_BYTE || is_surrogate(c))
		return stray;
	*text += more;
	return c;
}

/* C0, DEL and C1. */
static bool is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0);
}

/* Unicode's bidirectional marks, embeddings, overrides and isolates, which reorder text. */
static bool is_bidi_control(uint32_t c)
{
	return c == 0x61c || c == 0x200e || c == 0x200f || (c >= 0x202a && c <= 0x202e) ||
	       (c >= 0x2066 && c <= 0x2069);
}

static bool is_unprintable(uint32_t c)
{
	return is_control(c) || is_bidi_control(c) || c >= STRAY_BYTE;
}

static bool needs_escape_in_quotes(uint32_t c)
{
	return is_unprintable(c) || c == '"' || c == '\\';
}

static bool needs_escape_for_git(uint32_t c)
{
	return needs_escape_in_quotes(c) || c >= 0x80;
}

static void add_escape(struct buf *out, char byte)
{
	const char *known = strchr(escaped_bytes, byte);

	if (known)
		buf_printf(out, "\\%c", escape_letters[known - escaped_bytes]);
	else
		buf_printf(out, "\\%03o", (unsigned char)byte);
}

static void add_escaping(struct buf *out, const char *text, bool (*needs_escape)(uint32_t))
{
	const char *plain = text; /* the start of what has not been added yet */

	while (*text) {
		const char *start = text;

		if (!needs_escape(utf8_next(&text)))
			continue;
		buf_add(out, plain, (size_t)(start - plain));
		for (const char *byte = start; byte < text; byte++)
			add_escape(out, *byte);
		plain = text;
	}
	if (text > plain)
		buf_add(out, plain, (size_t)(text - plain));
}

static void add_in_quotes(struct buf *out, const char *text, bool (*needs_escape)(uint32_t))
{
	buf_add_char(out, '"');
	add_escaping(out, text, needs_escape);
	buf_add_char(out, '"');
}

void add_printable(struct buf *out, const char *text)
{
	add_escaping(out, text, is_unprintable);
}

void add_quoted(struct buf *out, const char *text)
{
	add_in_quotes(out, text, needs_escape_in_quotes);
}

void add_git_quoted(struct buf *out, const char *path)
{
	for (const char *at = path; *at; at++)
		if (needs_escape_for_git((unsigned char)*at)) {
			add_in_quotes(out, path, needs_escape_for_git);
			return;
		}
	buf_add_text(out, path);
}

static bool needs_shell_quotes(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("%+,-./:=@_", *at))
			return true;
	return !*text;
}

void add_shell_word(struct buf *out, const char *text)
{
	if (!needs_shell_quotes(text)) {
		buf_add_text(out, text);
		return;
	}
	buf_add_char(out, '\'');
	for (; *text; text++)
		if (*text == '\'')
			buf_add_text(out, "'\\''");
		else
			buf_add_char(out, *text);
	buf_add_char(out, '\'');
}

/* Decodes one byte or escape, and steps past it. An unknown escape gives its backslash. */
static char next_unescaped(const char **text)
{
	const char *at = *text;

	if (at[0] == '\\' && at[1]) {
		const char *letter = strchr(escape_letters, at[1]);

		if (letter) {
			*text += 2;
			return escaped_bytes[letter - escape_letters];
		}
		if (strspn(at + 1, "01234567") >= 3 && at[1] < '4') {
			*text += 4;
			return octal_byte(at + 1);
		}
	}
	*text += 1;
	return at[0];
}

const char *read_quoted(const char *text, struct buf *out)
{
	text++; /* the opening quote */
	while (*text != '"') {
		char byte = next_unescaped(&text);

		if (!byte)
			return NULL;
		buf_add_char(out, byte);
	}
	return text + 1;
}

json_t *json_text(const char *text)
{
	scoped(buf_free) struct buf valid = { 0 };

	if (!text)
		return json_null();
	while (*text) {
		const char *start = text;

		if (utf8_next(&text) >= STRAY_BYTE)
			buf_add_text(&valid, "\uFFFD");
		else
			buf_add(&valid, start, (size_t)(text - start));
	}
	return json_string(buf_text(&valid));
}

/* The optimal string alignment distance. cost[i][j] is that between the first i bytes of `a` and
 * the first j of `b`. A change of case alone costs nothing. */
size_t edit_distance(const char *a, const char *b)
{
	size_t cost[EDIT_LENGTH_MAX + 1][EDIT_LENGTH_MAX + 1] = { 0 };
	size_t rows = strnlen(a, EDIT_LENGTH_MAX);
	size_t columns = strnlen(b, EDIT_LENGTH_MAX);

	for (size_t i = 0; i <= rows; i++)
		cost[i][0] = i;
	for (size_t j = 0; j <= columns; j++)
		cost[0][j] = j;

	for (size_t i = 1; i <= rows; i++) {
		for (size_t j = 1; j <= columns; j++) {
			bool differs = strncasecmp(&a[i - 1], &b[j - 1], 1) != 0;
			size_t inserted_or_deleted = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
			size_t substituted = cost[i - 1][j - 1] + differs;

			cost[i][j] = MIN(inserted_or_deleted, substituted);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t distance = edit_distance(suggestion->word, candidate);

	/* "mem" means "memory", though it is fewer edits from "net". */
	if (distance > 1 && strlen(suggestion->word) > 2 &&
	    (strcasestr(candidate, suggestion->word) || strcasestr(suggestion->word, candidate)))
		distance = 2;
	if (!suggestion->best || distance < suggestion->distance) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}
