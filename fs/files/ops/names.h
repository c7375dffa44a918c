/* What the operations that make and unmake names share. */
#pragma once

#include "../cache/cache.h"
#include "../queue/record.h"

/* Refuses what the sandbox is sure to. */
int check_new_name(struct call *call, struct node *directory, const char *name);

/* Whether a create of this name, if exclusive, is the taking of a lock. The sandbox must then
 * decide it at once, and what was cached before must not be believed afterwards. */
bool takes_a_lock(const struct node *directory, const char *name);
void lock_was_taken(struct files *files);

/* The time for a change to give its directories, after expect_entries(). */
struct timespec directory_time(const struct call *call, const struct node *directory);

/* Waits until the sandbox has the node on its disk, and is then a barrier. */
int sync_node(struct call *call, struct node *node);
