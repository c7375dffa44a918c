/* The kernel raises inotify's events only for local calls. So one thread makes each echo's call on
 * our own mount, and pretence.h answers it.
 *
 * A call makes the mount busy for a moment, so none is made unless somebody watches. Moves of
 * directories always are, so that the working directory of a shell follows.
 *
 * Threads: call from any thread, with no lock of the tree's held. */
#pragma once

#include <e2bfs/item/echo.h>

#include "layer.h"

/* Borrows both. */
struct replay *replay_new(const struct mount *mount, struct pretence *pretence);
void replay_free(struct replay *replay);

/* Echoes count only between these two. Open it once mounted, and close it once the kernel's
 * connection has ended, as that waits for the call under way. */
void replay_open(struct replay *replay);
void replay_close(struct replay *replay);

/* Takes the echo. Never waits. */
void replay_add(struct replay *replay, struct echo echo);
void replay_find_watched(struct replay *replay, struct buf *inodes);
