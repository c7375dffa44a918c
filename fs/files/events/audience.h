/* The directories that local programs watch, or watch a file in. */
#pragma once

#include <e2bfs/files/newsfeed.h>

#include "../cache/cache.h"

/* Zero is empty. The nodes are held. */
struct audience {
	struct buf directories;
};

void audience_free(struct audience *audience);
#define AUTO_AUDIENCE AUTO(audience_free) struct audience

/* Lets go of the lock meanwhile. */
void audience_find(struct audience *audience, struct files *files,
		   const struct newsfeed_hooks *hooks);
size_t audience_size(const struct audience *audience);

/* Adds a directory_ref for each. */
void audience_describe(const struct audience *audience, struct buf *arguments);

/* Lists anew those that have missed events since then, or with 0 all, and spreads the differences
 * as rumours. Returns the number of entries that this took, or a negative errno. */
ssize_t audience_catch_up(struct call *call, const struct audience *audience, double since,
			  const struct newsfeed_hooks *hooks);
