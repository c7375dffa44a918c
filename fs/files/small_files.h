/* Small files fetched ahead, many in one tar, once several have been read in a row. */
#pragma once

#include "cache.h"

/* Reads from the file's snapshot, which may be fetched now along with those of the files after it.
 * -ENODATA if the file must be read in the ordinary way. */
ssize_t snapshot_read(struct call *call, struct node *node, char *buffer, size_t size,
		      off_t offset);

/* Whether a read of it would be served by snapshot_read(). */
bool snapshot_is_likely(const struct node *node);

void snapshot_forget(struct node *node);

/* Drops those that nobody came for, or all. Returns whether anything is left to tend. */
bool snapshots_tick(struct files *files, bool all);
