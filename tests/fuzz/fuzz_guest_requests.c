/* Plays the input as what e2bfs sends: as each message, and as a row of requests, whose replies
 * must be sound frames. A handler that only repeats its input stands in for the real ones. */
#include "round_trip.h"

#include <endian.h>
#include <sys/mman.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/commands.h>
#include <e2bfs/wire/deltas.h>
#include <e2bfs/wire/events.h>
#include <e2bfs/wire/looks.h>
#include <e2bfs/wire/ports.h>
#include <e2bfs/wire/reads.h>

#include "../../fs/guest/roll.h"

static uint64_t served; /* A bit for each ID. */

int dispatch_serve(struct dispatch *dispatch, enum request_kind kind, struct errand *errand)
{
	char body[UINT8_MAX];
	size_t length = MIN(errand->body_left, sizeof(body));

	expect(kind < REQUEST_KINDS && !(served & 1ULL << errand->id));
	served |= 1ULL << errand->id;
	buf_add(&errand->reply, errand->arguments.at, errand->arguments.end - errand->arguments.at);
	return errand_read(errand, body, length) ?: errand_add(errand, body, length);
}

static void serve(struct roll *roll, uint64_t id, const void *opening, size_t opening_length,
		  const void *rest, size_t length)
{
	AUTO_CLOSE int fd = memfd_create("request", 0);

	expect(pwrite_all(fd, opening, opening_length, 0) == 0);
	expect(pwrite_all(fd, rest, length, (off_t)opening_length) == 0);
	roll_serve(roll, fd, id, opening_length + length);
}

/* Three bytes give each its ID, its length and that of its head, and it is sealed to match. */
static void serve_sealed(struct roll *roll, const uint8_t *data, size_t size)
{
	for (size_t at = 3; at <= size;) {
		uint64_t id = data[at - 3] % 63 + 1;
		size_t length = MIN(data[at - 2], size - at), head = MIN(data[at - 1], length);
		struct seal seal = { htole64(head), htole64(wire_hash(data + at, head, id)) };

		serve(roll, id, &seal, sizeof(seal), data + at, length);
		at += length + 3;
	}
}

static void check_frames(int output)
{
	size_t length = lseek(output, 0, SEEK_END);
	AUTO_FREE char *bytes = xmalloc(length + 1);
	struct frame frame;

	expect(pread_all(output, bytes, length, 0) == (ssize_t)length);
	for (size_t at = 0; at < length;) {
		ssize_t taken = frame_parse(bytes + at, length - at, &frame);
		expect(taken > 0 && (served & 1ULL << frame.id));
		at += taken;
	}
}

static void play_requests(const uint8_t *data, size_t size)
{
	struct stream *stream = stream_new();
	struct roll *roll = roll_new(NULL, stream, NULL);
	int output = memfd_create("stream", 0);

	served = 0;
	uint64_t generation = stream_replace(stream, UINT64_MAX, output, -1, &(struct buf){ 0 });
	serve(roll, 1, "", 0, data, size);
	serve_sealed(roll, data, size);
	roll_repeat(roll, generation);
	check_frames(output);
	roll_free(roll);
	stream_free(stream);
}

static void play_envelope(const uint8_t *data, size_t size)
{
	struct envelope envelope = { 0 };

	memcpy(&envelope, data, MIN(size, sizeof(envelope)));
	envelope = envelope_close(envelope);
	if (envelope_open(&envelope))
		expect(envelope.length <= envelope.total &&
		       envelope.offset + envelope.length <= envelope.total &&
		       envelope.total < 2 * LONGEST_BODY);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	ROUND_TRIP(struct request_head, wire_request_head, data, size);
	ROUND_TRIP(struct command_start, wire_command_start, data, size);
	ROUND_TRIP(struct command_interest, wire_command_interest, data, size);
	ROUND_TRIP(struct command_removal, wire_command_removal, data, size);
	ROUND_TRIP(struct command_signal, wire_command_signal, data, size);
	ROUND_TRIP(struct command_input, wire_command_input, data, size);
	ROUND_TRIP(struct command_read, wire_command_read, data, size);
	ROUND_TRIP(struct command_keys, wire_command_keys, data, size);
	ROUND_TRIP(struct command_resize, wire_command_resize, data, size);
	ROUND_TRIP(struct trunk_head, wire_trunk_head, data, size);
	ROUND_TRIP(struct look_item, wire_look_item, data, size);
	ROUND_TRIP(struct read_item, wire_read_item, data, size);
	ROUND_TRIP(struct seek, wire_seek, data, size);
	ROUND_TRIP(struct batch_head, wire_batch_head, data, size);
	ROUND_TRIP(struct lock_request, wire_lock_request, data, size);
	ROUND_TRIP(struct change_terms, wire_change_terms, data, size);
	ROUND_TRIP(struct change, wire_change, data, size);
	ROUND_TRIP(struct match, wire_match, data, size);
	ROUND_TRIP(struct offered_piece, wire_offered_piece, data, size);
	ROUND_TRIP(struct watch_request, wire_watch_request, data, size);
	play_envelope(data, size);
	play_requests(data, size);
	return 0;
}
