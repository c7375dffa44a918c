/* The targets of symbolic links under files/. The local kernel follows them, so none may lead out.
 * `root` is the local path of files/. Threads: call from any thread. */
#pragma once

#include <e2bfs/base/buf.h>

/* Adds the target to show for the link at `path`, which is absolute in the sandbox. */
void link_target_confine(struct buf *out, const char *root, const char *path, const char *target);

/* The target to store for one that a user gave, borrowed from it. */
const char *link_target_release(const char *root, const char *target);
