#include "delta.h"

#include <e2bfs/wire/deltas.h>

#include "../cache/address.h"

/* Bytes a second. On a faster link, sending is quicker than hashing at both ends. */
#define FASTEST_LINK 400e6
/* Up to this many bytes in a row may be missing and every part is still offered. From then on, this
 * fraction of them is sent unoffered between two offers. */
#define ALWAYS_OFFERED (2 * MIB)
#define UNOFFERED_FRACTION 4
/* Seconds for which the link may be kept waiting by a file that has had nothing to give. */
#define LONGEST_FIRST_SEARCH 0.05
#define LONGEST_TRIAL (256 * KIB)

#define WINDOW (4 * LONGEST_PIECE)

struct delta {
	struct node *old; /* Held. */
	uint64_t seed;
	size_t missed;    /* Bytes since a part was last found to a useful degree. */
	size_t unoffered; /* Bytes since the last offer. */
	bool has_paid, is_paying, hopeless, has_tried_link;
};

struct delta *delta_new(struct node *old)
{
	struct delta *delta = NEW(struct delta);

	delta->old = node_ref(old);
	delta->seed = random_u64();
	return delta;
}

void delta_free(struct delta *delta)
{
	if (delta)
		node_unref(delta->old);
	free(delta);
}

bool delta_is_paying(const struct delta *delta)
{
	return delta && delta->is_paying;
}

static double link_rate(const struct delta *delta)
{
	return gauge_rate(&delta->old->files->channel->upload_gauge);
}

/* Then no two of its pieces overlap. */
static bool is_rising(const struct payload *payload)
{
	for (const struct block *block = payload->first; block->next; block = block->next)
		if (block->next->offset < block_end(block))
			return false;
	return true;
}

/* While the first offers are under way, one short part finds out how large the next may be. */
static bool tries_the_link(struct delta *delta, const struct payload *payload)
{
	if (delta->has_tried_link || payload->length > LONGEST_TRIAL ||
	    gauge_has_measured(&delta->old->files->channel->upload_gauge))
		return false;
	delta->has_tried_link = true;
	return true;
}

bool delta_wants(struct delta *delta, const struct payload *payload)
{
	if (!delta || delta->hopeless || payload->length < LONGEST_PIECE ||
	    payload->length / SHORTEST_PIECE + payload->extents > MOST_PIECES ||
	    !is_rising(payload) || tries_the_link(delta, payload))
		return false;

	bool is_due = delta->missed <= ALWAYS_OFFERED ||
		      delta->unoffered >= delta->missed / UNOFFERED_FRACTION;
	if (is_due && link_rate(delta) < FASTEST_LINK) {
		delta->unoffered = 0;
		return true;
	}
	delta->unoffered += payload->length;
	delta->missed += payload->length;
	delta->is_paying = false;
	return false;
}

/* Appends each piece of a run of the payload to the arguments, and its extent to `extents`. */
static void cut_run(const struct payload *payload, struct extent run, uint64_t seed,
		    struct buf *arguments, struct buf *extents)
{
	AUTO_FREE char *window = xmalloc(WINDOW);

	while (run.length) {
		size_t filled = MIN(run.length, WINDOW), done = 0;
		size_t reserve = filled < run.length ? LONGEST_PIECE : 0;

		payload_overlay(payload, window, filled, run.offset);
		while (filled - done > reserve) {
			size_t length = first_piece_length(window + done, filled - done);
			struct offered_piece piece = { { run.offset + (off_t)done, length },
						       hash_piece(window + done, length, seed) };
			wire_offered_piece(WIRE_WRITER(arguments), &piece);
			buf_add(extents, &piece.extent, sizeof(piece.extent));
			done += length;
		}
		run = (struct extent){ run.offset + (off_t)done, run.length - done };
	}
}

static void add_missing(struct buf *missing, struct extent extent)
{
	if (missing->length) {
		struct extent *last = (struct extent *)(missing->data + missing->length) - 1;
		if (last->offset + (off_t)last->length == extent.offset) {
			last->length += extent.length;
			return;
		}
	}
	buf_add(missing, &extent, sizeof(extent));
}

static int take_answer(struct call *call, struct delta *delta, struct offer *offer,
		       const struct buf *extents, const struct answer *answer)
{
	const struct extent *pieces = (const struct extent *)extents->data;
	size_t count = extents->length / sizeof(*pieces);
	struct wire head = wire_reader(answer->head.data, answer->head.length);
	struct match_result result = { 0 };

	wire_match_result(&head, &result);
	wire_require(&head, result.copied.length == howmany(count, NBBY));
	int r = channel_check(call, &head);
	if (r < 0)
		return r;

	for (size_t i = 0; i < count; i++) {
		if (isset(result.copied.data, i))
			offer->copied += pieces[i].length;
		else
			add_missing(&offer->missing, pieces[i]);
	}
	offer->stage_id = result.stage;

	size_t length = offer->payload->length;
	delta->hopeless = result.hopeless;
	delta->is_paying = offer->copied >= length / 2;
	delta->has_paid |= delta->is_paying;
	delta->missed = offer->copied >= length / 16 ? 0 : delta->missed + length;
	return 0;
}

/* A search is worth as long as sending would take. */
static unsigned search_milliseconds(const struct delta *delta, const struct payload *payload)
{
	double seconds = (double)payload->length / link_rate(delta);

	if (!delta->has_paid)
		seconds = MIN(seconds, LONGEST_FIRST_SEARCH);
	return (unsigned)MIN(seconds * 1000, LONGEST_SEARCH);
}

int delta_offer(struct call *call, struct delta *delta, struct offer *offer)
{
	const struct payload *payload = offer->payload;
	struct files *files = delta->old->files;
	/* Not by its pin, which this must neither make nor bind. */
	AUTO_ADDRESS old = address_of_name(delta->old->parent, delta->old->name);
	struct match match = { *offer->stage, old.ref, delta->seed,
			       search_milliseconds(delta, payload) };
	AUTO_BUF arguments = { 0 };
	AUTO_BUF extents = { 0 };
	AUTO_ANSWER answer = { 0 };

	match.old.id = delta->old->status.id;
	wire_match(WIRE_WRITER(&arguments), &match);
	{
		UNLOCKED(&files->lock);
		for (const struct block *block = payload->first; block;)
			cut_run(payload, payload_next_run(&block), match.seed, &arguments,
				&extents);
	}
	int r = files_ask(call, files, &(struct question){ REQUEST_MATCH, arguments }, &answer);
	if (r < 0)
		return r;
	return take_answer(call, delta, offer, &extents, &answer);
}
