/* One end of a connection on a trunk (ports.h): the data that has come, and the credit both ways.
 *
 * An end promises room for half a second's worth of what its reader has lately taken, so a fast
 * link is kept full, and a slow link or reader has little waiting. Past the base, that room comes
 * from a pool, of which no connection gets all.
 *
 * Threads: all circuits of one pool need one lock. */
#pragma once

#include <e2bfs/base/list.h>
#include <e2bfs/wire/ports.h>

/* What the circuits of one end share. */
struct circuit_pool {
	size_t base, peer_base, free;
	struct buf *batch; /* Where their records go. */
};

struct circuit {
	uint64_t id;
	size_t credit; /* What may be sent now. */
	size_t queued; /* What has come, and not been taken. */
	bool ended;    /* No more will come. */
	int error;     /* Why, or 0. */

	/* Private. */
	struct circuit_pool *pool;
	struct list chunks;
	size_t promised, borrowed;
	double lately_taken, last_taken, last_sent;
};

void circuit_init(struct circuit *circuit, struct circuit_pool *pool, uint64_t id);
/* Drops what is queued, and gives back its room. Only another drop may follow. */
void circuit_drop(struct circuit *circuit);

/* Gives the other end its first credit. */
void circuit_invite(struct circuit *circuit);
/* Acts on data, credit, a yield or the end. False for any other record, or a broken promise. */
bool circuit_receive(struct circuit *circuit, const struct record *record);

/* The first of the queued bytes, borrowed; and how many of those are done with. */
struct wire_bytes circuit_peek(const struct circuit *circuit);
void circuit_take(struct circuit *circuit, size_t length);

/* Within the credit. */
void circuit_send(struct circuit *circuit, const void *bytes, size_t length);
/* Hands back the credit of a connection that has fallen silent, so that others can have it. */
void circuit_tick(struct circuit *circuit);
