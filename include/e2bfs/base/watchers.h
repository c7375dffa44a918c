/* Who watches a filesystem with inotify. The kernel tells the filesystem nothing of that, so this
 * looks through /proc, which takes some milliseconds and shows only processes that we may inspect.
 * Threads: call from any thread. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include <e2bfs/base/buf.h>

/* Whether anything on the device is watched. With `inodes`, adds the number of each, as uint64_t.
 */
bool watchers_find(dev_t device, struct buf *inodes);
