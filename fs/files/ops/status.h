/* What every operation needs to know of a node first. */
#pragma once

#include "../cache/cache.h"

/* Makes its status fresh: that of the pinned file if it is open, else of the one with its name. */
int refresh_status(struct call *call, struct node *node);
/* The same for a call that may have come by a path. */
int reach(struct call *call, struct node *node);

/* Waits until the sandbox has all that was done to the node, but for unfinished new content. */
int await_arrival(struct call *call, struct node *node);
/* Waits until the queue has a change that makes its file, and all that was written in place. */
int await_existence(struct call *call, struct node *node);

/* A writer that does not wait takes the cache's word, unless somebody else is at work on the file.
 */
bool asks_which_file(const struct call *call, const struct node *node);
