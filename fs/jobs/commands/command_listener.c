#include "command_listener.h"

#include <sys/param.h>

#include <e2bfs/base/thread.h>

/* Past this, a run whose thread is behind gets those bytes by GET. */
#define LONGEST_TAIL (256UL << 10)
/* A subscription that ends at once, and for nothing, is made no more often than this. */
#define IDLE_ROUND_SECONDS 0.2

struct listener {
	struct job_directory *directory;
	struct sandbox *sandbox;
	atomic_uint unended; /* Of the hearings. */

	pthread_mutex_t lock;
	struct list hearings;
	struct subscriber *newest;
	uint64_t last_number;
};

struct subscriber {
	struct call call;
	struct listener *listener;
	bool stands;   /* Its request has been taken up. */
	bool outdated; /* It lacks a run, or is about to end. */
	bool replaced;
};

void tidings_free(struct tidings *tidings)
{
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		buf_free(&tidings->tails[i]);
}

static bool has_ended(const struct hearing *hearing)
{
	return hearing->error || hearing->tidings.state.phase != COMMAND_RUNNING;
}

static void extend_tail(struct buf *tail, uint64_t growth, struct wire_bytes bytes)
{
	if (growth > bytes.length || tail->length > LONGEST_TAIL)
		buf_truncate(tail, 0);
	growth = MIN(growth, bytes.length);
	if (growth)
		buf_add(tail, bytes.data + bytes.length - growth, growth);
}

/* From here on, the static functions need the lock, but for the two that others call back. */

static void merge(struct listener *listener, struct hearing *hearing,
		  const struct command_report *report)
{
	struct tidings *tidings = &hearing->tidings;
	struct command_state state = report->state;

	for (size_t i = 0; i < COMMAND_LOGS; i++) {
		uint64_t known = tidings->state.sizes[i];
		if (state.sizes[i] > known)
			extend_tail(&tidings->tails[i], state.sizes[i] - known, report->tails[i]);
		else
			state.sizes[i] = known;
	}
	tidings->state = state;
	hearing->expected = false;
	hearing->fresh = true;
	listener->unended -= has_ended(hearing);
	pthread_cond_signal(&hearing->changed);
}

static void pass_on(struct listener *listener, const struct command_report *report)
{
	LIST_EACH(hearing, &listener->hearings, struct hearing, link)
		if (hearing->tidings.state.run == report->state.run && !has_ended(hearing))
			merge(listener, hearing, report);
}

static void fail_all(struct listener *listener, int error, const char *why)
{
	LIST_EACH(hearing, &listener->hearings, struct hearing, link) {
		if (has_ended(hearing))
			continue;
		hearing->error = error;
		hearing->why = xstrdup(why);
		listener->unended--;
		pthread_cond_signal(&hearing->changed);
	}
}

static void subscribe(void *context);

static bool is_needless(struct call *call)
{
	const struct subscriber *subscriber = CONTAINER_OF(call, struct subscriber, call);

	return !subscriber->listener->unended;
}

/* While one is on its way, the next waits for it, and so serves all that has changed meanwhile. */
static void renew(struct listener *listener)
{
	struct subscriber *previous = listener->newest;

	if (previous && !previous->stands) {
		previous->outdated = true;
		return;
	}
	if (previous)
		previous->replaced = true;

	struct subscriber *subscriber = listener->newest = NEW(struct subscriber);
	subscriber->call.abandoned = is_needless;
	subscriber->call.stop = job_directory_stopping(listener->directory);
	subscriber->listener = listener;
	job_directory_spawn(listener->directory, subscribe, subscriber);
}

static int on_news(void *context, const char *bytes, size_t length)
{
	struct subscriber *subscriber = context;
	struct listener *listener = subscriber->listener;
	struct wire news = wire_reader(bytes, length);
	bool expiring;

	LOCKED(&listener->lock);
	wire_bool(&news, &expiring);
	while (wire_has_more(&news)) {
		struct command_report report;
		wire_command_report(&news, &report);
		if (!news.broken)
			pass_on(listener, &report);
	}
	subscriber->stands = true;
	if (!subscriber->replaced && (expiring || subscriber->outdated))
		renew(listener);
	return news.broken ? -EPROTO : 0;
}

static void write_interests(struct listener *listener, struct buf *arguments)
{
	listener->last_number = next_number(listener->last_number);
	wire_u64(WIRE_WRITER(arguments), &listener->last_number);
	LIST_EACH(hearing, &listener->hearings, struct hearing, link) {
		const struct command_state *state = &hearing->tidings.state;
		struct command_interest interest = {
			state->run,
			hearing->expected,
			{ state->sizes[COMMAND_STDOUT], state->sizes[COMMAND_STDERR] },
		};
		if (!has_ended(hearing))
			wire_command_interest(WIRE_WRITER(arguments), &interest);
	}
}

static int subscribe_once(struct retry *retry, struct subscriber *subscriber)
{
	struct listener *listener = subscriber->listener;
	struct channel *channel = listener->sandbox->channel;
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	write_interests(listener, &arguments);
	subscriber->outdated = false;

	const struct question question = { REQUEST_COMMAND_FOLLOW, arguments, .news = on_news,
					   .context = subscriber };
	UNLOCKED(&listener->lock);
	return channel->attempt(retry, channel, &question, &answer);
}

/* Returns whether to go on. */
static bool recover(struct retry *retry, struct subscriber *subscriber, unsigned *setbacks,
		    double began, int *result)
{
	/* The time that it stood is no part of an outage. */
	if (subscriber->stands && *result != -EPROTO) {
		*retry = retry_begin(retry->call, retry->link);
		*setbacks = 0;
	}
	subscriber->stands = false;

	UNLOCKED(&subscriber->listener->lock);
	if (*result == 0)
		*result = call_sleep(retry->call, began + IDLE_ROUND_SECONDS - monotonic_now());
	return *result == 0 || command_persist(retry, setbacks, result);
}

static void subscribe(void *context)
{
	AUTO_FREE struct subscriber *subscriber = context;
	struct listener *listener = subscriber->listener;
	struct retry retry = retry_begin(&subscriber->call, listener->sandbox->envd->link);
	unsigned setbacks = 0;

	LOCKED(&listener->lock);
	while (listener->unended) {
		double began = monotonic_now();
		int r = subscribe_once(&retry, subscriber);
		if (subscriber->replaced)
			return;
		if (listener->unended && !recover(&retry, subscriber, &setbacks, began, &r) &&
		    r != -EINTR)
			fail_all(listener, r, call_cause(&subscriber->call, r));
	}
	listener->newest = NULL;
}

void listener_add(struct listener *listener, struct hearing *hearing,
		  const struct command_interest *interest)
{
	*hearing = (struct hearing){ .expected = interest->expected };
	hearing->tidings.state.run = interest->run;
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		hearing->tidings.state.sizes[i] = interest->offsets[i];
	pthread_cond_init(&hearing->changed, NULL);

	LOCKED(&listener->lock);
	list_append(&listener->hearings, &hearing->link);
	listener->unended++;
	renew(listener);
}

void listener_remove(struct listener *listener, struct hearing *hearing)
{
	LOCKED(&listener->lock);
	listener->unended -= !has_ended(hearing);
	list_remove(&hearing->link);
	tidings_free(&hearing->tidings);
	free(hearing->why);
	pthread_cond_destroy(&hearing->changed);
}

void listener_tell(struct listener *listener, const struct command_report *report)
{
	LOCKED(&listener->lock);
	pass_on(listener, report);
}

int listener_await(struct call *call, struct listener *listener, struct hearing *hearing,
		   struct tidings *out)
{
	int r = call_check(call);

	LOCKED(&listener->lock);
	while (r == 0 && !hearing->fresh && !hearing->error)
		r = call_wait(call, &hearing->changed, &listener->lock);
	if (r < 0)
		return r;
	if (!hearing->fresh)
		return fail(call, hearing->error, "%s", hearing->why);

	*out = hearing->tidings;
	for (size_t i = 0; i < COMMAND_LOGS; i++)
		hearing->tidings.tails[i] = (struct buf){ 0 };
	hearing->fresh = false;
	return 0;
}

struct listener *listener_new(struct job_directory *directory, struct sandbox *sandbox)
{
	struct listener *listener = NEW(struct listener);

	listener->directory = directory;
	listener->sandbox = sandbox;
	pthread_mutex_init(&listener->lock, NULL);
	list_init(&listener->hearings);
	return listener;
}

void listener_free(struct listener *listener)
{
	free(listener);
}
