/* What other mounts of this user, of any release, have left in the sandbox.
 * Threads: call from any thread. */
#pragma once

#include "../errand.h"
#include "../premises.h"

int serve_mounts(const struct premises *premises, struct errand *errand);

/* Dismisses its guest, and removes its hidden files and its directories. */
void sweep_mount(const char *mount_id);
