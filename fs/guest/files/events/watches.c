#include "watches.h"

#include <e2bfs/base/thread.h>

#include "notices.h"
#include "subtree.h"

#define NEWS_SIZE (64UL << 10)
/* Both in seconds. The first bounds the traffic. */
#define SHORTEST_INTERVAL 0.02
#define UNASKED_LIFE 30.0

struct watch {
	struct list link;
	uint64_t number;
	bool serving;
	double served;
	struct subtree *subtree; /* For whoever serves. NULL until it has begun. */
};

struct watches {
	pthread_mutex_t lock;
	pthread_cond_t released;
	struct list all;
};

struct watches *watches_new(void)
{
	struct watches *watches = NEW(struct watches);

	pthread_mutex_init(&watches->lock, NULL);
	pthread_cond_init(&watches->released, NULL);
	list_init(&watches->all);
	return watches;
}

static void end_watch(struct watch *watch)
{
	list_remove(&watch->link);
	subtree_close(watch->subtree);
	free(watch);
}

void watches_free(struct watches *watches)
{
	LIST_EACH(watch, &watches->all, struct watch, link)
		end_watch(watch);
	free(watches);
}

bool watches_tick(struct watches *watches)
{
	LOCKED(&watches->lock);
	LIST_EACH(watch, &watches->all, struct watch, link)
		if (!watch->serving &&
		    (!watch->subtree || monotonic_now() - watch->served > UNASKED_LIFE))
			end_watch(watch);
	return !list_empty(&watches->all);
}

static struct watch *find_or_add(struct watches *watches, uint64_t number)
{
	LIST_EACH(watch, &watches->all, struct watch, link)
		if (watch->number == number)
			return watch;

	struct watch *watch = NEW(struct watch);
	watch->number = number;
	list_append(&watches->all, &watch->link);
	return watch;
}

/* An earlier request for it has been cancelled, and is about to end. NULL if this one is too. */
static struct watch *claim(struct call *call, struct watches *watches, uint64_t number)
{
	LOCKED(&watches->lock);
	for (;;) {
		struct watch *watch = find_or_add(watches, number);
		if (!watch->serving) {
			watch->serving = true;
			return watch;
		}
		if (call_wait(call, &watches->released, &watches->lock) < 0)
			return NULL;
	}
}

static void release(struct watches *watches, struct watch *watch)
{
	LOCKED(&watches->lock);
	watch->serving = false;
	watch->served = monotonic_now();
	pthread_cond_broadcast(&watches->released);
}

static void gather(struct journal *journal, struct bookmark *bookmark, bool lost,
		   struct buf *events)
{
	const struct journal_entry *entry = journal_seek(journal, bookmark, &lost);

	if (lost)
		wire_path_event(WIRE_WRITER(events), &(struct path_event){ EVENT_OVERFLOW });
	for (; entry && events->length < NEWS_SIZE;
	     entry = journal_pass(journal, entry, bookmark)) {
		const struct happening *event = &entry->event;
		wire_path_event(WIRE_WRITER(events),
				&(struct path_event){ event->kind, event->marks, event->at.name,
						      event->from.name });
	}
}

static int tell(struct errand *errand, struct bookmark bookmark, const struct buf *events)
{
	AUTO_BUF news = { 0 };

	wire_bookmark(WIRE_WRITER(&news), &bookmark);
	buf_add(&news, buf_text(events), events->length);
	return errand_tell(errand, news.data, news.length);
}

static int follow(struct subtree *subtree, struct errand *errand, struct bookmark bookmark)
{
	struct journal *journal = subtree_journal(subtree);
	bool lost = !journal_resume(journal, &bookmark);

	int r = errand_tell(errand, NULL, 0);
	for (bool is_first = true; r == 0 && errand_is_heard(errand); is_first = false) {
		AUTO_BUF events = { 0 };
		int failure = subtree_update(subtree);

		gather(journal, &bookmark, lost && is_first, &events);
		if (events.length || is_first) {
			r = tell(errand, bookmark, &events);
			call_sleep(&errand->call, SHORTEST_INTERVAL);
		} else if (failure) {
			return failure;
		}
		if (events.length < NEWS_SIZE)
			notifier_await(subtree_notifier(subtree));
	}
	return r;
}

int serve_watch(struct watches *watches, struct errand *errand)
{
	struct watch_request request = { 0 };

	wire_watch_request(&errand->arguments, &request);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	struct watch *watch = claim(&errand->call, watches, request.number);
	if (!watch)
		return -EAGAIN;
	if (!watch->subtree)
		r = subtree_open(request.path, &watch->subtree);
	if (r == 0)
		r = follow(watch->subtree, errand, request.bookmark);
	release(watches, watch);
	return r;
}
