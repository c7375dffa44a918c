/* The kernel walks paths through the names that it has cached, without asking. When the sandbox has
 * moved one of those, ESTALE makes the kernel walk again, and look each name up.
 *
 * But the caller may have started from within, as a shell does from its directory, and the kernel
 * tries only once more. So each thread is told once of each move. */
#pragma once

#include "../cache/cache.h"

struct ways *ways_new(void);

/* For a call that has come to the node by a path. */
int check_way(struct call *call, struct node *node);
/* For a lookup. mkdir(2) and its kin do not try that again, so a name that is missing by either way
 * is -ENOENT, and it is their next call that is told. */
int check_way_to_name(struct call *call, struct node *directory, const char *name);
