/* Copies of a running sandbox: snapshots, from which sandboxes can be made later, and forks.
 *
 * The server cannot tell a repeated request for either from a new one, and works on it for as long
 * as on a pause. So none is sent twice, and one that has been sent is waited for, whatever becomes
 * of the call.
 *
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/control.h>

/* Fails with the sentence for a sandbox that cannot be copied, as it is paused. */
int copies_refuse_paused(struct call *call, const char *id);

struct snapshot_order {
	const char *name; /* Optional. */
	bool disk_only;
};

/* The caller owns *snapshot_id, which is printable. */
int copies_snapshot(struct call *call, struct api *api, const char *id,
		    const struct snapshot_order *order, char **snapshot_id);

/* Visits the IDs of the snapshots of one sandbox, or with NULL of all. They are printable. */
int copies_list_snapshots(struct call *call, struct api *api, const char *id,
			  void (*visit)(void *context, const char *snapshot_id), void *context);

struct fork_order {
	unsigned count;
	unsigned seconds; /* Past LONGEST_SURE_EXTENSION, ask control_extend() for the rest. */
	/* Runs for each that was asked for, with its ID or else the cause of its failure. */
	void (*report)(void *context, const char *fork_id, const char *cause);
	void *context;
};

int copies_fork(struct call *call, struct api *api, const char *id, const struct fork_order *order);
