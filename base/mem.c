#include "base/mem.h"

#include <malloc.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#define TRIMMED_STACK (256 << 10)

static bool wipes_freed;

void mem_wipe_from_now_on(void)
{
	wipes_freed = true;
}

void free_bytes(void *memory, size_t size)
{
	if (wipes_freed && memory)
		explicit_bzero(memory, size);
	free(memory);
}

/* The kernel leaves a gap of 1 MiB beneath the stack, so the range holds no other mapping. If this
 * were inlined, as link-time optimisation could do, the caller's variables would lie in the range.
 */
__attribute__((noinline)) void mem_trim(void)
{
	uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
	char *frame = __builtin_frame_address(0);
	/* One page is left for the frame of madvise() itself. */
	char *unused = frame - (uintptr_t)frame % page - page;

	malloc_trim(0);
	madvise(unused - TRIMMED_STACK, TRIMMED_STACK, MADV_DONTNEED);
}

static void free_text(char *text)
{
	free_bytes(text, wipes_freed && text ? strlen(text) : 0);
}

void text_free(char **text)
{
	str_replace(text, NULL);
}

static void *abort_if_null(void *memory)
{
	if (!memory) {
		fputs("stockade: out of memory\n", stderr);
		abort();
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return abort_if_null(calloc(MAX(count, 1), size));
}

char *xstrdup(const char *text)
{
	return abort_if_null(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return abort_if_null(strndup(text, length));
}

char *xformat(const char *format, ...)
{
	va_list args;
	char *text;

	va_start(args, format);
	if (vasprintf(&text, format, args) < 0)
		text = NULL;
	va_end(args);
	return abort_if_null(text);
}

void str_replace(char **slot, char *text)
{
	free_text(*slot);
	*slot = text;
}

/* realloc(), except that it wipes the old block, where realloc() would leave a copy. */
static void *move_array(void *items, size_t count, size_t item_size)
{
	void *moved = abort_if_null(reallocarray(NULL, count, item_size));
	size_t old_size = malloc_usable_size(items);

	memcpy(moved, items, MIN(old_size, count * item_size));
	free_bytes(items, old_size);
	return moved;
}

void *grow_array(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = MAX(MAX(needed, 4), *capacity * 2);
	if (wipes_freed && items)
		return move_array(items, *capacity, item_size);
	return abort_if_null(reallocarray(items, *capacity, item_size));
}

size_t lower_bound(const void *key, const void *items, size_t count, size_t item_size,
		   int (*compare)(const void *, const void *))
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare(key, (const char *)items + middle * item_size) > 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void strings_take(strings *list, char *text)
{
	vec_reserve(list, list->count + 2);
	list->at[list->count++] = text;
	list->at[list->count] = NULL;
}

void strings_add(strings *list, const char *text)
{
	strings_take(list, xstrdup(text));
}

bool strings_have(const strings *list, const char *text)
{
	vec_each(item, list)
		if (strcmp(*item, text) == 0)
			return true;
	return false;
}

char **pairs_find(const strings *list, const char *pair)
{
	size_t length = strcspn(pair, "=");

	vec_each(item, list)
		if (strcspn(*item, "=") == length && memcmp(*item, pair, length) == 0)
			return item;
	return NULL;
}

void pairs_put(strings *list, const char *pair)
{
	char **known = pairs_find(list, pair);

	if (known)
		str_replace(known, xstrdup(pair));
	else
		strings_add(list, pair);
}

static int compare_strings(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void strings_sort(strings *list)
{
	vec_sort(list, compare_strings);
}

void strings_sort_unique(strings *list)
{
	size_t kept = 0;

	strings_sort(list);
	vec_each(item, list)
		if (kept && strcmp(list->at[kept - 1], *item) == 0)
			free(*item);
		else
			list->at[kept++] = *item;
	list->count = kept;
	if (list->at)
		list->at[kept] = NULL;
}

bool strings_have_sorted(const strings *list, const char *text)
{
	return list->count && bsearch(&text, list->at, list->count, sizeof text, compare_strings);
}

void strings_free(strings *list)
{
	vec_each(item, list)
		free_text(*item);
	vec_free(list);
}
