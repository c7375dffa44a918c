/* One direction of one connection: the bytes that are on their way.
 *
 * A segment waits for its turn on the link, travels for half a round trip and is delivered. It
 * counts against the window for another half, until its acknowledgement would be back. */
#pragma once

#include <sys/queue.h>

#include "link.h"

struct segment {
	STAILQ_ENTRY(segment) next;
	double due;  /* Of its delivery, and then of its acknowledgement. */
	size_t size; /* Zero marks the end of the stream. */
	size_t delivered;
	char data[];
};

struct flow {
	struct link *link;
	enum direction direction;
	STAILQ_HEAD(, segment) travelling, unacknowledged;
	size_t in_flight;
	bool blocked;  /* The receiver's socket is full. */
	bool finished; /* The end of the stream has been delivered. */
};

void flow_init(struct flow *flow, struct link *link, enum direction direction);
/* Drops all that is on its way. The flow stays usable. */
void flow_clear(struct flow *flow);

/* Returns what the sender has ready and the window allows, an empty segment at the end of its
 * stream, or NULL if it has nothing yet. The caller sends or frees the segment. */
struct segment *flow_read(const struct flow *flow, int fd);
/* Returns a copy of text, likewise. */
struct segment *segment_from_text(const char *text);
/* Takes the segment and puts it on the link, no sooner than `delay` from now. */
void flow_send(struct flow *flow, struct segment *segment, double delay);
/* Whether the link and the window have room. If not, *wake is brought forward to when they may. */
bool flow_has_room(struct flow *flow, double *wake);

/* Writes what has arrived to fd. A receiver that has gone finishes the flow. */
void flow_deliver(struct flow *flow, int fd, double *wake);
