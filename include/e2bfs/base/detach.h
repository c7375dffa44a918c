/* Taking an e2bfs mount off its mount point.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/call.h>

/* The path must be absolute, with no links. -EBUSY, with no sentence, if the mount stays. */
int detach_mount(struct call *call, const char *mountpoint, bool lazily);

/* Detaches a mount on that path whose e2bfs has died, even if programs are still inside it. Does
 * nothing to any other. */
int clear_dead_mount(struct call *call, const char *path);
