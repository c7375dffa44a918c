/* Hidden files: new content that is being staged, and open files that were unlinked. They stand
 * beside ordinary files, since a rename cannot cross filesystems, and never show in the mount.
 *
 * A hidden name holds the ID of its mount, and that names a machine and a process. So a later mount
 * can tell what a crash has left from what a live mount is using, however slow that one is. */
#pragma once

#include "cache.h"

/* These three need no lock. The caller owns the results. */
char *new_mount_id(void);
char *hidden_name(struct files *files);
bool is_old_hidden_name(const char *name);

/* The paths that stand for a hidden file, for a record's litter. */
void add_hidden_litter(struct buf *litter, const struct node *hidden);

/* Takes a hidden node out of the tree, and has its file removed. */
void hidden_discard(struct node *hidden);

/* For a hidden name that a listing has shown. */
void sweep_if_abandoned(struct node *directory, const char *name, time_t changed);

/* Prepares this mount's directory in the spool, and sweeps up after dead mounts. */
void sweep_at_start(struct files *files);
/* Queues the removal of all that this mount has in the sandbox. */
uint64_t sweep_at_end(struct files *files);
