/* Joins a sandbox's feed to the kernel layer: its rumours become echoes.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/newsfeed.h>
#include <e2bfs/item/mount.h>

/* All is borrowed for as long as the hooks are used. */
struct echoes {
	struct mount *mount;
	const char *place;          /* Of the sandbox's root in the mount. */
	const struct item_ops *ops; /* Of an item whose object is a node. */
};

struct newsfeed_hooks echoes_hooks(struct echoes *echoes);
