/* The framing of Connect's streams: a flags byte, a big-endian length of four, and the payload.
 * Threads: a decoder belongs to one thread at a time. */
#pragma once

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>

#define CONNECT_FRAME_LIMIT (4UL << 20)

struct connect_decoder {
	/* `last` marks the frame that ends the stream. A negative errno ends the decoding. */
	int (*frame)(void *context, bool last, const char *payload, size_t length);
	void *context;

	bool ended;         /* The last frame has come. A stream without one is broken. */
	struct buf partial; /* The caller frees it. */
};

void connect_add_frame(struct buf *stream, const char *payload, size_t length);

/* Takes the stream in pieces of any size. Holds one frame at most. */
int connect_decode(struct call *call, struct connect_decoder *decoder, const char *bytes,
		   size_t length);
