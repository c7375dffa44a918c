/* What the parts of the file engine share.
 *
 * Threads: files->lock guards everything in this directory, unless a comment says otherwise, and
 * every function declared in its headers expects that lock held. Those that take a call may let go
 * of it while they wait, so after one, only what the caller holds a reference to is sure to exist.
 * The lock is never held across a request. */
#pragma once

#include <sys/param.h>
#include <sys/statvfs.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/e2b/script.h>
#include <e2bfs/files/node.h>
#include <e2bfs/files/sandbox.h>

#include <e2bfs/channel/pace.h>

#define KIB 1024L
#define MIB (1024 * KIB)

struct queue {
	struct list waiting; /* Of struct change, in order. */
	size_t length;
	/* Changes are numbered from 1. All up to `done` have their result. */
	uint64_t submitted, done;
	uint64_t last_wanted; /* The last that is not mere housekeeping. */
	uint64_t last_linked; /* The last to a file that has several names. */
	uint64_t hurry_until; /* Somebody waits for the changes up to this one. */
	pthread_cond_t hurried;
	bool sending, litter_awaits_link;

	/* The sender's own. */
	uint64_t batches;
	bool has_receipt;
	unsigned caution;    /* See batch.h. */
	unsigned lone_files; /* Small files in a row that each had a round trip to themselves. */
};

/* How the last guess at what to fetch ahead has fared. */
struct guess {
	size_t fetched, used;
	double when;
};

/* A run of reads of small files. */
struct small_reads {
	struct guess guess;
	size_t length, window;
	struct node *scope; /* Held. The directory that has all of them below it. */
	bool fetching;
};

struct files {
	/* Read-only. */
	struct envd *envd;
	const struct guest *guest;
	double cache_timeout;
	char *mount_id;
	char *parts_directory, *control_directory;
	uint64_t hash_seed;
	struct inode_numbers *numbers;
	void (*observer)(void *context, struct node *node);
	void *observer_context;

	/* These need no lock. */
	struct workers *workers;
	struct budget_account upload_memory, download_memory;
	struct pace upload_pace, download_pace;
	atomic_ullong next_name;
	atomic_bool stopping;

	pthread_mutex_t lock;
	pthread_cond_t changed; /* Broadcast whenever something that a call may wait for happens. */

	struct node *root;
	struct table names;
	size_t prune_at, holders;
	double expired_at, links_changed_at;
	struct guess walk;

	struct queue queue;
	struct buf litter; /* Paths for the next batch to remove, each ended by a NUL. */
	struct list failures;
	size_t failure_count;

	struct list drafts, unsent_parts;
	unsigned uploading;
	struct list readers, snapshots;
	unsigned reading_ahead;
	struct small_reads small_reads;
	bool ticking;

	struct {
		uint64_t device, changes;
		double checked;
		struct statvfs value;
	} filesystem;
	struct files_stats stats;
};

struct files *files_new(struct sandbox *sandbox, double cache_timeout);
/* Takes the lock itself. */
void files_close(struct files *files);

static inline int files_wait(struct call *call, struct files *files)
{
	return call_wait(call, &files->changed, &files->lock);
}

static inline void files_wake(struct files *files)
{
	pthread_cond_broadcast(&files->changed);
}

/* script_run(), without the lock. */
int files_ask(struct call *call, struct files *files, const struct buf *script, struct buf *output,
	      size_t limit);

/* Makes sure that the periodic work runs, for as long as there is any. */
void files_keep_ticking(struct files *files);
