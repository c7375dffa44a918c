/* An errand is one request, while it is being served.
 *
 * A handler reads its arguments and perhaps the body, writes the reply's head and body, and returns
 * 0 or a negative errno, with a sentence in the call if that helps. -EAGAIN has e2bfs ask again.
 * Any request may come twice, so it must be harmless to repeat. The call is cancelled once e2bfs no
 * longer awaits the reply, and always before any later request that knows this is started.
 *
 * Threads: an errand belongs to its handler's thread, and handlers run many at once. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/wire/mail.h>

struct outbox;
struct stream;

struct errand {
	struct call call;
	struct wire arguments;
	uint64_t body_left;
	struct buf reply; /* Its head, of half of LONGEST_FRAME at most. */

	/* The rest is for whoever runs the handler. */
	uint64_t id;
	int body; /* A file or a pipe. Borrowed. */
	struct stream *stream;
	struct outbox *outbox; /* Optional. */
	size_t inline_limit;
	unsigned least_gain;

	/* The reply's body is `kept` in memory, until it has `spilled` to a file. */
	struct buf kept;
	int spilled;
	bool in_outbox;
	uint64_t length;
	uint64_t unpacked_length; /* 0 unless it has been packed. */

	_Atomic double subscribed; /* When it first gave news. */
	uint64_t generation;       /* Of the stream that has them. */
};

#define ERRAND_INIT ((struct errand){ .body = -1, .spilled = -1 })
void errand_free(struct errand *errand);

/* Whether the arguments have all been read, and made sense. Else -EPROTO. */
int errand_check_arguments(struct errand *errand);

/* These three take the next bytes of the request's body, and give -EAGAIN if its upload was cut. */
int errand_read(struct errand *errand, void *buffer, size_t length);
int errand_skip(struct errand *errand, uint64_t length);
/* Nothing is written once the call is cancelled, as seen under `guard`, which is optional. */
int errand_write_to(struct errand *errand, int fd, off_t offset, uint64_t length,
		    pthread_mutex_t *guard);

/* These add to the reply's body. The second returns the count, which is short at the file's end. */
int errand_add(struct errand *errand, const void *bytes, size_t length);
ssize_t errand_add_from(struct errand *errand, int fd, off_t offset, size_t length);
/* Takes back all past that length. */
void errand_rewind(struct errand *errand, uint64_t length);

/* For whoever has run the handler: packs the reply's body, if that is worth it. After a failure the
 * body is lost. */
int errand_pack(struct errand *errand);

/* Sends news ahead of the reply, of LONGEST_FRAME at most, and waits while the link is behind. With
 * no bytes, it says only that the request stands: begin with that. -EAGAIN if news may have been
 * lost; the handler must then end. */
int errand_tell(struct errand *errand, const void *bytes, size_t length);
/* Whether a handler that gives news should go on. It must look ten times a second or so. */
bool errand_is_heard(struct errand *errand);
