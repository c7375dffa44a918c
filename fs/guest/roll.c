#include "roll.h"

#include <endian.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#include "outbox.h"

#define BODY_FRAME (64UL << 10)
#define LONGEST_KEPT_REPLY (8UL << 10)
#define REPLY_LIFE 15.0 /* Seconds. */

struct entry {
	struct list link;
	struct errand errand;
	double answered; /* 0 while it is being served. */
	/* The reply's frame, if it is short and says everything. */
	struct buf reply;
};

struct roll {
	struct dispatch *dispatch;
	struct stream *stream;
	struct outbox *outbox;

	pthread_mutex_t lock;
	struct list entries;
	/* The highest ID so far, and the lower ones that were awaited then, in rising order. */
	uint64_t horizon;
	struct buf awaited;
	uint64_t floor;
};

struct roll *roll_new(struct dispatch *dispatch, struct stream *stream, struct outbox *outbox)
{
	struct roll *roll = NEW(struct roll);

	*roll = (struct roll){ .dispatch = dispatch, .stream = stream, .outbox = outbox };
	pthread_mutex_init(&roll->lock, NULL);
	list_init(&roll->entries);
	return roll;
}

static void forget(struct roll *roll, struct entry *entry)
{
	if (entry->errand.in_outbox && entry->errand.call.cancelled)
		outbox_recycle(roll->outbox, entry->errand.id);
	else if (entry->errand.in_outbox)
		outbox_remove(roll->outbox, entry->errand.id);
	list_remove(&entry->link);
	errand_free(&entry->errand);
	buf_free(&entry->reply);
	free(entry);
}

void roll_free(struct roll *roll)
{
	LIST_EACH(entry, &roll->entries, struct entry, link)
		forget(roll, entry);
	buf_free(&roll->awaited);
	free(roll);
}

static int compare_ids(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

static bool is_dead(const struct roll *roll, uint64_t id)
{
	size_t count = roll->awaited.length / sizeof(id);

	if (id < roll->floor)
		return true;
	return id < roll->horizon &&
	       !(count && bsearch(&id, roll->awaited.data, count, sizeof(id), compare_ids));
}

bool roll_is_dead(struct roll *roll, uint64_t id)
{
	LOCKED(&roll->lock);
	return is_dead(roll, id);
}

static void bury_the_dead(struct roll *roll)
{
	LIST_EACH(entry, &roll->entries, struct entry, link) {
		if (!is_dead(roll, entry->errand.id))
			continue;
		call_cancel(&entry->errand.call);
		if (entry->answered)
			forget(roll, entry);
	}
}

void roll_raise_floor(struct roll *roll, uint64_t id)
{
	LOCKED(&roll->lock);
	roll->floor = MAX(roll->floor, id);
	bury_the_dead(roll);
}

static void move_horizon(struct roll *roll, uint64_t id, struct wire_bytes awaited)
{
	struct wire distances = wire_reader(awaited.data, awaited.length);

	roll->horizon = id;
	buf_truncate(&roll->awaited, 0);
	while (wire_has_more(&distances)) {
		uint64_t earlier = id - wire_number(&distances, 0, id);
		buf_add(&roll->awaited, &earlier, sizeof(earlier));
	}
	bury_the_dead(roll);
}

/* False if the request is dead, or has come before. */
static bool enrol(struct roll *roll, struct entry *entry, const struct request_head *head)
{
	uint64_t id = entry->errand.id;

	/* What it said any sooner would go to nobody. */
	stream_await(roll->stream, head->stream);

	LOCKED(&roll->lock);
	if (id > roll->horizon)
		move_horizon(roll, id, head->awaited);
	if (is_dead(roll, id))
		return false;
	LIST_EACH(other, &roll->entries, struct entry, link)
		if (other->errand.id == id)
			return false;
	list_append(&roll->entries, &entry->link);
	return true;
}

static bool read_head(struct errand *errand, struct buf *bytes, struct request_head *head)
{
	struct seal seal;

	if (errand_read(errand, &seal, sizeof(seal)) < 0)
		return false;

	size_t length = le64toh(seal.head_length);
	if (length > MIN(LONGEST_HEAD, errand->body_left) ||
	    errand_read(errand, buf_reserve(bytes, length), length) < 0 ||
	    wire_hash(bytes->data, length, errand->id) != le64toh(seal.head_hash))
		return false;

	errand->arguments = wire_reader(bytes->data, length);
	wire_request_head(&errand->arguments, head);
	errand->inline_limit = head->inline_limit;
	errand->least_gain = head->least_gain;
	return !errand->arguments.broken;
}

static int send_body(struct errand *errand, uint64_t generation)
{
	char buffer[BODY_FRAME];
	int r = 0;

	for (uint64_t done = 0; done < errand->length && r == 0; done += BODY_FRAME) {
		struct wire_bytes bytes = { buffer, MIN(errand->length - done, BODY_FRAME) };
		if (errand->spilled < 0)
			bytes.data = errand->kept.data + done;
		else if (pread_all(errand->spilled, buffer, bytes.length, (off_t)done) < 0)
			return -EIO;
		if (errand->call.cancelled)
			return -ECANCELED;
		r = stream_send(errand->stream, generation,
				(struct frame){ FRAME_BODY, errand->id, bytes });
	}
	return r;
}

static void encode_reply(const struct errand *errand, int result, struct buf *out)
{
	struct reply reply = {
		.error = -result,
		.why = errand->call.why,
		.head = { errand->reply.data, errand->reply.length },
		.outbox_length = errand->in_outbox ? errand->length : 0,
		.unpacked_length = errand->unpacked_length,
	};

	wire_reply(WIRE_WRITER(out), &reply);
}

/* An empty reply says that the request must be made again. */
static int send_reply(struct roll *roll, uint64_t generation, uint64_t id, const struct buf *reply)
{
	enum frame_type type = reply->length ? FRAME_REPLY : FRAME_AGAIN;

	return stream_send(roll->stream, generation,
			   (struct frame){ type, id, { reply->data, reply->length } });
}

static void answer(struct roll *roll, struct entry *entry, int result)
{
	struct errand *errand = &entry->errand;
	uint64_t id = errand->id, generation = stream_generation(roll->stream);
	AUTO_BUF reply = { 0 };

	if (result == 0)
		result = errand_pack(errand);
	if (result < 0)
		errand_rewind(errand, 0);
	if (errand->subscribed && errand->generation != generation)
		result = -EAGAIN; /* Some of its news may have been lost. */

	bool has_body = errand->length && !errand->in_outbox;
	bool repeatable = !has_body && !errand->subscribed;
	if (result != -EAGAIN && (!has_body || send_body(errand, generation) == 0))
		encode_reply(errand, result, &reply);
	errand_free(errand);

	/* From here on a new stream hears of it through roll_repeat(). */
	{
		LOCKED(&roll->lock);
		if (errand->call.cancelled) {
			forget(roll, entry);
			return;
		}
		if (repeatable && reply.length <= LONGEST_KEPT_REPLY)
			buf_add(&entry->reply, reply.data, reply.length);
		entry->answered = monotonic_now();
	}
	if (send_reply(roll, generation, id, &reply) == 0)
		return;
	if (!repeatable)
		buf_truncate(&reply, 0);
	send_reply(roll, stream_generation(roll->stream), id, &reply);
}

bool roll_serve(struct roll *roll, int fd, uint64_t id, uint64_t length)
{
	struct entry *entry = NEW(struct entry);
	struct errand *errand = &entry->errand;
	struct request_head head;
	AUTO_BUF bytes = { 0 };

	*errand = ERRAND_INIT;
	errand->id = id;
	errand->body = fd;
	errand->body_left = length;
	errand->stream = roll->stream;
	errand->outbox = roll->outbox;
	if (!read_head(errand, &bytes, &head) || !enrol(roll, entry, &head)) {
		free(entry);
		return false;
	}
	if (head.kind == REQUEST_GOODBYE)
		return true;

	int result = dispatch_serve(roll->dispatch, head.kind, errand);
	/* An upload into a pipe fails unless it is read to its end, which would hide the result. */
	if (result < 0 && result != -EAGAIN)
		errand_skip(errand, errand->body_left);
	answer(roll, entry, result);
	return false;
}

void roll_acknowledge(struct roll *roll, uint64_t id)
{
	AUTO_BUF reply = { 0 };

	encode_reply(&ERRAND_INIT, 0, &reply);
	send_reply(roll, stream_generation(roll->stream), id, &reply);
}

/* The lowest ID above `after` that has been answered, with a copy of its reply; or 0. */
static uint64_t next_answered(struct roll *roll, uint64_t after, struct buf *reply)
{
	const struct entry *next = NULL;

	LOCKED(&roll->lock);
	LIST_EACH(entry, &roll->entries, struct entry, link)
		if (entry->answered && entry->errand.id > after &&
		    (!next || entry->errand.id < next->errand.id))
			next = entry;
	if (!next)
		return 0;
	buf_truncate(reply, 0);
	buf_add(reply, next->reply.data, next->reply.length);
	return next->errand.id;
}

void roll_repeat(struct roll *roll, uint64_t generation)
{
	AUTO_BUF reply = { 0 };

	for (uint64_t id = 0; (id = next_answered(roll, id, &reply));)
		send_reply(roll, generation, id, &reply);
}

void roll_tick(struct roll *roll)
{
	double now = monotonic_now();
	AUTO_BUF busy = { 0 };

	{
		LOCKED(&roll->lock);
		LIST_EACH(entry, &roll->entries, struct entry, link) {
			if (entry->answered && now - entry->answered > REPLY_LIFE)
				forget(roll, entry);
			else if (!entry->answered && !entry->errand.subscribed)
				wire_u64(WIRE_WRITER(&busy), &entry->errand.id);
		}
	}
	if (busy.length)
		stream_send(roll->stream, stream_generation(roll->stream),
			    (struct frame){ FRAME_BUSY, 0, { busy.data, busy.length } });
}

bool roll_is_serving(struct roll *roll)
{
	LOCKED(&roll->lock);
	LIST_EACH(entry, &roll->entries, struct entry, link)
		if (!entry->answered)
			return true;
	return false;
}
