/* The one stream of frames to e2bfs: the output of the process that attached last. Whether anybody
 * hears it cannot be known here.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <e2bfs/wire/mail.h>

struct stream;

struct stream *stream_new(void);
void stream_free(struct stream *stream);

/* Takes the two descriptors: where frames go, and the connection by whose end the attached process
 * knows that it may leave. The opening is written first. Returns the new generation, or 0 for a
 * latecomer whose number is lower than the last. */
uint64_t stream_replace(struct stream *stream, uint64_t number, int output, int connection,
			const struct buf *opening);
/* Waits a moment for the stream of that number, or a later one. */
void stream_await(struct stream *stream, uint64_t number);
uint64_t stream_generation(struct stream *stream);
/* Ends it, so that e2bfs attaches again if it is still there. */
void stream_end(struct stream *stream);

/* Waits while the link is behind. -EPIPE if the stream is not, or no longer, of that generation. */
int stream_send(struct stream *stream, uint64_t generation, struct frame frame);
