/* Allocation, scoped ownership and growable arrays.
 *
 * Running out of memory aborts. Every input has a stated size limit and all state on disk survives
 * a kill, so stopping is safe, whereas going on with half of a rule list is not. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define array_each(item, array)                                                                    \
	for (__auto_type item = &(array)[0]; item < (array) + ARRAY_LEN(array); item++)

#define PRINTF(string, first) __attribute__((format(printf, string, first)))

/* Calls release(&variable) when the variable leaves its scope. */
#define scoped(release) __attribute__((cleanup(release)))
#define autofree scoped(free_pointee)

/* Moves a pointer out of a scoped variable. */
#define take(pointer)                                                                              \
	({                                                                                         \
		__auto_type taken_ = (pointer);                                                    \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

static inline void free_pointee(void *pointer)
{
	free(*(void **)pointer);
}

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

/* Frees *slot, and stores `text` there. The slot takes ownership. */
void str_replace(char **slot, char *text);

/* For a process that handles command lines, which may hold secrets, and forks children that must
 * not inherit them. From then on grow_array(), buf_free(), strings_free(), str_replace() and the
 * two below zero the memory that they free. Plain free() does not. Call it while the process has
 * one thread. */
void mem_wipe_from_now_on(void);
void free_bytes(void *memory, size_t size);
void text_free(char **text);

/* Gives the kernel back the free pages of the heap, and those of the stack beneath the caller,
 * which is the main thread. A long-lived process calls it once it has been idle for this long. */
#define MEM_TRIM_DELAY_MS 200
void mem_trim(void);

/* A growable array. Zeroed, it is empty. */
#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *at;                                                                          \
		size_t count, capacity;                                                            \
	}

void *grow_array(void *items, size_t *capacity, size_t needed, size_t item_size)
	__attribute__((returns_nonnull));

#define vec_reserve(vec, needed)                                                                   \
	((vec)->at = grow_array((vec)->at, &(vec)->capacity, (needed), sizeof *(vec)->at))
#define vec_push(vec, ...)                                                                         \
	(vec_reserve(vec, (vec)->count + 1), (vec)->at[(vec)->count++] = (__VA_ARGS__))
#define vec_each(item, vec)                                                                        \
	for (__auto_type item = (vec)->at; item && item < (vec)->at + (vec)->count; item++)
#define vec_free(vec) (free((vec)->at), (vec)->at = NULL, (vec)->count = (vec)->capacity = 0)
#define vec_sort(vec, compare)                                                                     \
	((vec)->count ? qsort((vec)->at, (vec)->count, sizeof *(vec)->at, compare) : (void)0)

/* The index of the first of `count` sorted items that does not come before `key`. `compare` is as
 * for bsearch(3): it gets the key, and then an item. */
size_t lower_bound(const void *key, const void *items, size_t count, size_t item_size,
		   int (*compare)(const void *, const void *));
#define vec_lower_bound(vec, key, compare)                                                         \
	lower_bound(key, (vec)->at, (vec)->count, sizeof *(vec)->at, compare)

/* A list that owns its strings. Unless it is empty, `at` ends in NULL, as execve() needs. */
typedef VEC(char *) strings;

/* The first appends `text` and takes ownership of it. The second appends a copy. */
void strings_take(strings *list, char *text);
void strings_add(strings *list, const char *text);
bool strings_have(const strings *list, const char *text);
void strings_sort(strings *list);
void strings_sort_unique(strings *list);
bool strings_have_sorted(const strings *list, const char *text);
void strings_free(strings *list);

/* For lists of KEY or KEY=VALUE. pairs_put() replaces the entry that has the same key. */
char **pairs_find(const strings *list, const char *pair);
void pairs_put(strings *list, const char *pair);
