/* The roll of requests: those that are being served, and those whose replies may yet be needed.
 * Threads: call from any thread. Its lock is never held while a handler runs or a frame is sent. */
#pragma once

#include "dispatch.h"
#include "stream.h"

struct roll;

/* Borrows all three. */
struct roll *roll_new(struct dispatch *dispatch, struct stream *stream, struct outbox *outbox);
/* No request may be under way. */
void roll_free(struct roll *roll);

/* Reads the request of that length from a file or a pipe, serves it and replies. Returns whether
 * it was the goodbye, which is for the caller to act on and then to acknowledge. */
bool roll_serve(struct roll *roll, int fd, uint64_t id, uint64_t length);
void roll_acknowledge(struct roll *roll, uint64_t id);

/* No request below that ID is awaited. */
void roll_raise_floor(struct roll *roll, uint64_t id);
/* Whether e2bfs has said that this one is not awaited. */
bool roll_is_dead(struct roll *roll, uint64_t id);

/* Says again, on a new stream, what may have been lost on the old. */
void roll_repeat(struct roll *roll, uint64_t generation);
/* Sends the heartbeat, and forgets old replies. */
void roll_tick(struct roll *roll);
bool roll_is_serving(struct roll *roll);
