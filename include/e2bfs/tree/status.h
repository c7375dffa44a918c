/* status.json, whose fields are in docs/status.md.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/tree/source.h>

/* The caller owns the result. Never waits for the network. */
json_object *status_describe(struct mount *mount, struct source *source);
