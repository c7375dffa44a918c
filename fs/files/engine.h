/* What all parts of the file engine share: one lock, the way to the sandbox, and a clock.
 *
 * Threads: files->lock guards everything in this directory, unless a comment says otherwise, and
 * every function declared in its headers expects that lock held. Those that take a call may let go
 * of it while they wait, so after one, only what the caller holds a reference to is sure to exist.
 * The lock is never held across a request. */
#pragma once

#include <assert.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/files/node.h>

#define KIB 1024L
#define MIB (1024 * KIB)

/* For the tables of which states may follow which. */
#define STATE(state) (1U << (state))

struct files {
	/* These need no lock. */
	struct channel *channel;
	const struct guest_user *user;
	struct files_options options;
	struct workers *workers;
	struct budget_account upload_memory, download_memory;
	atomic_bool stopping;

	pthread_mutex_t lock;
	pthread_cond_t changed; /* Broadcast whenever something that a call may wait for happens. */
	struct files_observer observer;
	struct files_stats counts;
	double all_revoked_at;

	/* Does the periodic work, and says whether there is more. */
	bool (*tick)(struct files *files);
	bool ticking;
	bool renewing; /* The lease of the locks. */

	/* Each is private to the file of its name. */
	struct cache *cache;
	struct contents *contents;
	struct drafts *drafts;
	struct failures *failures;
	struct freshness *freshness;
	struct guesses *guesses;
	struct holders *holders;
	struct inode_numbers *inode_numbers;
	struct pins *pins;
	struct queue *queue;
	struct small_files *small_files;
	struct space *space;
	struct unlocks *unlocks;
	struct ways *ways;
};

static inline int files_wait(struct call *call, struct files *files)
{
	return call_wait(call, &files->changed, &files->lock);
}

static inline void files_wake(struct files *files)
{
	pthread_cond_broadcast(&files->changed);
}

static inline bool same_time(struct timespec a, struct timespec b)
{
	return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* channel_ask(), without the lock. */
int files_ask(struct call *call, struct files *files, const struct question *question,
	      struct answer *answer);

/* Makes sure that the periodic work runs, for as long as there is any. */
void files_keep_ticking(struct files *files);
