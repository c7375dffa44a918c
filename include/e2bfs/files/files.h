/* A sandbox's files as a whole: barriers, freshness and progress. node.h has the calls on one file.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/budget.h>
#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>
#include <e2bfs/base/json.h>
#include <e2bfs/channel/channel.h>

struct files;

struct files_options {
	double cache_timeout;
	bool exclusive; /* Every exclusive create is the taking of a lock. */
	bool deltas;    /* New content takes what it can from the file that it replaces. */
};

/* For the channel. The caller owns it. */
char *new_mount_id(void);

/* Borrows the channel and the budget. `sandbox_id` may be NULL. */
struct files *files_new(struct channel *channel, struct budget *budget, const char *sandbox_id,
			struct files_options options);
/* Delivers what is waiting while the link holds. No node may be held. */
void files_close(struct files *files);

/* Waits until all earlier changes are in the sandbox. If any of the caller's failed with nobody
 * waiting for it, returns the first one's errno, and counts them as reported. `failures`, unless
 * NULL, gets a printable line for each. */
int files_sync(struct call *call, struct files *files, struct buf *failures);

/* The sandbox may have changed anything: trust no cache. Never waits. */
void files_expire(struct files *files);

/* Cancels the transfers of that absolute path in the sandbox, or of all below it. -ENOENT if there
 * is none. Never waits for the network. */
int files_cancel(struct files *files, const char *path);

/* Appends an object for each transfer: path, direction ("upload" or "download"), bytes, total
 * (null if unknown), rate in bytes a second, and retries. Each path is the prefix, such as
 * "files", and the path in the sandbox. Never waits for the network. */
void files_describe_transfers(struct files *files, const char *prefix, json_object *array);

struct files_stats {
	uint64_t pending_changes, unreported_failures;
	uint64_t files_uploaded, files_downloaded;
	uint64_t listings, cached_nodes;
	uint64_t transfers;
	uint64_t holders; /* Of nodes and open files. */
	bool wants_batch; /* Many small files have each waited for a round trip. */
};

struct files_stats files_stats(struct files *files);
