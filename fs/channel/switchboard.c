#include "switchboard.h"

#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/net/gzip.h>

#include "start.h"

/* All in seconds. */
#define LINGER 3.0
#define LOST_AFTER (5 * HEARTBEAT_INTERVAL)
#define LONGEST_BACKLOG 45.0

#define MOST_SWELLING 8 /* One part in so many. */
#define BULKY_NEWS (16UL << 10)

enum stream_state {
	STREAM_NONE,
	STREAM_STARTING,
	STREAM_OPEN,
};

struct switchboard {
	struct channel *channel;
	struct envd *envd;
	struct workers *workers;
	atomic_bool closing, distrusted;
	atomic_uint demand;
	_Atomic double last_demand;

	/* The stream's thread alone uses these. */
	struct call call;
	struct buf unparsed;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	enum stream_state state;
	uint64_t streams_ended;
	int ending; /* How the last one did. */
	char why[sizeof(((struct call *)0)->why)];
	double patience, last_body, last_bulky_news;

	uint64_t greeting, incarnation;
	char *mailboxes[MOST_MAILBOXES];
	struct list lines;
	uint64_t last_id;
	unsigned lost_in_a_row;
};

static void end_line(struct line *line, int result, const char *why)
{
	if (line->ended)
		return;
	line->result = result;
	line->why = xstrdup(why);
	line->ended = monotonic_now();
	pthread_cond_signal(&line->changed);
}

static int nonsense(struct switchboard *board)
{
	return fail(&board->call, -EPROTO, "what e2bfs-guest says makes no sense");
}

static void learn_user(struct guest_user *user, const struct hello *hello)
{
	struct wire groups = wire_reader(hello->groups.data, hello->groups.length);

	*user = (struct guest_user){
		.name = xstrdup(hello->user),
		.uid = hello->uid,
		.gid = hello->gid,
		.groups = xcalloc(hello->groups.length, sizeof(gid_t)),
		.home = xstrdup(hello->home),
	};
	while (wire_has_more(&groups))
		user->groups[user->group_count++] = (gid_t)wire_number(&groups, 0, UINT32_MAX);
}

static int on_hello(struct switchboard *board, struct wire *wire)
{
	struct hello hello;

	wire_hello(wire, &hello);
	if (!wire_is_done(wire) || board->state != STREAM_STARTING)
		return nonsense(board);

	if (!board->incarnation) {
		learn_user(&board->channel->user, &hello);
		board->channel->spool = xstrdup(hello.spool);
	}
	if (!board->incarnation || hello.incarnation != board->greeting)
		board->incarnation++;
	board->greeting = hello.incarnation;
	for (size_t i = 0; i < MOST_MAILBOXES; i++) {
		free(board->mailboxes[i]);
		board->mailboxes[i] = *hello.mailboxes[i] ? xstrdup(hello.mailboxes[i]) : NULL;
	}

	/* A new process finds what was uploaded while there was none. */
	LIST_EACH(line, &board->lines, struct line, link) {
		if (line->incarnation && line->incarnation != board->incarnation)
			end_line(line, -EAGAIN, "e2bfs-guest was started again");
		line->incarnation = board->incarnation;
		line->last_sign = monotonic_now();
	}
	board->state = STREAM_OPEN;
	pthread_cond_broadcast(&board->changed);
	return 0;
}

static struct line *find_line(struct switchboard *board, uint64_t id)
{
	LIST_EACH(line, &board->lines, struct line, link)
		if (line->id == id)
			return line->ended ? NULL : line;
	return NULL;
}

static int on_busy(struct switchboard *board, struct wire *wire)
{
	while (wire_has_more(wire)) {
		struct line *line = find_line(board, wire_number(wire, 0, UINT64_MAX));
		if (line)
			line->last_sign = monotonic_now();
	}
	return wire->broken ? nonsense(board) : 0;
}

static void on_news(struct switchboard *board, struct line *line, struct wire_bytes news)
{
	const struct question *question = line->question;
	int r = 0;

	line->subscribed = line->in_callback = true;
	if (news.length >= BULKY_NEWS)
		board->last_bulky_news = line->last_sign = monotonic_now();
	if (news.length) {
		UNLOCKED(&board->lock);
		r = question->news(question->context, news.data, news.length);
	}
	line->in_callback = false;
	if (r < 0)
		end_line(line, r, "");
	pthread_cond_signal(&line->changed);
}

static int on_packed_news(struct switchboard *board, struct line *line, struct wire *wire)
{
	size_t length = wire_number(wire, 0, LONGEST_FRAME);
	AUTO_BUF news = { 0 };

	if (wire->broken || !inflate_exactly(wire->at, wire->end - wire->at, length, &news))
		return nonsense(board);
	on_news(board, line, (struct wire_bytes){ news.data, news.length });
	return 0;
}

static void refuse_length(struct line *line)
{
	end_line(line, -EMSGSIZE, "e2bfs-guest sends more than it was asked for");
}

/* Samples can mislead, and a body that does not shrink is a little longer when it is packed. */
static size_t packed_limit(const struct line *line)
{
	size_t limit = line->question->limit;

	return limit < SHORTEST_PACKED ? limit : limit + limit / MOST_SWELLING;
}

static void on_body(struct switchboard *board, struct line *line, struct wire_bytes bytes)
{
	if (bytes.length > packed_limit(line) - line->answer->body.length) {
		refuse_length(line);
		return;
	}
	buf_add(&line->answer->body, bytes.data, bytes.length);
	if (line->question->tally)
		line->question->tally->bytes += bytes.length;
	board->last_body = line->last_sign = monotonic_now();
}

static int on_reply(struct switchboard *board, struct line *line, struct wire *wire)
{
	struct reply reply;

	wire_reply(wire, &reply);
	if (!wire_is_done(wire) || (reply.outbox_length && line->answer->body.length))
		return nonsense(board);
	size_t sent = MAX(reply.outbox_length, line->answer->body.length);
	size_t true_length = reply.unpacked_length ? reply.unpacked_length : sent;
	if (sent > packed_limit(line) || true_length > line->question->limit) {
		refuse_length(line);
		return 0;
	}

	buf_add(&line->answer->head, reply.head.data, reply.head.length);
	line->answer->incarnation = board->incarnation;
	line->answer->refused = reply.error != 0;
	line->outbox_length = reply.outbox_length;
	line->unpacked_length = reply.unpacked_length;
	board->lost_in_a_row = 0;
	end_line(line, -reply.error, reply.why);
	return 0;
}

static int on_frame(struct switchboard *board, const struct frame *frame)
{
	struct wire wire = wire_reader(frame->content.data, frame->content.length);

	LOCKED(&board->lock);
	if (frame->type == FRAME_HELLO)
		return on_hello(board, &wire);
	if (board->state != STREAM_OPEN)
		return nonsense(board);
	if (frame->type == FRAME_BUSY)
		return on_busy(board, &wire);

	struct line *line = find_line(board, frame->id);
	if (!line)
		return 0;
	if (frame->type == FRAME_REPLY)
		return on_reply(board, line, &wire);
	if (frame->type == FRAME_PACKED_NEWS && line->question->news)
		return on_packed_news(board, line, &wire);
	if (frame->type == FRAME_BODY)
		on_body(board, line, frame->content);
	else if (frame->type == FRAME_NEWS && line->question->news)
		on_news(board, line, frame->content);
	else
		end_line(line, -EAGAIN, "a request or its reply was cut short");
	return 0;
}

static int receive(void *context, const char *bytes, size_t length)
{
	struct switchboard *board = context;
	struct buf *unparsed = &board->unparsed;
	size_t done = 0;
	int r = 0;

	buf_add(unparsed, bytes, length);
	while (r == 0) {
		struct frame frame;
		ssize_t taken = frame_parse(unparsed->data + done, unparsed->length - done, &frame);
		if (taken == 0)
			break;
		r = taken < 0 ? nonsense(board) : on_frame(board, &frame);
		done += MAX(taken, 0);
	}
	buf_consume(unparsed, done);
	return r;
}

static bool is_unwanted(struct call *call)
{
	const struct switchboard *board = CONTAINER_OF(call, struct switchboard, call);

	return board->distrusted ||
	       (!board->demand && monotonic_now() - board->last_demand > LINGER);
}

static uint64_t oldest_awaited(const struct switchboard *board)
{
	const struct line *oldest = LIST_FRONT(&board->lines, struct line, link);

	return oldest ? oldest->id : board->last_id + 1;
}

static void run_stream(void *context)
{
	struct switchboard *board = context;

	LOCKED(&board->lock);
	const struct start start = {
		.envd = board->envd,
		.pace = &board->channel->upload_pace,
		.mount_id = board->channel->mount_id,
		.stream = board->streams_ended + 1,
		.oldest_awaited = oldest_awaited(board),
		.has_worked = board->incarnation != 0,
		.receive = receive,
		.context = board,
	};
	int r;

	board->call = (struct call){
		.abandoned = is_unwanted,
		.stop = &board->closing,
		.patience = board->patience,
	};
	{
		UNLOCKED(&board->lock);
		r = start_guest(&board->call, &start);
		buf_free(&board->unparsed);
	}
	if (r == -EINTR)
		r = fail(&board->call, -EAGAIN, "e2bfs-guest does not answer");

	board->state = STREAM_NONE;
	board->streams_ended++;
	board->ending = r;
	snprintf(board->why, sizeof(board->why), "%s", board->call.why);
	LIST_EACH(line, &board->lines, struct line, link) {
		if (r != -EAGAIN || line->question->news || line->answer->body.length ||
		    line->piping)
			end_line(line, r, board->why);
		pthread_cond_signal(&line->changed);
	}
	pthread_cond_broadcast(&board->changed);
}

static void want_stream(struct call *call, struct switchboard *board)
{
	if (board->state != STREAM_NONE)
		return;
	board->state = STREAM_STARTING;
	board->patience = call->patience;
	board->distrusted = false;
	workers_run(board->workers, run_stream, board);
}

static void end_demand(struct switchboard *board)
{
	board->last_demand = monotonic_now();
	board->demand--;
}

static int try_to_connect(struct call *call, struct switchboard *board)
{
	LOCKED(&board->lock);
	uint64_t ended = board->streams_ended;
	int r = 0;

	want_stream(call, board);
	while (r == 0 && board->state != STREAM_OPEN && board->streams_ended == ended)
		r = call_wait(call, &board->changed, &board->lock);
	if (r < 0 || board->state == STREAM_OPEN)
		return r;
	return fail(call, board->ending, "%s", board->why);
}

int switchboard_connect(struct retry *retry, struct switchboard *board)
{
	int r;

	board->demand++;
	do
		r = try_to_connect(retry->call, board);
	while (retry_again(retry, &r));
	end_demand(board);
	return r;
}

bool switchboard_is_connected(struct switchboard *board)
{
	LOCKED(&board->lock);
	return board->state == STREAM_OPEN;
}

void switchboard_await_end(struct call *call, struct switchboard *board)
{
	int r = 0;

	LOCKED(&board->lock);
	while (r == 0 && board->state != STREAM_NONE)
		r = call_wait(call, &board->changed, &board->lock);
}

char *switchboard_mailbox(struct switchboard *board, size_t which)
{
	LOCKED(&board->lock);
	return board->mailboxes[which] ? xstrdup(board->mailboxes[which]) : NULL;
}

void line_open(struct call *call, struct switchboard *board, struct line *line, struct buf *awaited)
{
	pthread_cond_init(&line->changed, NULL);
	board->demand++;

	LOCKED(&board->lock);
	line->id = ++board->last_id;
	line->stream = board->streams_ended + 1;
	line->incarnation = board->state == STREAM_OPEN ? board->incarnation : 0;
	LIST_EACH(other, &board->lines, struct line, link)
		wire_number(WIRE_WRITER(awaited), line->id - other->id, UINT64_MAX);
	list_append(&board->lines, &line->link);
	want_stream(call, board);
}

/* A heartbeat may be stuck behind the bodies of other replies, or behind news. Since news need
 * never end, it is an excuse for only so long. */
static bool is_lost(const struct switchboard *board, const struct line *line)
{
	double limit = LOST_AFTER + (line->subscribed ? LONGEST_SUBSCRIPTION : 0);
	double last_sign = MAX(line->last_sign, board->last_body);
	double excused = MIN(board->last_bulky_news, last_sign + LONGEST_BACKLOG);

	return board->state == STREAM_OPEN && monotonic_now() - MAX(last_sign, excused) > limit;
}

/* 0 once the line has ended, or -EAGAIN if the stream has. */
static int await_on_stream(struct retry *retry, struct switchboard *board, struct line *line)
{
	LOCKED(&board->lock);
	uint64_t ended = board->streams_ended;
	double began = line->last_sign = monotonic_now();
	int r = 0;

	if (!line->ended)
		want_stream(retry->call, board);
	while (r == 0 && !line->ended && board->streams_ended == ended) {
		r = call_wait(retry->call, &line->changed, &board->lock);
		if (line->subscribed || line->last_sign > began + HEARTBEAT_INTERVAL)
			retry_progress(retry);
		if (!line->ended && is_lost(board, line)) {
			end_line(line, -EAGAIN, "e2bfs-guest does not answer");
			board->distrusted = ++board->lost_in_a_row > 1;
		}
	}
	if (line->ended)
		return 0;
	if (r < 0)
		return r;
	return fail(retry->call, -EAGAIN, "%s", board->why);
}

int line_await(struct retry *retry, struct switchboard *board, struct line *line)
{
	int r;

	do {
		r = await_on_stream(retry, board, line);
		if (r == -EAGAIN && line->question->tally)
			line->question->tally->retries++;
	} while (retry_again(retry, &r));

	if (r < 0)
		return r;
	return line->result < 0 ? fail(retry->call, line->result, "%s", line->why) : 0;
}

void line_close(struct switchboard *board, struct line *line)
{
	LOCKED(&board->lock);
	while (line->in_callback)
		pthread_cond_wait(&line->changed, &board->lock);
	list_remove(&line->link);
	free(line->why);
	pthread_cond_destroy(&line->changed);
	end_demand(board);
}

struct switchboard *switchboard_new(struct channel *channel, struct envd *envd)
{
	struct switchboard *board = NEW(struct switchboard);

	board->channel = channel;
	board->envd = envd;
	board->workers = workers_new();
	pthread_mutex_init(&board->lock, NULL);
	pthread_cond_init(&board->changed, NULL);
	list_init(&board->lines);
	return board;
}

void switchboard_free(struct switchboard *board)
{
	board->closing = true;
	workers_free(board->workers);
	for (size_t i = 0; i < MOST_MAILBOXES; i++)
		free(board->mailboxes[i]);
	free(board);
}
