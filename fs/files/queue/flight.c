#include "flight.h"

#include <limits.h>

#define LONGEST_CHANGES MIB
#define LONGEST_OUTCOME (PATH_MAX + KIB)

struct flight *flight_new(struct files *files, uint64_t number)
{
	struct flight *flight = NEW(struct flight);

	flight->files = files;
	flight->head.number = number;
	flight->call.stop = &files->stopping;
	flight->asked = monotonic_now();
	return flight;
}

void flight_free(struct flight *flight)
{
	answer_free(&flight->answer);
	buf_free(&flight->changes);
	buf_free(&flight->iovecs);
	free(flight);
}

bool flight_board(struct flight *flight, struct record *record)
{
	size_t bytes = flight->bytes + record->payload.length;
	struct change_terms terms = { record_reports(record), record->era };

	if (flight->count &&
	    (flight->count == MOST_CHANGES || flight->changes.length > LONGEST_CHANGES ||
	     (record->payload.length && bytes > flight->files->channel->upload_pace.size)))
		return false;

	if (flight->count++ == 0)
		flight->first = record;
	flight->bytes = bytes;
	wire_change_terms(WIRE_WRITER(&flight->changes), &terms);
	buf_add(&flight->changes, record->encoded.data, record->encoded.length);
	payload_add_iovecs(&record->payload, &flight->iovecs);
	record_transition(record, RECORD_SENT);
	return true;
}

static int count_outcomes(struct flight *flight, bool may_be_untried)
{
	struct wire wire = wire_reader(flight->answer.body.data, flight->answer.body.length);
	struct outcome outcome = { 0 };

	for (; wire_has_more(&wire) && !outcome.error && flight->tried < flight->count;
	     flight->tried++)
		wire_outcome(&wire, &outcome);
	wire_require(&wire, outcome.error || flight->tried == flight->count ||
				    (flight->tried == 0 && may_be_untried));
	return channel_check(&flight->call, &wire);
}

static void count_retry(const struct flight *flight)
{
	const struct record *record = flight->first;
	const struct sponsor *last = NULL;

	for (size_t i = 0; i < flight->count; i++) {
		if (record->sponsor && record->sponsor != last)
			record->sponsor->progress.tally.retries++;
		last = record->sponsor;
		record = CONTAINER_OF(record->link.next, struct record, link);
	}
}

static int attempt(struct retry *retry, struct flight *flight)
{
	struct channel *channel = flight->files->channel;
	struct question question = { .kind = REQUEST_CHANGE,
				     .limit = flight->count * LONGEST_OUTCOME };
	bool follows = flight->head.after;

	wire_batch_head(WIRE_WRITER(&question.arguments), &flight->head);
	UNLOCKED(&flight->files->lock);
	buf_add(&question.arguments, flight->changes.data, flight->changes.length);
	question_set_body(&question, &flight->iovecs);
	int r = channel->attempt(retry, channel, &question, &flight->answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;
	return count_outcomes(flight, follows);
}

static bool wait_to_retry(struct retry *retry, struct files *files, int *result)
{
	UNLOCKED(&files->lock);
	return retry_again(retry, result);
}

void flight_fly(struct flight *flight)
{
	struct retry retry = retry_begin(&flight->call, flight->files->channel->link);
	int r;

	do {
		r = attempt(&retry, flight);
		/* Only a request for which there was no room is sure to have been refused. */
		flight->may_have_run |= r != -ENOSPC && r != -EDQUOT;
		if (r == -EAGAIN)
			count_retry(flight);
	} while (r == -EAGAIN && wait_to_retry(&retry, flight->files, &r));
	flight->result = r;
	flight->over = true;
}
