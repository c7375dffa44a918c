/* The directories that e2bfs has heard of, held by their IDs so that they are found after a move.
 * Those that were used least lately are let go. So are all on mounts that somebody may want to
 * unmount, which are found by their paths or by a search.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <e2bfs/wire/files.h>

struct directories;

struct directories *directories_new(void);
void directories_free(struct directories *directories);

/* Holds what has that name, or the descriptor itself, if it is a directory with this status. */
void directories_hold(struct directories *directories, int fd, const char *name,
		      const struct file_status *status);
void directories_release(struct directories *directories, const struct file_id *id);
/* Lets go of those that were removed, whose inodes and blocks are not free until then. */
void directories_prune(struct directories *directories);

/* An O_PATH descriptor for the caller to close. -ESTALE if there is no such directory. */
int directories_open(struct directories *directories, const struct directory_ref *ref);
