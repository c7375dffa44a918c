/* Reads, and the parking of those that have nothing yet. A parked read holds no thread; one thread
 * watches them all for signals.
 * Threads: call from any thread. The parking's lock is never held across a call into the tree. */
#pragma once

#include "request.h"

struct read {
	struct request request;
	struct handle *handle;
	const void *object; /* Whose wake it waits for. */
	size_t size;
	off_t offset;
	bool nonblocking;
};

/* Replies, or parks a copy. */
void serve_read(struct read *read);

struct parking *parking_new(void);
/* Fails the parked reads, and waits for those under way. Only wakes may follow. */
void parking_close(struct parking *parking);
void parking_free(struct parking *parking);

/* Has the object's reads made again, on other threads. */
void parking_wake(struct parking *parking, const void *object);
