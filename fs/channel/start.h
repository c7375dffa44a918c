/* Starting e2bfs-guest, with its upload if the sandbox lacks it, and the stream that follows.
 * Threads: runs on the caller's, as does the callback. */
#pragma once

#include <e2bfs/channel/pace.h>
#include <e2bfs/e2b/envd.h>

struct start {
	struct envd *envd;
	struct pace *pace;
	const char *mount_id;
	uint64_t stream, oldest_awaited; /* See struct attachment. */
	bool has_worked; /* So a sandbox that cannot start it now may be able to later. */

	/* Gets the frames, in any pieces. A negative errno ends the stream. */
	int (*receive)(void *context, const char *bytes, size_t length);
	void *context;
};

/* Returns when the stream has ended, always with a negative errno: -EAGAIN if another may help. */
int start_guest(struct call *call, const struct start *start);
