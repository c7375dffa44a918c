/* While the feed is awake it has two tasks. The subscriber keeps a request standing. The usher
 * finds out what local programs watch, which keeps the feed awake, and makes up for what they
 * missed. */
#include <e2bfs/files/newsfeed.h>

#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "audience.h"
#include "news.h"

/* All in seconds. */
#define IN_USE 5.0 /* After a call. */
#define CENSUS_INTERVAL 10.0
#define LAST_CALL 1.0 /* So long before the feed would rest, there is a census too. */
#define SHORTEST_REQUEST 1.0
#define CATCH_UP_INTERVAL 0.5
#define CATCH_UP_PER_ENTRY 0.0005

struct newsfeed {
	struct files *files;
	struct newsfeed_hooks hooks;
	double outage;
	struct workers *workers;
	atomic_bool closing, awake;
	_Atomic double needed_until, woke_at;

	/* The rest is under the engine's lock. */
	struct bookmark bookmark;
	double asked;
	bool has_rested; /* And has had no news since. */

	pthread_cond_t for_usher;
	bool listening, missed_some;
	double missed_since; /* As for audience_catch_up(). */
	struct buf favourites;
	bool favourites_told;
	size_t unwatched;
};

struct newsfeed_call {
	struct call call;
	struct newsfeed *feed;
};

static bool is_needed(const struct newsfeed *feed)
{
	return !feed->closing && monotonic_now() < feed->needed_until;
}

static bool is_needless(struct call *call)
{
	return !is_needed(CONTAINER_OF(call, struct newsfeed_call, call)->feed);
}

/* With a patience of its own, it never declares the link down for calls that have yet to wait. */
static struct newsfeed_call call_for(struct newsfeed *feed)
{
	return (struct newsfeed_call){
		{ .abandoned = is_needless, .stop = &feed->closing, .patience = feed->outage },
		feed,
	};
}

static void choose_favourites(struct newsfeed *feed, const struct audience *audience)
{
	AUTO_BUF old = feed->favourites;

	feed->favourites = (struct buf){ 0 };
	audience_describe(audience, &feed->favourites);
	if (old.length != feed->favourites.length ||
	    memcmp(buf_text(&old), buf_text(&feed->favourites), old.length) != 0)
		feed->favourites_told = false;
}

/* Returns the seconds for which the next should wait, so that a storm costs little. */
static double serve_audience(struct newsfeed *feed)
{
	struct newsfeed_call usher = call_for(feed);
	double since = feed->missed_since;
	AUTO_AUDIENCE audience = { 0 };

	feed->missed_some = false;
	feed->missed_since = monotonic_now();
	audience_find(&audience, feed->files, &feed->hooks);
	choose_favourites(feed, &audience);
	if (!audience_size(&audience))
		return CATCH_UP_INTERVAL;

	feed->needed_until = monotonic_now() + IN_USE;
	ssize_t entries = audience_catch_up(&usher.call, &audience, since, &feed->hooks);
	feed->needed_until = monotonic_now() + IN_USE;
	if (entries >= 0)
		return CATCH_UP_INTERVAL + (double)entries * CATCH_UP_PER_ENTRY;
	feed->missed_some = true;
	feed->missed_since = MIN(feed->missed_since, since);
	return IN_USE;
}

static void run_usher(void *context)
{
	struct newsfeed *feed = context;
	double last_census = monotonic_now(), next_catch_up = 0;

	LOCKED(&feed->files->lock);
	while (feed->listening) {
		double due = last_census + CENSUS_INTERVAL, now = monotonic_now();

		if (last_census < feed->needed_until - LAST_CALL)
			due = MIN(due, feed->needed_until - LAST_CALL);
		if (feed->missed_some)
			due = MIN(due, next_catch_up);
		if (now < due) {
			cond_wait_for(&feed->for_usher, &feed->files->lock,
				      MIN(due - now, LAST_CALL));
			continue;
		}
		double pause = serve_audience(feed);
		last_census = monotonic_now();
		next_catch_up = last_census + pause;
	}
}

/* After a rest, the call that woke the feed has had an answer that is new enough. */
static void take_gap(struct newsfeed *feed)
{
	struct files *files = feed->files;

	doubt_all_before(files, feed->has_rested ? feed->woke_at : monotonic_now());
	revoke_all(files);
	if (feed->has_rested)
		return;
	feed->missed_some = true;
	feed->missed_since = 0;
}

static bool is_sound(struct wire wire)
{
	for (size_t count = 0; count < MOST_EVENTS && wire_has_more(&wire); count++)
		wire_event(&wire, &(struct event){ 0 });
	return wire_is_done(&wire);
}

static int on_news(void *context, const char *bytes, size_t length)
{
	struct newsfeed *feed = context;
	struct wire wire = wire_reader(bytes, length);
	struct bookmark bookmark = { 0 };
	bool has_gap = false;

	wire_bookmark(&wire, &bookmark);
	if (!is_sound(wire))
		return -EPROTO;

	LOCKED(&feed->files->lock);
	struct news news = { feed->files, feed->asked, .is_old = feed->has_rested };
	while (wire_has_more(&wire)) {
		struct event event = { 0 };

		wire_event(&wire, &event);
		if (event.kind == EVENT_OVERFLOW && !event.at.directory.inode)
			has_gap = true;
		else
			take_event(&news, &event);
	}
	if (has_gap)
		take_gap(feed);
	prune_stale(feed->files);

	if (bookmark.journal != feed->bookmark.journal && feed->favourites.length)
		feed->favourites_told = false;
	feed->bookmark = bookmark;
	feed->has_rested = false;
	feed->missed_some |= news.overflowed;
	if (feed->missed_some)
		pthread_cond_signal(&feed->for_usher);
	rumours_spread(&news.rumours, feed->files, &feed->hooks);
	return 0;
}

static void warn_of_unwatched(struct newsfeed *feed, const struct answer *answer)
{
	struct wire head = wire_reader(answer->head.data, answer->head.length);
	size_t unwatched = wire_number(&head, 0, MOST_FAVOURITES);

	if (unwatched > feed->unwatched)
		log_error("programs here watch %zu directories whose changes the sandbox cannot "
			  "report: they are on a network filesystem, or there are too many for its "
			  "fs.inotify.max_user_watches",
			  unwatched);
	feed->unwatched = unwatched;
}

static int subscribe(struct retry *retry, struct newsfeed *feed)
{
	LOCKED(&feed->files->lock);
	struct channel *channel = feed->files->channel;
	struct question question = { .kind = REQUEST_EVENTS, .news = on_news, .context = feed };
	bool tells_favourites = !feed->favourites_told;
	AUTO_ANSWER answer = { 0 };
	int r;

	wire_bookmark(WIRE_WRITER(&question.arguments), &feed->bookmark);
	wire_bool(WIRE_WRITER(&question.arguments), &tells_favourites);
	if (tells_favourites)
		buf_add(&question.arguments, buf_text(&feed->favourites), feed->favourites.length);
	feed->favourites_told = true;
	feed->asked = monotonic_now();
	{
		UNLOCKED(&feed->files->lock);
		r = channel->attempt(retry, channel, &question, &answer);
	}
	buf_free(&question.arguments);
	if (tells_favourites && r < 0)
		feed->favourites_told = false;
	else if (tells_favourites)
		warn_of_unwatched(feed, &answer);
	return r;
}

/* A sandbox that is paused or gone refuses at once, with nothing sent. */
static void listen_while_needed(struct newsfeed *feed)
{
	while (is_needed(feed)) {
		struct newsfeed_call subscriber = call_for(feed);
		struct retry retry = retry_begin(&subscriber.call, feed->files->channel->link);
		double began = monotonic_now();
		int r;

		do
			r = subscribe(&retry, feed);
		while (retry_again(&retry, &r));
		call_sleep(&subscriber.call, began + SHORTEST_REQUEST - monotonic_now());
	}
}

static void set_listening(struct newsfeed *feed, bool listening)
{
	LOCKED(&feed->files->lock);
	feed->listening = listening;
	pthread_cond_signal(&feed->for_usher);
}

static void come_to_rest(struct newsfeed *feed)
{
	LOCKED(&feed->files->lock);
	feed->has_rested |= !is_needed(feed);
	feed->woke_at = monotonic_now();
	feed->awake = false;
}

static void run_subscriber(void *context)
{
	struct newsfeed *feed = context;

	do {
		struct workers *usher = workers_new();

		set_listening(feed, true);
		workers_run(usher, run_usher, feed);
		listen_while_needed(feed);
		set_listening(feed, false);
		workers_free(usher);
		come_to_rest(feed);
	} while (is_needed(feed) && !atomic_exchange(&feed->awake, true));
}

void newsfeed_touch(struct newsfeed *feed)
{
	double now = monotonic_now();

	if (feed->needed_until < now + IN_USE)
		feed->needed_until = now + IN_USE;
	if (feed->awake || feed->closing || atomic_exchange(&feed->awake, true))
		return;
	feed->woke_at = now;
	workers_run(feed->workers, run_subscriber, feed);
}

struct newsfeed *newsfeed_new(struct files *files, double outage, struct newsfeed_hooks hooks)
{
	struct newsfeed *feed = NEW(struct newsfeed);

	feed->files = files;
	feed->hooks = hooks;
	feed->outage = outage;
	feed->workers = workers_new();
	feed->favourites_told = true;
	feed->missed_since = monotonic_now();
	pthread_cond_init(&feed->for_usher, NULL);
	/* The engine has looked already, and its journal is to be read from the beginning. */
	newsfeed_touch(feed);
	return feed;
}

void newsfeed_free(struct newsfeed *feed)
{
	feed->closing = true;
	workers_free(feed->workers);
	buf_free(&feed->favourites);
	free(feed);
}
