/* TCP connections to the sandbox's loopback.
 *
 * All of a mount's connections share a trunk: a row of numbered batches in each direction, each a
 * row of records. A batch is kept until the other end has it, so a cut loses nothing. An end takes
 * every batch at once, since it has promised room for the data (circuit.h), and so no connection
 * can hold up another.
 *
 *	REQUEST_PORTS_BEGIN   ends any earlier trunk. The reply is the new one's token.
 *	REQUEST_PORTS_SEND    a trunk_head, and a batch as the body. It waits for those before it.
 *	REQUEST_PORTS_FOLLOW  a trunk_head. Each piece of news is the next batch.
 *
 * A token that the guest does not know is ESTALE.
 *
 * Threads: these are plain values. */
#pragma once

#include <e2bfs/wire/codec.h>

#define MOST_CONNECTIONS 256
#define LONGEST_BATCH (1UL << 20)
/* The guest reads from no socket while it keeps this much, as batch_cost() counts. */
#define MOST_UNCONFIRMED (3UL << 20)

/* The room that each end has for a connection, however many there are. */
#define GUEST_WINDOW (16UL << 10)
#define MOUNT_WINDOW (64UL << 10)
#define LARGEST_WINDOW (4UL << 20)

struct trunk_head {
	uint64_t token;
	uint64_t received; /* How many of the guest's batches have arrived. */
	uint64_t number;   /* Of the batch in the body, from 0. */
};

void wire_trunk_head(struct wire *wire, struct trunk_head *head);

static inline size_t batch_cost(size_t length)
{
	return length + 256;
}

enum record_type {
	RECORD_OPEN,  /* To the guest alone. Its answer is the first credit, or an end. */
	RECORD_CLOSE, /* To the guest alone. What was sent before is still delivered. */
	RECORD_DATA,
	RECORD_CREDIT, /* That many more bytes may be sent. */
	RECORD_YIELD,  /* That much credit will not be used. */
	RECORD_END,    /* No more data follows, for that reason if there is an error. */
	RECORD_DEAF,   /* From the guest alone: the socket takes no more. */
};

struct record {
	enum record_type type;
	uint64_t connection; /* Records for one that is unknown are ignored. */
	union {
		unsigned port;
		struct wire_bytes data;
		size_t count;
		int error;
	};
};

void wire_record(struct wire *wire, struct record *record);
void record_add(struct buf *batch, struct record record);
