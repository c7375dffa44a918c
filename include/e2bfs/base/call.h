/* A call is one piece of work done for somebody: a system call on the mount, or a background task.
 * It travels down the layers, tells whatever waits when to stop, and carries a failure's cause up.
 *
 * Functions that take a call return 0 or more, or a negative errno. The errno is for the program
 * that asked; the sentence in `why` is for the person who reads the log.
 *
 * Threads: a call belongs to one thread, but any thread may call_cancel() it. Zero is a valid
 * call that never gives up. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

#include <e2bfs/base/alloc.h>

/* The longest that anything sleeps before it asks call_check() again, in seconds. */
#define CALL_POLL_INTERVAL 0.1

struct call {
	/* Optional. Asked now and then while the call waits: has the caller left? It may be asked
	 * with any lock held, so it must take none. */
	bool (*abandoned)(struct call *call);
	/* Optional. The call also ends once *stop is true; many calls may share one. */
	const atomic_bool *stop;
	atomic_bool cancelled;

	/* Who asked, as the local kernel knows them. pid is 0 for background work. */
	pid_t pid;
	uid_t uid;
	gid_t gid;
	pid_t batch;   /* The leader of the batch that the caller is in, or 0. */
	double began;  /* When the local kernel's request came. */
	bool replying; /* Private. */
	/* Changes need not have arrived when the call returns (writeback). */
	bool deferred;
	/* If positive, replaces the link's outage limit for this call, in seconds. */
	double patience;
	/* If positive, a request gets that many seconds to be answered, however short the patience.
	 */
	double least_wait;

	char why[512];
};

/* Records a sentence and yields error, a negative errno. An argument may be call->why itself,
 * to put a cause in context. Errors that are ordinary answers, such as ENOENT, need no sentence. */
#define fail(call, error, ...)                                                                     \
	({                                                                                         \
		int error_ = (error);                                                              \
		call_explain(call, __VA_ARGS__);                                                   \
		error_;                                                                            \
	})
void call_explain(struct call *call, const char *format, ...) PRINTF(2, 3);

/* The recorded sentence, or else the errno's own text. Borrowed from the call. */
const char *call_cause(const struct call *call, int error);

void call_cancel(struct call *call);

/* From when an answer is settled until the kernel has it, the caller sleeps, yet is as good as on
 * its way. The callee marks the start, if it cares, and whoever replies marks the end. */
void call_begin_reply(struct call *call);
void call_end_reply(struct call *call);
/* Threads share their counts, so this may be true of one that has no reply coming. */
bool reply_is_on_its_way(pid_t thread);

/* 0 to go on, -ECANCELED if cancelled or stopped, -EINTR if the caller has left. */
int call_check(struct call *call);

/* Waits on cond for CALL_POLL_INTERVAL at most, then returns call_check(). Use it in a loop. */
int call_wait(struct call *call, pthread_cond_t *cond, pthread_mutex_t *mutex);

/* Sleeps, but ends early as call_check() does. */
int call_sleep(struct call *call, double seconds);
