/* Preloaded, it stops a thread that has just left one function's lock, as a busy machine might.
 * PREEMPT_IN has that function's offset and size, as nm -S prints them. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SECONDS 4 /* Longer than any wait between two attempts at a request. */

static _Thread_local bool is_due;

static int call_next(const char *name, pthread_mutex_t *mutex)
{
	int (*next)(pthread_mutex_t *) = dlsym(RTLD_NEXT, name);

	return next(mutex);
}

static bool is_chosen(const char *address)
{
	char *rest;
	size_t start = strtoul(getenv("PREEMPT_IN"), &rest, 16);
	Dl_info object;

	return dladdr(address, &object) &&
	       (size_t)(address - (char *)object.dli_fbase) - start < strtoul(rest, NULL, 16);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	is_due = is_chosen(__builtin_return_address(0));
	return call_next(__func__, mutex);
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	int r = call_next(__func__, mutex);

	if (is_due) {
		is_due = false;
		fputs("preempted\n", stderr);
		sleep(SECONDS);
	}
	return r;
}
