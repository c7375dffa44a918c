#include "stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>

#include <e2bfs/base/thread.h>

#define LOOK_MILLISECONDS 20
/* envd makes an event of each read, so a frame's last bytes should not wait for one of their own.
 */
#define PIPE_SIZE (256 << 10)
#define LONGEST_WAIT 1.0 /* Seconds. */

struct stream {
	pthread_mutex_t lock;
	int output, connection;
	atomic_ullong generation, number;
	pthread_cond_t replaced;
	/* A listener that is stranded stalls the pipe for good, so its writer must give way. */
	atomic_uint replacing;
};

struct stream *stream_new(void)
{
	struct stream *stream = NEW(struct stream);

	pthread_mutex_init(&stream->lock, NULL);
	pthread_cond_init(&stream->replaced, NULL);
	stream->output = stream->connection = -1;
	return stream;
}

static void hang_up(struct stream *stream)
{
	closep(&stream->output);
	closep(&stream->connection);
	stream->output = stream->connection = -1;
	stream->generation++;
}

void stream_free(struct stream *stream)
{
	hang_up(stream);
	free(stream);
}

static int write_whole(struct stream *stream, const struct buf *bytes)
{
	struct pollfd room = { .fd = stream->output, .events = POLLOUT };

	for (size_t done = 0; done < bytes->length;) {
		ssize_t count = write(stream->output, bytes->data + done, bytes->length - done);
		if (count >= 0) {
			done += count;
		} else if (errno == EAGAIN && !stream->replacing) {
			poll(&room, 1, LOOK_MILLISECONDS);
		} else {
			hang_up(stream);
			return -EPIPE;
		}
	}
	return 0;
}

uint64_t stream_replace(struct stream *stream, uint64_t number, int output, int connection,
			const struct buf *opening)
{
	if (number < stream->number) {
		closep(&output);
		closep(&connection);
		return 0;
	}

	stream->replacing++;
	LOCKED(&stream->lock);
	stream->replacing--;

	hang_up(stream);
	stream->output = output;
	stream->connection = connection;
	if (output >= 0) {
		fcntl(output, F_SETFL, O_NONBLOCK);
		fcntl(output, F_SETPIPE_SZ, PIPE_SIZE);
	}
	write_whole(stream, opening);
	stream->number = number;
	pthread_cond_broadcast(&stream->replaced);
	return stream->generation;
}

void stream_await(struct stream *stream, uint64_t number)
{
	double give_up = monotonic_now() + LONGEST_WAIT;

	if (stream->number >= number)
		return;

	LOCKED(&stream->lock);
	while (stream->number < number && monotonic_now() < give_up)
		cond_wait_for(&stream->replaced, &stream->lock, give_up - monotonic_now());
}

uint64_t stream_generation(struct stream *stream)
{
	return stream->generation;
}

void stream_end(struct stream *stream)
{
	stream_replace(stream, stream->number, -1, -1, &(struct buf){ 0 });
}

int stream_send(struct stream *stream, uint64_t generation, struct frame frame)
{
	AUTO_BUF bytes = { 0 };

	frame_add(&bytes, frame);
	LOCKED(&stream->lock);
	if (stream->generation != generation || stream->output < 0)
		return -EPIPE;
	return write_whole(stream, &bytes);
}
