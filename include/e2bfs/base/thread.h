/* Locks held by scope, clocks, and background work.
 * Threads: call from any thread. */
#pragma once

#include <pthread.h>
#include <time.h>

#include <e2bfs/base/alloc.h>

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)

/* Holds the mutex until the end of the enclosing block. */
#define LOCKED(mutex)                                                                              \
	AUTO(scope_unlock)                                                                         \
	__attribute__((unused)) pthread_mutex_t *JOIN(locked_, __LINE__) = scope_lock(mutex)

/* Lets go of a held mutex until the end of the enclosing block. */
#define UNLOCKED(mutex)                                                                            \
	AUTO(scope_relock)                                                                         \
	__attribute__((unused)) pthread_mutex_t *JOIN(unlocked_, __LINE__) = scope_release(mutex)

static inline pthread_mutex_t *scope_lock(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline pthread_mutex_t *scope_release(pthread_mutex_t *mutex)
{
	pthread_mutex_unlock(mutex);
	return mutex;
}

static inline void scope_unlock(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

static inline void scope_relock(pthread_mutex_t **mutex)
{
	pthread_mutex_lock(*mutex);
}

/* Seconds on a clock that never jumps, and is never 0. */
double monotonic_now(void);
struct timespec wall_now(void);

/* pthread_cond_wait(), for that many seconds at most. */
void cond_wait_for(pthread_cond_t *cond, pthread_mutex_t *mutex, double seconds);

/* Tasks that run at once, each on a thread with all signals blocked. Threads are made on demand
 * and leave when idle, so an unused group costs none. */
struct workers;

struct workers *workers_new(void);
/* Starts that many threads now, and keeps them, for when no more can be made. Returns how many
 * there are. */
unsigned workers_keep(struct workers *workers, unsigned count);
/* Waits for every task, including those that tasks start meanwhile. Accepts NULL. */
void workers_free(struct workers *workers);
/* Never blocks and never runs the task itself, so it may be called with locks held. */
void workers_run(struct workers *workers, void (*task)(void *context), void *context);
