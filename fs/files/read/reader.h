/* One open file's reads, which keep to one version of the file or fail with ESTALE.
 *
 * Most reads never come here, since the kernel has the pages. So while a reader is behind the
 * file's version, the kernel gets no lease on its status, and asks reader_check() before each. */
#pragma once

#include "../cache/cache.h"

struct reader;

/* `direct` if its reads pass the kernel's pages by; else they may begin `on_cached_pages`. */
struct reader *reader_new(struct node *node, pid_t thread, bool direct, bool on_cached_pages);
/* Accepts NULL. */
void reader_free(struct reader *reader);

/* Whether the file's first bytes need no request. That may have to wait for one under way. */
int head_is_at_hand(struct call *call, struct node *node);
/* Fetches them, and so learns which file and version the open has found. */
void reader_begin(struct reader *reader);
/* Waits until all opens of the node have learnt that. */
int await_opening(struct call *call, struct node *node);

/* The node's changes must have arrived. -EAGAIN if others have come meanwhile. */
ssize_t reader_read(struct call *call, struct reader *reader, char *buffer, size_t size,
		    off_t offset);
int reader_check(struct call *call, struct reader *reader);

/* A new status changes the size and the pages under any read that the kernel has let through. So it
 * is not to be told until we know whether the file has only grown; and if not, until such reads are
 * over. */
bool readers_are_ready(const struct call *call, const struct node *node);
int await_readers(struct call *call, struct node *node);

/* Whether the caller has read the file to what was then its end, and more has come since. */
bool follower_is_behind(struct call *call, struct node *node);

/* They all go on with the present version, as after a lock has been taken. */
void readers_restart(struct node *node);
/* Returns how many of those at or below the node were in the middle of a file. */
size_t readers_cancel(struct node *within);
