/* What mounts that have died have left in the sandbox.
 *
 * A mount's ID names a machine and a process, and is part of each hidden name. So a later mount can
 * tell what a crash has left from what a live mount is using, however slow that one is. */
#pragma once

#include "../cache/cache.h"

/* For a hidden name that a listing has shown. */
void sweep_if_abandoned(struct node *directory, const char *name, time_t changed);

/* Queues the removal of all that dead mounts have noted. */
void sweep_dead_mounts(struct call *call, struct files *files);
