/* Plays the input as what e2bfs-guest says: as each message, as records for a connection, and as a
 * stream with questions waiting. The program's start and the thread are left out, at link time. */
#include "round_trip.h"

#include <sys/param.h>

#include <e2bfs/base/thread.h>
#include <e2bfs/net/gzip.h>
#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/circuit.h>
#include <e2bfs/wire/commands.h>
#include <e2bfs/wire/deltas.h>
#include <e2bfs/wire/events.h>
#include <e2bfs/wire/looks.h>
#include <e2bfs/wire/reads.h>

#include "../../fs/channel/start.h"
#include "../../fs/channel/switchboard.h"

#define BODY_LIMIT 100

static struct buf stream;
static struct {
	void (*run)(void *context);
	void *context;
} stream_task;

int __wrap_start_guest(struct call *call, const struct start *start);
void __wrap_workers_run(struct workers *workers, void (*task)(void *context), void *context);

void __wrap_workers_run(struct workers *workers, void (*task)(void *context), void *context)
{
	stream_task.run = task;
	stream_task.context = context;
}

int __wrap_start_guest(struct call *call, const struct start *start)
{
	size_t half = stream.length / 2;

	int r = start->receive(start->context, buf_text(&stream), half);
	if (r == 0)
		r = start->receive(start->context, buf_text(&stream) + half, stream.length - half);
	return r < 0 ? r : -ENOEXEC;
}

static int take_news(void *context, const char *bytes, size_t length)
{
	return bytes[length - 1] == 'x' ? -EPROTO : 0;
}

static void play_stream(void)
{
	const struct question questions[] = { { .limit = BODY_LIMIT }, { .news = take_news } };
	struct channel channel = { .link = link_new(&(struct link_config){ .outage = 1 }) };
	struct switchboard *board = switchboard_new(&channel, NULL);
	struct answer answers[COUNT_OF(questions)] = { 0 };
	struct line lines[COUNT_OF(questions)];
	struct call call = { 0 };
	AUTO_BUF awaited = { 0 };

	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		lines[i] = (struct line){ .question = &questions[i], .answer = &answers[i] };
		line_open(&call, board, &lines[i], &awaited);
	}
	stream_task.run(stream_task.context);

	for (size_t i = 0; i < COUNT_OF(lines); i++) {
		struct retry retry = retry_begin(&call, channel.link);
		/* A guest that feigned an interruption or a missing operation would do harm. */
		int r = line_await(&retry, board, &lines[i]);
		expect(r <= 0 && r != -EINTR && r != -ECANCELED && r != -ENOSYS);
		expect(answers[i].body.length + lines[i].outbox_length <= questions[i].limit);
		expect(lines[i].unpacked_length <= questions[i].limit);
		line_close(board, &lines[i]);
		answer_free(&answers[i]);
	}
	switchboard_free(board);
	expect(!channel.user.home ||
	       (*channel.user.home == '/' && !strstr(channel.user.home, "/../")));
	free(channel.spool);
	free(channel.user.name);
	free(channel.user.home);
	free(channel.user.groups);
	link_free(channel.link);
}

/* Chance alone would not get past the hello and the lengths. Two bytes say what each frame is. */
static void frame_it(const uint8_t *data, size_t size)
{
	struct hello hello = { .home = "/home", .spool = "/spool", .mailboxes = { "/box" } };
	AUTO_BUF content = { 0 };

	wire_hello(WIRE_WRITER(&content), &hello);
	frame_add(&stream, (struct frame){ FRAME_HELLO, 0, { content.data, content.length } });
	for (size_t at = 0; at + 2 <= size;) {
		struct wire_bytes bytes = { (const char *)data + at + 2,
					    MIN(data[at + 1], size - at - 2) };
		frame_add(&stream, (struct frame){ data[at] % 8, data[at] / 8 % 4, bytes });
		at += 2 + bytes.length;
	}
}

static void play_records(const uint8_t *data, size_t size)
{
	const size_t room = 300;
	struct wire records = wire_reader(data, size);
	AUTO_BUF batch = { 0 };
	struct circuit_pool pool = { .base = 16, .peer_base = 16, .free = room, .batch = &batch };
	struct circuit circuit;

	circuit_init(&circuit, &pool, 1);
	circuit_invite(&circuit);
	while (wire_has_more(&records)) {
		struct record record = { 0 };
		wire_record(&records, &record);
		if (records.broken || !circuit_receive(&circuit, &record))
			break;
		expect(circuit.queued <= pool.base + room && pool.free <= room);
		expect(circuit.credit <= LARGEST_WINDOW);
		if (circuit.queued && record.connection % 2)
			circuit_take(&circuit, circuit_peek(&circuit).length);
	}
	circuit_drop(&circuit);
	expect(pool.free == room);
}

/* The first byte states the size. */
static void play_packed(const uint8_t *data, size_t size)
{
	AUTO_BUF out = { 0 };

	if (!size)
		return;
	bool exact = inflate_exactly(data + 1, size - 1, data[0], &out);
	expect(out.length == (exact ? data[0] : 0) && out.data[out.length] == '\0');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	ROUND_TRIP(struct hello, wire_hello, data, size);
	ROUND_TRIP(struct reply, wire_reply, data, size);
	ROUND_TRIP(struct command_report, wire_command_report, data, size);
	ROUND_TRIP(struct command_entry, wire_command_entry, data, size);
	ROUND_TRIP(struct record, wire_record, data, size);
	ROUND_TRIP(struct view, wire_view, data, size);
	ROUND_TRIP(struct view_entry, wire_view_entry, data, size);
	ROUND_TRIP(struct xattr, wire_xattr, data, size);
	ROUND_TRIP(struct statvfs, wire_space, data, size);
	ROUND_TRIP(struct other_mount, wire_other_mount, data, size);
	ROUND_TRIP(struct read_result, wire_read_result, data, size);
	ROUND_TRIP(struct lock_reply, wire_lock_reply, data, size);
	ROUND_TRIP(struct outcome, wire_outcome, data, size);
	ROUND_TRIP(struct match_result, wire_match_result, data, size);
	ROUND_TRIP(struct bookmark, wire_bookmark, data, size);
	ROUND_TRIP(struct event, wire_event, data, size);
	ROUND_TRIP(struct path_event, wire_path_event, data, size);
	play_records(data, size);
	play_packed(data, size);

	buf_add(&stream, data, size);
	play_stream();
	buf_free(&stream);
	frame_it(data, size);
	play_stream();
	buf_free(&stream);
	return 0;
}
