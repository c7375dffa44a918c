/* The feed has the sandbox push its changes into the cache, while the mount is in use or a local
 * program watches its files. The cache is right without it, only later.
 * Threads: call from any thread. The hooks run on the feed's, with no lock held. */
#pragma once

#include <e2bfs/files/event_kind.h>
#include <e2bfs/files/node.h>

/* The way from the root, which is the first step, to a name. Nodes are held. The last is NULL if
 * the file is not known. With no steps, it is somewhere else. */
struct trail {
	struct trail_step {
		struct node *node;
		char *name;
	} * steps;
	size_t count;
};

/* What somebody else has done. It is never an overflow. A move replaces the node that it is `at`.
 */
struct rumour {
	enum event_kind kind;
	unsigned marks;
	struct trail at, from;
};

struct newsfeed_hooks {
	/* Takes the steps, with their names and nodes. It must not wait. */
	void (*spread)(void *context, const struct rumour *rumour);
	/* Adds the inode numbers, as uint64_t, that local programs watch. */
	void (*find_watched)(void *context, struct buf *inodes);
	void *context;
};

struct newsfeed;

/* Borrows the engine. The outage is the link's limit, in seconds. */
struct newsfeed *newsfeed_new(struct files *files, double outage, struct newsfeed_hooks hooks);
void newsfeed_free(struct newsfeed *feed);

/* Notes a call that a user made. Takes no lock of the engine's. */
void newsfeed_touch(struct newsfeed *feed);
