/* The items that the kernel knows, and for how long it may believe their attributes.
 *
 * An inode holds one reference to its item, until the kernel has forgotten every lookup. Its
 * address is its node ID.
 *
 * Threads: call from any thread. No lock is held across a call into the tree. */
#pragma once

#include "layer.h"

struct inodes *inodes_new(void);
void inodes_free(struct inodes *inodes);

/* Between these two the table has a root, and expiries reach the session. Closing drops all items.
 */
void inodes_open(struct inodes *inodes, struct fuse_session *session, struct item root);
void inodes_close(struct inodes *inodes);

/* Borrowed, for as long as the request that named it is unanswered. */
struct item inodes_item(struct inodes *inodes, fuse_ino_t id);

/* Take this before asking for attributes. If they expire before the reply, they get no lease. */
uint64_t inodes_epoch(struct inodes *inodes);

/* Counts one lookup, and takes the entry's reference. */
struct fuse_entry_param inodes_remember(struct inodes *inodes, const struct entry *entry,
					uint64_t epoch);
void inodes_forget(struct inodes *inodes, fuse_ino_t id, uint64_t lookups);

/* The timeout to send with attributes of a known inode. */
double inodes_lease(struct inodes *inodes, fuse_ino_t id, double valid_for, uint64_t epoch);

/* Has the kernel drop the attributes of an item, or with NULL of all, before it returns. */
void inodes_expire(struct inodes *inodes, const struct item *item);
/* One that came before the kernel had the inode is repeated soon. An open cannot wait for that, as
 * its first read would meet the old size. */
void inodes_repeat_expiries(struct inodes *inodes);
/* Has the kernel drop a name. That waits for the requests on its directory. */
void inodes_drop_name(struct inodes *inodes, struct item directory, const char *name);
/* These two wait for the reads and writes of the pages that they touch, and are only for a request,
 * which keeps the session. One drops pages from that offset on, and one raises the size. */
void inodes_drop_pages(struct inodes *inodes, struct item file, off_t from);
void inodes_lengthen(struct inodes *inodes, struct item file, off_t size, char last);
