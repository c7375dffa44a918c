#include "queue.h"

#include "../cache/freshness.h"
#include "flight.h"
#include "holders.h"

/* Seconds for which records that nobody waits for gather. */
#define GATHERING 0.04
#define GATHERING_CHORES 0.4
#define WORTH_A_FLIGHT 512
#define MOST_FLIGHTS 8
#define LONGEST_QUEUE 16384
#define LONE_FILES_FOR_A_HINT 100

struct waiter {
	struct call *call;
	bool done;
	int result;
};

struct queue {
	struct list records;   /* Those that are sent, and then those that wait. */
	struct record *unsent; /* The first that waits. */
	size_t length, unsent_count, unsent_bytes;
	uint64_t submitted, done, last_wanted, last_linked, hurry_until;

	struct list flights;
	size_t flight_count;
	uint64_t batches;
	size_t most_aboard; /* It starts again from one after a failure, since more may follow. */
	/* A flight has not succeeded, so no more leave until all are back. If it may yet be
	 * applied, so may those behind it, and they fail for the same cause. */
	bool halted;
	int halt_error;
	char *halt_cause;

	struct list stranded_chores;
	unsigned lone_files;
};

static void pump(struct files *files);

struct queue *queue_new(void)
{
	struct queue *queue = NEW(struct queue);

	list_init(&queue->records);
	list_init(&queue->flights);
	list_init(&queue->stranded_chores);
	queue->most_aboard = MOST_CHANGES;
	return queue;
}

void queue_free(struct queue *queue)
{
	LIST_EACH(record, &queue->stranded_chores, struct record, link)
		record_free(record);
	free(queue);
}

static struct record *first_record(const struct queue *queue)
{
	return LIST_FRONT(&queue->records, struct record, link);
}

static void note_unsent(struct queue *queue, struct record *record)
{
	record_transition(record, RECORD_WAITING);
	queue->unsent_count++;
	queue->unsent_bytes += record->payload.length;
	if (!queue->unsent || record->number < queue->unsent->number)
		queue->unsent = record;
}

static void take_unsent(struct queue *queue)
{
	queue->unsent_count--;
	queue->unsent_bytes -= queue->unsent->payload.length;
	queue->unsent = LIST_AFTER(&queue->records, queue->unsent, link);
}

static void add_record(struct files *files, struct record *record)
{
	struct queue *queue = files->queue;

	record->number = ++queue->submitted;
	record->submitted = monotonic_now();
	record->era = holders_era_for(files, record);
	record->withheld = record->destroys && !record->waiter &&
			   failures_check(&(struct call){ 0 }, files, record->writer) < 0;
	record_begin(record);
	if (record->affects_links) {
		queue->last_linked = record->number;
		doubt_links(files);
	}
	if (!record->housekeeping)
		queue->last_wanted = record->number;
	list_append(&queue->records, &record->link);
	queue->length++;
	note_unsent(queue, record);
	files_keep_ticking(files);
}

static bool has_a_flightful(const struct files *files)
{
	return files->queue->unsent_count >= WORTH_A_FLIGHT ||
	       files->queue->unsent_bytes >= files->channel->upload_pace.size;
}

static void pump_later(void *context)
{
	struct files *files = context;

	LOCKED(&files->lock);
	pump(files);
}

static bool is_doomed(const struct record *record)
{
	return record->withheld || (record->sponsor && record->sponsor->failed);
}

static void launch(struct files *files);

/* No record ends within a call from above, whose state may be half made. */
static void nudge(struct files *files)
{
	launch(files);
	if (files->queue->unsent && is_doomed(files->queue->unsent) && !files->queue->flight_count)
		workers_run(files->workers, pump_later, files);
}

uint64_t queue_submit(struct files *files, struct record *record)
{
	add_record(files, record);
	if (has_a_flightful(files))
		nudge(files);
	return files->queue->submitted;
}

uint64_t queue_submit_chore(struct files *files, struct record *record)
{
	record->housekeeping = true;
	record->destroys = false;
	return queue_submit(files, record);
}

void queue_hurry(struct files *files, uint64_t number)
{
	if (number <= files->queue->hurry_until)
		return;
	files->queue->hurry_until = number;
	nudge(files);
}

int queue_run(struct call *call, struct files *files, struct record *record)
{
	struct waiter waiter = { .call = call };
	int r = 0;

	record->waiter = &waiter;
	record->writer = writer_of(call);
	queue_hurry(files, queue_submit(files, record));
	while (!waiter.done && r == 0)
		r = files_wait(call, files);
	if (waiter.done)
		return waiter.result;
	record->waiter = NULL;
	return r;
}

int queue_deliver(struct call *call, struct files *files, struct record *record)
{
	if (!call->deferred)
		return queue_run(call, files, record);
	record->writer = writer_of(call);
	queue_submit(files, record);
	return 0;
}

bool queue_has_done(const struct files *files, uint64_t number)
{
	return files->queue->done >= number;
}

int queue_await(struct call *call, struct files *files, uint64_t number)
{
	int r = 0;

	queue_hurry(files, number);
	while (!queue_has_done(files, number) && r == 0)
		r = files_wait(call, files);
	return queue_has_done(files, number) ? 0 : r;
}

int queue_admit(struct call *call, struct files *files)
{
	struct queue *queue = files->queue;

	int r = link_check(call, files->channel->link);
	if (r == 0 && queue->length > LONGEST_QUEUE)
		r = queue_await(call, files, queue->submitted - LONGEST_QUEUE);
	return r;
}

int queue_admit_destruction(struct call *call, struct files *files)
{
	int r = queue_admit(call, files);

	if (r < 0)
		return r;
	return failures_check(call, files, writer_of(call));
}

uint64_t queue_last(const struct files *files)
{
	return files->queue->submitted;
}

uint64_t queue_last_wanted(const struct files *files)
{
	return files->queue->last_wanted;
}

uint64_t queue_last_for(const struct node *node)
{
	uint64_t last = MAX(node->changed, node->placed);

	return node_has_other_names(node) ? MAX(last, node->files->queue->last_linked) : last;
}

size_t queue_length(const struct files *files)
{
	return files->queue->length;
}

size_t queue_pending(const struct files *files)
{
	return queue_has_done(files, files->queue->last_wanted) ? 0 : files->queue->length;
}

void queue_withhold(struct files *files, struct writer writer)
{
	bool withholding = false;

	if (!writer.deferred)
		return;
	LIST_EACH(record, &files->queue->records, struct record, link) {
		if (!record->writer.deferred || !writer_equal(record->writer, writer))
			continue;
		withholding |= record->destroys && !(record->sponsor && record->sponsor->failed);
		record->withheld |= withholding && record->kind != CHANGE_SYNC;
	}
}

/* They would go to whichever file has the name, and an old one could pass for up to date. */
static void withhold_attributes(struct queue *queue, const struct record *failed)
{
	LIST_EACH(record, &queue->records, struct record, link) {
		if (record->number > failed->subject->changed)
			break;
		if (record->kind == CHANGE_ATTRIBUTES || record->kind == CHANGE_SET_XATTR)
			record->withheld |= record->subject == failed->subject &&
					    record->writer.deferred &&
					    writer_equal(record->writer, failed->writer);
	}
}

static bool is_gone_already(const struct record *record, int result)
{
	return record->kind == CHANGE_REMOVE && (result == -ENOENT || result == -ESTALE);
}

static void report(struct files *files, struct record *record, int result, const char *cause)
{
	AUTO_FREE char *sentence = result < 0 ? record_sentence(record, cause) : NULL;
	struct waiter *waiter = record->waiter;

	if (waiter) {
		waiter->done = true;
		waiter->result = result < 0 ? fail(waiter->call, result, "%s", sentence) : 0;
	}
	if (record->sponsor) {
		record->sponsor->ended(record->sponsor, record, result, sentence);
	} else if (result < 0 && (record->housekeeping || is_gone_already(record, result))) {
		log_debug("%s", sentence);
	} else if (result < 0 && !waiter) {
		failures_add(files, record->writer, NULL, result, sentence);
		if (!record->withheld)
			queue_withhold(files, record->writer);
	}
}

/* Ends the first record, and gives it to the caller. */
static struct record *end_first(struct files *files, int result, const struct outcome *outcome,
				double asked, const char *cause)
{
	struct queue *queue = files->queue;
	struct record *record = first_record(queue);

	if (record == queue->unsent)
		take_unsent(queue);
	record_transition(record, RECORD_ENDED);
	list_remove(&record->link);
	queue->length--;
	queue->done = record->number;
	if (record->affects_links)
		doubt_links(files);
	record_end(record, outcome, asked);
	if (result < 0 && record->subject && !node_is_identified(record->subject))
		withhold_attributes(queue, record);
	report(files, record, result, cause);
	return record;
}

static void fail_first(struct files *files, int error, const char *cause)
{
	record_free(end_first(files, error, NULL, 0, cause));
}

static void hint_at_batching(struct files *files, const struct flight *flight)
{
	const struct record *last = flight->first;

	for (size_t i = 1; i < flight->count && last->housekeeping; i++)
		last = LIST_AFTER(&files->queue->records, last, link);
	if (last->kind != CHANGE_PUBLISH || last->writer.deferred ||
	    ++files->queue->lone_files != LONE_FILES_FOR_A_HINT)
		return;
	files->counts.wants_batch = true;
	log_info("many small files are each waiting for a round trip: run the copy under "
		 "'e2bctl batch' to send them together");
}

/* Returns how many of the flight's records have ended, and sets `halted` unless all went well. */
static size_t take_outcomes(struct files *files, const struct flight *flight)
{
	struct wire wire = wire_reader(flight->answer.body.data, flight->answer.body.length);

	hint_at_batching(files, flight);
	files->queue->halted |= flight->tried < flight->count;
	for (size_t i = 0; i < flight->tried; i++) {
		struct outcome outcome = { 0 };
		wire_outcome(&wire, &outcome);
		if (outcome.error) {
			int error = record_error(first_record(files->queue), outcome.error);
			files->queue->halted = true;
			fail_first(files, -error, *outcome.why ? outcome.why : strerror(error));
		} else {
			record_free(end_first(files, 0, &outcome, flight->asked, NULL));
		}
	}
	return flight->tried;
}

static size_t give_up(struct files *files, const struct flight *flight)
{
	struct queue *queue = files->queue;
	bool is_outage = link_stats(files->channel->link).state != LINK_UP;

	for (size_t i = 0; i < flight->count; i++) {
		struct record *record =
			end_first(files, queue->halt_error, NULL, 0, queue->halt_cause);
		if (record->housekeeping && !record->subject && is_outage)
			list_append(&queue->stranded_chores, &record->link);
		else
			record_free(record);
	}
	return flight->count;
}

static size_t take_result(struct files *files, struct flight *flight)
{
	struct queue *queue = files->queue;
	const char *cause = call_cause(&flight->call, flight->result);

	if (queue->halt_error)
		return flight->result == 0 && flight->tried == flight->count
			       ? take_outcomes(files, flight)
			       : give_up(files, flight);
	if (queue->halted)
		return 0;
	if (flight->result == 0)
		return take_outcomes(files, flight);

	queue->halted = true;
	if (flight->may_have_run) {
		queue->halt_error = flight->result;
		queue->halt_cause = xstrdup(cause);
		return give_up(files, flight);
	}
	/* There was no room for the request, but there may be for each change alone. */
	if (flight->count > 1)
		return 0;
	fail_first(files, flight->result, cause);
	return 1;
}

static void land(struct files *files, struct flight *flight)
{
	struct queue *queue = files->queue;
	size_t ended = take_result(files, flight);
	struct record *record = ended ? first_record(queue) : flight->first;

	for (size_t i = ended; i < flight->count; i++) {
		note_unsent(queue, record);
		record = LIST_AFTER(&queue->records, record, link);
	}
	list_remove(&flight->link);
	queue->flight_count--;
	queue->most_aboard = queue->halted ? 1 : MIN(4 * queue->most_aboard, MOST_CHANGES);

	LIST_EACH(later, &queue->flights, struct flight, link) {
		if (queue->halted) {
			call_cancel(&later->call);
			continue;
		}
		later->head.settled = flight->head.number;
		if (later->head.after == flight->head.number)
			later->head.after = 0;
	}
	if (!queue->flight_count) {
		queue->halted = false;
		queue->halt_error = 0;
		free(TAKE(queue->halt_cause));
	}
	flight_free(flight);
}

static void fly(void *context)
{
	struct flight *flight = context;
	struct files *files = flight->files;

	LOCKED(&files->lock);
	flight_fly(flight);
	while ((flight = LIST_FRONT(&files->queue->flights, struct flight, link)) && flight->over)
		land(files, flight);
	pump(files);
}

static bool is_due(const struct files *files)
{
	const struct queue *queue = files->queue;
	const struct record *first = queue->unsent;
	double gathering = queue->last_wanted >= first->number ? GATHERING : GATHERING_CHORES;

	return queue->hurry_until >= first->number || has_a_flightful(files) || files->stopping ||
	       monotonic_now() - first->submitted >= gathering;
}

static bool may_launch(const struct files *files)
{
	const struct queue *queue = files->queue;
	size_t most_flights = queue->most_aboard == 1 ? 1 : MOST_FLIGHTS;

	return queue->unsent && !is_doomed(queue->unsent) && !queue->halted &&
	       queue->flight_count < most_flights && is_due(files);
}

static void launch(struct files *files)
{
	struct queue *queue = files->queue;

	while (may_launch(files)) {
		const struct flight *first = LIST_FRONT(&queue->flights, struct flight, link);
		struct flight *flight = flight_new(files, queue->batches + 1);

		flight->head.after = first ? queue->batches : 0;
		flight->head.settled = first ? first->head.number - 1 : queue->batches;
		while (queue->unsent && !is_doomed(queue->unsent) &&
		       flight->count < queue->most_aboard && flight_board(flight, queue->unsent))
			take_unsent(queue);
		list_append(&queue->flights, &flight->link);
		queue->flight_count++;
		queue->batches++;
		workers_run(files->workers, fly, flight);
	}
}

static void pump(struct files *files)
{
	struct queue *queue = files->queue;

	while (queue->unsent && !queue->flight_count && is_doomed(queue->unsent))
		fail_first(files, -ECANCELED, "not tried, since an earlier change failed");
	launch(files);
	files_wake(files);
}

bool queue_tick(struct files *files)
{
	struct queue *queue = files->queue;

	if (!list_empty(&queue->stranded_chores) &&
	    link_stats(files->channel->link).state == LINK_UP) {
		LIST_EACH(record, &queue->stranded_chores, struct record, link) {
			list_remove(&record->link);
			record_transition(record, RECORD_NEW);
			add_record(files, record);
		}
	}
	if (queue->unsent)
		pump(files);
	return queue->length || !list_empty(&queue->stranded_chores);
}
