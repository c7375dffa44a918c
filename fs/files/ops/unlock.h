/* Giving locks up. An unlock joins the queue behind all that was written before it. */
#pragma once

#include "../engine.h"

struct unlocks *unlocks_new(struct files *files);
void unlocks_free(struct unlocks *unlocks);

/* Waits until the sandbox has had all that have been begun. */
int unlocks_await(struct call *call, struct files *files);
/* Queues those whose turn has come. Returns whether any still waits. */
bool unlocks_tick(struct files *files);

/* Fails with -ENOLCK. */
int lock_was_lost(struct call *call, const struct node *node);
