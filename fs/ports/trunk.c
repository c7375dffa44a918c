#include "trunk.h"

#include <math.h>
#include <stdio.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/wire/ports.h>

/* Batches on their way at once. One of them is left for small ones, which somebody waits for. */
#define MOST_SENDERS 8
#define SMALL_BATCH (16UL << 10)
#define CONFIRM_AFTER (MOST_UNCONFIRMED / 6)

/* In seconds: how long it stays with no connection, and waits in silence when the mount ends. */
#define LINGER 2.0
#define LAST_SILENCE 2.0

enum trunk_state {
	TRUNK_NONE,
	TRUNK_BEGINNING,
	TRUNK_UP,
	TRUNK_ENDING,
};

struct trunk {
	struct channel *channel;
	struct trunk_hooks hooks;
	struct workers *workers;
	struct call follower;
	atomic_bool stop;
	_Atomic double needed_until;

	pthread_mutex_t *lock;
	pthread_cond_t sender_left;
	enum trunk_state state;
	bool needed;
	struct trunk_head head; /* Of the next batch to send. */
	struct buf batch;
	size_t unconfirmed_cost;
	unsigned senders;
	int error; /* The first failure. */
	char why[sizeof(((struct call *)0)->why)];
};

struct parcel {
	struct trunk *trunk;
	struct trunk_head head;
	struct buf batch;
};

static void break_off(struct trunk *trunk, int error, const char *why)
{
	if (trunk->state == TRUNK_ENDING)
		return;
	trunk->state = TRUNK_ENDING;
	trunk->stop = true;
	trunk->error = error;
	snprintf(trunk->why, sizeof(trunk->why), "%s", why);
}

static void note_need(struct trunk *trunk)
{
	bool busy = trunk->needed || trunk->senders || trunk->batch.length;

	trunk->needed_until = busy ? INFINITY : monotonic_now() + LINGER;
}

/* Makes the next parcel, if one is due. */
static bool pack(struct trunk *trunk, struct parcel *parcel, unsigned other_senders)
{
	bool due = trunk->batch.length || trunk->unconfirmed_cost >= CONFIRM_AFTER;
	unsigned most = MOST_SENDERS - (trunk->batch.length > SMALL_BATCH);

	if (trunk->state != TRUNK_UP || !due || other_senders >= most)
		return false;

	*parcel = (struct parcel){ trunk, trunk->head, trunk->batch };
	trunk->batch = (struct buf){ 0 };
	trunk->head.number++;
	trunk->unconfirmed_cost = 0;
	if (parcel->batch.length >= LONGEST_BATCH)
		trunk->hooks.drained(trunk->hooks.context);
	return true;
}

static int send_parcel(struct call *call, struct parcel *parcel)
{
	AUTO_BUF batch = parcel->batch;
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	wire_trunk_head(WIRE_WRITER(&arguments), &parcel->head);
	const struct question question = {
		.kind = REQUEST_PORTS_SEND,
		.arguments = arguments,
		.body = &(struct iovec){ batch.data, batch.length },
		.body_parts = 1,
	};
	return channel_ask(call, parcel->trunk->channel, &question, &answer);
}

static void run_sender(void *context)
{
	AUTO_FREE struct parcel *parcel = context;
	struct trunk *trunk = parcel->trunk;
	struct call call = { .stop = &trunk->stop };

	LOCKED(trunk->lock);
	do {
		int r;
		{
			UNLOCKED(trunk->lock);
			r = send_parcel(&call, parcel);
		}
		if (r < 0)
			break_off(trunk, r, call_cause(&call, r));
	} while (pack(trunk, parcel, trunk->senders - 1));
	trunk->senders--;
	note_need(trunk);
	pthread_cond_broadcast(&trunk->sender_left);
}

static void start_sender(struct trunk *trunk)
{
	AUTO_FREE struct parcel *parcel = NEW(struct parcel);

	if (!pack(trunk, parcel, trunk->senders))
		return;
	trunk->senders++;
	workers_run(trunk->workers, run_sender, TAKE(parcel));
}

static int on_news(void *context, const char *bytes, size_t length)
{
	struct trunk *trunk = context;
	struct wire records = wire_reader(bytes, length);

	LOCKED(trunk->lock);
	if (!trunk->hooks.receive(trunk->hooks.context, &records)) {
		break_off(trunk, -EPROTO, "what e2bfs-guest says of a connection makes no sense");
		return -EPROTO;
	}
	trunk->head.received++;
	trunk->unconfirmed_cost += batch_cost(length);
	start_sender(trunk);
	return 0;
}

static int begin(struct call *call, struct trunk *trunk)
{
	const struct question question = { .kind = REQUEST_PORTS_BEGIN };
	AUTO_ANSWER answer = { 0 };

	int r = channel_ask(call, trunk->channel, &question, &answer);
	if (r < 0)
		return r;

	struct wire reply = wire_reader(answer.head.data, answer.head.length);
	uint64_t token = wire_number(&reply, 0, UINT64_MAX);
	r = channel_check(call, &reply);

	LOCKED(trunk->lock);
	if (r == 0 && trunk->state == TRUNK_BEGINNING) {
		trunk->head = (struct trunk_head){ .token = token };
		trunk->state = TRUNK_UP;
	}
	return r;
}

static int follow_once(struct retry *retry, struct trunk *trunk)
{
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	{
		LOCKED(trunk->lock);
		wire_trunk_head(WIRE_WRITER(&arguments), &trunk->head);
		trunk->hooks.tick(trunk->hooks.context);
		start_sender(trunk);
	}

	const struct question question = {
		.kind = REQUEST_PORTS_FOLLOW,
		.arguments = arguments,
		.news = on_news,
		.context = trunk,
	};
	return trunk->channel->attempt(retry, trunk->channel, &question, &answer);
}

static bool is_needless(struct call *call)
{
	return monotonic_now() > CONTAINER_OF(call, struct trunk, follower)->needed_until;
}

static void run_follower(void *context)
{
	struct trunk *trunk = context;
	struct call *call = &trunk->follower;

	*call = (struct call){ .abandoned = is_needless, .stop = &trunk->stop };
	struct retry retry = retry_begin(call, trunk->channel->link);
	int r = begin(call, trunk);
	while (r == 0) {
		do
			r = follow_once(&retry, trunk);
		while (retry_again(&retry, &r));
	}

	LOCKED(trunk->lock);
	/* A connection that has come just too late for this trunk can try the next. */
	break_off(trunk, r == -EINTR ? -ESTALE : r, call_cause(call, r));
	while (trunk->senders)
		pthread_cond_wait(&trunk->sender_left, trunk->lock);
	trunk->hooks.ended(trunk->hooks.context, trunk->error, trunk->why);
	buf_free(&trunk->batch);
	trunk->unconfirmed_cost = 0;
	trunk->state = TRUNK_NONE;
}

struct buf *trunk_batch(struct trunk *trunk)
{
	return &trunk->batch;
}

void trunk_push(struct trunk *trunk)
{
	if (!trunk->batch.length)
		return;
	note_need(trunk);
	if (trunk->state == TRUNK_NONE) {
		trunk->state = TRUNK_BEGINNING;
		trunk->stop = false;
		workers_run(trunk->workers, run_follower, trunk);
	}
	start_sender(trunk);
}

bool trunk_has_room(const struct trunk *trunk)
{
	return trunk->batch.length < LONGEST_BATCH;
}

void trunk_set_needed(struct trunk *trunk, bool needed)
{
	trunk->needed = needed;
	note_need(trunk);
}

struct trunk *trunk_new(struct channel *channel, pthread_mutex_t *lock, struct trunk_hooks hooks)
{
	struct trunk *trunk = NEW(struct trunk);

	trunk->channel = channel;
	trunk->hooks = hooks;
	trunk->workers = workers_new();
	trunk->lock = lock;
	pthread_cond_init(&trunk->sender_left, NULL);
	return trunk;
}

void trunk_free(struct trunk *trunk)
{
	struct link_watch watch = { .link = trunk->channel->link, .counts = LINK_DELIVERED };

	pthread_mutex_lock(trunk->lock);
	while (trunk->senders && link_silence(&watch) < LAST_SILENCE)
		cond_wait_for(&trunk->sender_left, trunk->lock, CALL_POLL_INTERVAL);
	break_off(trunk, -ENOTCONN, "the mount has ended");
	pthread_mutex_unlock(trunk->lock);

	workers_free(trunk->workers);
	buf_free(&trunk->batch);
	free(trunk);
}
