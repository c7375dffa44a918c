/* The mount's root: the source's names, and those that concern the whole mount.
 * Threads: make and free it on the main thread. */
#pragma once

#include <e2bfs/tree/source.h>

struct root;

/* Borrows both. */
struct root *root_new(struct mount *mount, struct source *source);
/* Accepts NULL. Its items must have been dropped. */
void root_free(struct root *root);

struct item root_item(struct root *root);
