/* A command's input on its way to the sandbox. One sender at a time uploads what has been written
 * to a file in the spool, which the command's supervisor passes on. */
#include "commands.h"

#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>

#define MOST_WAITING (8UL << 20)
#define DISCARD_PATIENCE 2.0

struct feed {
	struct commands *commands;
	uint64_t id;
	atomic_uint references;
	struct budget_account account;

	/* The sender's. */
	uint64_t stored;
	atomic_bool uploaded;
	atomic_bool unannounced; /* The supervisor may not know of the last part. */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct buf waiting;
	uint64_t written, delivered;
	unsigned writers;
	_Atomic uint64_t run; /* Once it is known to have started. */
	bool sealed, sending, ended;
	atomic_bool finished;
	int error;
	char why[sizeof(((struct call *)NULL)->why)];
};

struct sender {
	struct call call;
	struct feed *feed;
};

struct feed *feed_new(struct commands *commands)
{
	struct feed *feed = NEW(struct feed);

	feed->commands = commands;
	feed->id = random_u64() ?: 1;
	feed->references = 1;
	budget_open(commands->mount->budget, &feed->account);
	pthread_mutex_init(&feed->lock, NULL);
	pthread_cond_init(&feed->changed, NULL);
	return feed;
}

static void release(struct feed *feed, struct buf *bytes)
{
	budget_give(&feed->account, bytes->length);
	buf_free(bytes);
}

void feed_drop(struct feed *feed)
{
	if (!feed || --feed->references)
		return;

	release(feed, &feed->waiting);
	free(feed);
}

uint64_t feed_id(const struct feed *feed)
{
	return feed->id;
}

static bool is_finished(struct call *call)
{
	return CONTAINER_OF(call, struct sender, call)->feed->finished;
}

/* A command may end, and remove its input, before we hear that it has started. */
static bool await_start(struct call *call, struct feed *feed)
{
	int r = 0;

	LOCKED(&feed->lock);
	while (r == 0 && feed->sealed && !feed->run && !feed->finished)
		r = call_wait(call, &feed->changed, &feed->lock);
	return feed->run && !feed->finished;
}

/* Sends the start of the bytes, and returns its length. */
static ssize_t send_part(struct call *call, struct feed *feed, struct iovec bytes, bool last)
{
	struct sandbox *sandbox = feed->commands->sandbox;
	struct retry retry = retry_begin(call, sandbox->envd->link);
	struct command_input part = { .input = feed->id, .offset = feed->stored, .last = last };
	unsigned setbacks = 0;
	int r;

	feed->uploaded = true;
	do {
		size_t fitting = sandbox->channel->upload_pace.size;
		bytes.iov_len = MIN(bytes.iov_len, fitting);
		part.run = feed->run;
		r = command_send_input(&retry, sandbox, part, bytes);
	} while (r == -ESTALE ? !part.run && await_start(call, feed)
			      : command_persist(&retry, &setbacks, &r));
	feed->unannounced = r == 0 && !part.run;
	if (r < 0)
		return r;
	feed->stored += bytes.iov_len;
	return (ssize_t)bytes.iov_len;
}

/* From here on, the static functions need the lock. */

static int send_waiting(struct call *call, struct feed *feed)
{
	struct buf batch = feed->waiting;
	ssize_t r = 0;

	feed->waiting = (struct buf){ 0 };
	pthread_cond_broadcast(&feed->changed);
	{
		UNLOCKED(&feed->lock);
		for (size_t at = 0; r >= 0 && at < batch.length; at += r)
			r = send_part(call, feed,
				      (struct iovec){ batch.data + at, batch.length - at }, false);
	}
	if (r >= 0)
		feed->delivered += batch.length;
	release(feed, &batch);
	return (int)MIN(r, 0);
}

/* An input that lost a part must not look whole, so its command gets no end, but KILL. */
static int send_end(struct call *call, struct feed *feed)
{
	bool lost = feed->error < 0;

	feed->ended = true;
	UNLOCKED(&feed->lock);
	if (lost)
		return command_send_signal(call, feed->commands->sandbox, feed->run, SIGKILL);
	return (int)send_part(call, feed, (struct iovec){ 0 }, true);
}

static int announce(struct call *call, struct feed *feed)
{
	UNLOCKED(&feed->lock);
	return (int)send_part(call, feed, (struct iovec){ 0 }, false);
}

/* A supervisor clears up after itself, but there may have been none. */
static void discard(struct feed *feed)
{
	struct call call = { .patience = DISCARD_PATIENCE };

	feed->uploaded = false;
	UNLOCKED(&feed->lock);
	command_discard_input(&call, feed->commands->sandbox, feed->id);
}

static bool has_bytes_to_send(const struct feed *feed)
{
	return feed->waiting.length && !feed->error && !feed->finished;
}

static bool should_end(const struct feed *feed)
{
	return feed->run && (feed->writers == 0 || feed->error) && !feed->ended && !feed->finished;
}

static bool should_announce(const struct feed *feed)
{
	return feed->run && feed->unannounced && !feed->finished;
}

static bool should_discard(const struct feed *feed)
{
	return feed->finished && feed->uploaded && !feed->ended;
}

static bool has_work(const struct feed *feed)
{
	return has_bytes_to_send(feed) || should_end(feed) || should_announce(feed) ||
	       should_discard(feed);
}

static void take_step(struct call *call, struct feed *feed)
{
	int r = 0;

	if (has_bytes_to_send(feed))
		r = send_waiting(call, feed);
	else if (should_end(feed))
		r = send_end(call, feed);
	else if (should_announce(feed))
		r = announce(call, feed);
	else
		discard(feed);

	/* The command has closed its input. */
	if (r == -EPIPE)
		feed->finished = true;
	if (r < 0 && !feed->error && !feed->finished) {
		feed->error = r;
		feed->ended = false;
		snprintf(feed->why, sizeof(feed->why), "%s", call_cause(call, r));
	}
	pthread_cond_broadcast(&feed->changed);
}

static void send_all(void *context)
{
	struct feed *feed = context;
	struct commands *commands = feed->commands;
	struct sender sender = {
		.call = { .abandoned = is_finished,
			  .stop = job_directory_stopping(commands->directory) },
		.feed = feed,
	};

	pthread_mutex_lock(&feed->lock);
	while (has_work(feed) && !*sender.call.stop)
		take_step(&sender.call, feed);
	feed->sending = false;
	pthread_mutex_unlock(&feed->lock);
	feed_drop(feed);
	commands->undelivered--;
}

static void start_sender(struct feed *feed)
{
	if (feed->sending || !has_work(feed))
		return;

	feed->sending = true;
	feed->references++;
	feed->commands->undelivered++;
	job_directory_spawn(feed->commands->directory, send_all, feed);
}

static int check(struct call *call, const struct feed *feed)
{
	return feed->error ? fail(call, feed->error, "%s", feed->why) : 0;
}

/* The sender outlasts an outage, but nobody waits for it that long. */
static int wait_for_sender(struct call *call, struct feed *feed)
{
	int r = check(call, feed);
	if (r == 0)
		r = link_check(call, feed->commands->sandbox->envd->link);
	if (r == 0)
		r = call_wait(call, &feed->changed, &feed->lock);
	return r;
}

bool feed_add_writer(struct feed *feed)
{
	LOCKED(&feed->lock);
	if (feed->sealed && feed->writers == 0)
		return false;
	feed->writers++;
	feed->references++;
	return true;
}

void feed_remove_writer(struct feed *feed)
{
	pthread_mutex_lock(&feed->lock);
	feed->writers--;
	start_sender(feed);
	pthread_mutex_unlock(&feed->lock);
	feed_drop(feed);
}

int feed_write(struct call *call, struct feed *feed, const char *bytes, size_t length)
{
	LOCKED(&feed->lock);
	for (;;) {
		int r;
		if (feed->finished)
			r = -EPIPE;
		else
			r = check(call, feed);
		if (r < 0)
			return r;
		if (feed->waiting.length + length <= MAX(MOST_WAITING, length) &&
		    budget_try_take(&feed->account, length))
			break;
		r = wait_for_sender(call, feed);
		if (r < 0)
			return r;
	}

	buf_add(&feed->waiting, bytes, length);
	feed->written += length;
	start_sender(feed);
	return 0;
}

int feed_flush(struct call *call, struct feed *feed)
{
	int r = 0;

	LOCKED(&feed->lock);
	for (uint64_t goal = feed->written; r == 0 && feed->delivered < goal && !feed->finished;)
		r = wait_for_sender(call, feed);
	if (r == 0)
		r = check(call, feed);
	return r;
}

void feed_seal(struct feed *feed)
{
	LOCKED(&feed->lock);
	feed->sealed = true;
}

void feed_connect(struct feed *feed, uint64_t run)
{
	LOCKED(&feed->lock);
	feed->run = run;
	start_sender(feed);
	pthread_cond_broadcast(&feed->changed);
}

int feed_finish(struct call *call, struct feed *feed)
{
	LOCKED(&feed->lock);
	feed->finished = true;
	release(feed, &feed->waiting);
	start_sender(feed);
	pthread_cond_broadcast(&feed->changed);
	return check(call, feed);
}
