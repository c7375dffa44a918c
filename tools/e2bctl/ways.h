/* Which mount a local path leads into. Only a link from outside makes it look inside one.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/buf.h>

/* The user's mounts. Zero is empty. */
struct mount_table {
	struct buf paths; /* Each is ended by a NUL. */
};

void mount_table_read(struct mount_table *table);
void mount_table_free(struct mount_table *table);

/* Borrowed from the table, or NULL. The path need not exist. A relative one that stays in the
 * working directory leads into that directory's mount. */
const char *mount_on_way_to(const struct mount_table *table, const char *path);
