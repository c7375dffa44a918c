/* Rumours that wait to be spread, which must be done without the lock. */
#pragma once

#include <e2bfs/files/newsfeed.h>

#include "../cache/cache.h"

#define DEEPEST_RUMOUR 256 /* Directories. */

/* A name, and the node that the kernel may have for it. All is borrowed, and all may be NULL. */
struct scene {
	struct node *directory;
	const char *name;
	struct node *node;
};

/* Adds none if the kernel knows neither directory, since nobody can be watching then. */
void rumours_add(struct buf *rumours, enum event_kind kind, unsigned marks, struct scene at,
		 struct scene from);
/* Says no more than that something has happened in the directory. */
void rumours_add_vague(struct buf *rumours, struct node *directory);

/* Lets go of the lock meanwhile. The buffer is empty afterwards. */
void rumours_spread(struct buf *rumours, struct files *files, const struct newsfeed_hooks *hooks);
