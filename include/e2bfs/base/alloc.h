/* Allocation, and cleanup by scope.
 *
 * Everything whose size the user or the sandbox chooses has a cap or a budget, so a failed
 * allocation means that the machine itself is out of memory. These functions then end the
 * process, which damages no file: the sandbox only ever sees whole changes.
 *
 * Threads: call from any thread. */
#pragma once

#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(freep)
#define AUTO_CLOSE AUTO(closep)

/* Yields a pointer and clears it, so that it outlives its scope's cleanup. */
#define TAKE(pointer)                                                                              \
	({                                                                                         \
		__typeof__(pointer) taken_ = (pointer);                                            \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

/* Defines FUNCTIONp, for AUTO(), from a function that releases a pointer to type. */
#define DEFINE_CLEANUP(type, function)                                                             \
	static inline void function##p(__typeof__(type) **pointer)                                 \
	{                                                                                          \
		if (*pointer)                                                                      \
			function(*pointer);                                                        \
	}

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(string, first) __attribute__((format(printf, string, first)))

static inline void freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline void closep(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* The caller owns each result, and releases it with free(). */
NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *pointer, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF(1, 2);
NEVER_NULL char *xvasprintf(const char *format, va_list arguments) PRINTF(1, 0);

/* For the results of other libraries' allocators. */
NEVER_NULL void *must_have(void *pointer);
