/* The mount's end of the trunk (e2bfs/wire/ports.h): batches go and come, once and in order, across
 * cuts. It begins when there is something to send, and ends a little after the last connection.
 *
 * Threads: hold the owner's lock, which the hooks get too, for all but trunk_new() and
 * trunk_free(). */
#pragma once

#include <e2bfs/channel/channel.h>

struct trunk;

struct trunk_hooks {
	/* A batch has come. False if it makes no sense. */
	bool (*receive)(void *context, struct wire *records);
	/* trunk_has_room() may have become true. */
	void (*drained)(void *context);
	/* Every ten seconds or so. */
	void (*tick)(void *context);
	/* All its connections are lost, with the records that wait. The next push begins anew. */
	void (*ended)(void *context, int error, const char *why);
	void *context;
};

/* Borrows the channel and the lock. */
struct trunk *trunk_new(struct channel *channel, pthread_mutex_t *lock, struct trunk_hooks hooks);
/* Delivers what waits, for as long as bytes move. */
void trunk_free(struct trunk *trunk);

/* Add records to this, and then push. It is always the same buffer. */
struct buf *trunk_batch(struct trunk *trunk);
void trunk_push(struct trunk *trunk);
/* Whether the batch should take more data. */
bool trunk_has_room(const struct trunk *trunk);

/* Says whether there are any connections. */
void trunk_set_needed(struct trunk *trunk, bool needed);
