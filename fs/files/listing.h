/* Fetching status from the sandbox, and merging it into the cache. A fetch that is overtaken by a
 * rename changes nothing, so callers loop until what they need is fresh. */
#pragma once

#include "cache.h"

#define MOST_ENTRIES 500000

/* Fetches the node's status, and that of the names last looked up below it. If it is no longer
 * there, the node is gone. */
int fetch_status(struct call *call, struct node *node);
/* The same for a name that has no node yet. */
int fetch_name(struct call *call, struct node *directory, const char *name);

struct listing_request {
	/* Held by the caller. The first is needed, and the others are guesses. */
	struct node **directories;
	size_t count;
	unsigned depth;
	size_t most_entries; /* If the first directory has more, it is marked `large`. */
};

int fetch_listing(struct call *call, const struct listing_request *request);

/* Reads a record for each of the nodes, which may have NULLs among them. If some file was missing,
 * no record can be matched to its node: nothing is merged, and the result is false. */
bool merge_statuses(struct status_reader reader, struct node **nodes, size_t count,
		    const struct look *look);
