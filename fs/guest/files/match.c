/* A piece is looked for where the one beside it was found, which finds most, and else in the index.
 */
#include "match.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#include "bytes.h"

struct wanted {
	struct offered_piece piece;
	off_t tried; /* Where it was last looked for. */
};

struct matching {
	struct errand *errand;
	struct match match;
	int old, stage;
	pthread_mutex_t *guard;
	struct piece_index *index; /* May be NULL. */

	struct wanted *pieces;
	size_t count, length, missing;
	unsigned char copied[MOST_PIECES / NBBY];
	int error;
	char buffer[LONGEST_PIECE];
};

static bool copy_if_there(struct matching *matching, size_t which, off_t shift)
{
	struct wanted *wanted = &matching->pieces[which];
	const struct extent *extent = &wanted->piece.extent;
	struct span span = { matching->old, .length = (off_t)extent->length };

	if (matching->error || isset(matching->copied, which) ||
	    __builtin_add_overflow(extent->offset, shift, &span.offset) || span.offset < 0 ||
	    span.offset == wanted->tried)
		return false;
	wanted->tried = span.offset;
	if (span_read(span, matching->buffer) < 0)
		return false;

	struct piece_hash hash = hash_piece(matching->buffer, extent->length, matching->match.seed);
	if (memcmp(&hash, &wanted->piece.hash, sizeof(hash)) != 0)
		return false;

	LOCKED(matching->guard);
	if (matching->errand->call.cancelled)
		matching->error = -EAGAIN;
	else
		matching->error = pwrite_all(matching->stage, matching->buffer, extent->length,
					     extent->offset);
	setbit(matching->copied, which);
	matching->missing -= extent->length;
	return true;
}

static void copy_at_shift(struct matching *matching, off_t shift)
{
	for (size_t i = 0; i < matching->count; i++)
		copy_if_there(matching, i, shift);
}

static void copy_indexed(struct matching *matching)
{
	for (size_t i = 0; i < matching->count; i++) {
		const struct offered_piece *piece = &matching->pieces[i].piece;
		off_t offset = piece_index_find(matching->index, &piece->hash);
		off_t shift = offset - piece->extent.offset;
		if (offset < 0 || !copy_if_there(matching, i, shift))
			continue;

		piece_index_set_shift(matching->index, shift);
		for (size_t before = i; before > 0 && copy_if_there(matching, before - 1, shift);)
			before--;
		while (i + 1 < matching->count && copy_if_there(matching, i + 1, shift))
			i++;
	}
}

static off_t expected_stride(const struct matching *matching, off_t strides)
{
	size_t first = 0;

	while (isset(matching->copied, first))
		first++;
	off_t stride = matching->pieces[first].piece.extent.offset / INDEX_STRIDE +
		       piece_index_shift(matching->index) / INDEX_STRIDE;
	return MAX(MIN(stride, strides), 0);
}

/* Searches outward from where the first missing piece was expected. However short the time, it
 * looks as far each way as there are bytes missing. */
static void search(struct matching *matching)
{
	double began = monotonic_now();
	double seconds_a_byte = matching->match.milliseconds / 1e3 / (double)matching->length;
	off_t strides = MIN(lseek(matching->old, 0, SEEK_END) / INDEX_STRIDE + 1, MOST_STRIDES);
	off_t centre = expected_stride(matching, strides);

	copy_indexed(matching);
	for (off_t distance = 0; distance <= MAX(centre, strides - centre); distance++) {
		bool is_late =
			monotonic_now() - began >= seconds_a_byte * (double)matching->missing;
		if (!matching->missing || matching->error || matching->errand->call.cancelled ||
		    (is_late && distance * INDEX_STRIDE > (off_t)matching->missing))
			break;

		bool grown = piece_index_add(matching->index, matching->old, centre + distance);
		if (distance <= centre)
			grown |= piece_index_add(matching->index, matching->old, centre - distance);
		if (grown)
			copy_indexed(matching);
	}
	/* Other requests may have read the rest. */
	copy_indexed(matching);
}

static void copy_pieces(struct matching *matching, struct piece_indexes *indexes)
{
	AUTO(piece_index_releasep)
	struct piece_index *index = piece_index_hold(indexes, matching->match.seed);

	matching->index = index;
	copy_at_shift(matching, index ? piece_index_shift(index) : 0);
	if (index && matching->missing)
		search(matching);
}

static int read_arguments(struct matching *matching, struct buf *pieces)
{
	struct wire *arguments = &matching->errand->arguments;

	wire_match(arguments, &matching->match);
	for (; matching->count < MOST_PIECES && wire_has_more(arguments); matching->count++) {
		struct wanted wanted = { .tried = -1 };
		wire_offered_piece(arguments, &wanted.piece);
		buf_add(pieces, &wanted, sizeof(wanted));
		matching->length += wanted.piece.extent.length;
	}
	matching->pieces = (struct wanted *)pieces->data;
	matching->missing = matching->length;
	return errand_check_arguments(matching->errand);
}

static int open_old(const struct holdings *holdings, const struct file_ref *ref)
{
	AUTO_FOUND(old);

	int r = find_to_read(holdings, ref, BIND_SAME, &old);
	if (r < 0)
		return r;
	return old.status.traits & TRAIT_UNSIZED ? -ESTALE : found_open(&old, O_RDONLY);
}

int serve_match(const struct holdings *holdings, struct piece_indexes *indexes,
		struct errand *errand)
{
	AUTO_FREE struct matching *matching = NEW(struct matching);
	AUTO_BUF pieces = { 0 };
	AUTO_FOUND(stage);

	matching->errand = errand;
	int r = read_arguments(matching, &pieces);
	if (r == 0)
		r = find_to_change(holdings, &matching->match.stage, BIND_SAME, &stage);
	if (r < 0)
		return r;

	AUTO_CLOSE int to = matching->stage = found_open(&stage, O_WRONLY);
	if (to < 0)
		return to;
	AUTO_CLOSE int old = matching->old = open_old(holdings, &matching->match.old);
	matching->guard = stages_guard(holdings->stages, matching->match.stage.stage);
	if (old >= 0)
		copy_pieces(matching, indexes);
	if (matching->error)
		return matching->error;
	if (matching->missing < matching->length)
		start_writeback(to, matching->pieces[0].piece.extent,
				matching->pieces[matching->count - 1].piece.extent);

	struct match_result result = {
		.stage = stage.status.id,
		.hopeless = old < 0,
		.copied = { (const char *)matching->copied, howmany(matching->count, NBBY) },
	};
	wire_match_result(WIRE_WRITER(&errand->reply), &result);
	return 0;
}
