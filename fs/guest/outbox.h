/* Files from which e2bfs downloads the long bodies of replies, each named by its request's ID.
 * Those that are done with are written over, which is much faster than new memory. Threads: call
 * from any thread. Its lock is taken last. */
#pragma once

#include <stdint.h>

struct outbox;

struct outbox *outbox_new(const char *mailbox);
void outbox_free(struct outbox *outbox);

/* A descriptor for the caller to close, or a negative errno. The file may hold anything. */
int outbox_open(struct outbox *outbox, uint64_t id);
/* Nobody needs its bytes any more. */
void outbox_recycle(struct outbox *outbox, uint64_t id);
/* A download that is under way can go on. */
void outbox_remove(struct outbox *outbox, uint64_t id);
/* Gives back the room of recycled files, if none has been wanted since the last call. */
void outbox_tick(struct outbox *outbox);
