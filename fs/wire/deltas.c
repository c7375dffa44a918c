#include <e2bfs/wire/deltas.h>

#include <pthread.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* The rolling hash, a "gear", has forgotten a byte after so many more. */
#define GEAR_MEMORY 64
/* A piece ends where this many of its top bits are clear: on average, 8 KiB past the shortest. */
#define CUT_BITS 13

static uint64_t gear[UINT8_MAX + 1];

void wire_match(struct wire *wire, struct match *match)
{
	wire_file_ref(wire, &match->stage);
	wire_file_ref(wire, &match->old);
	wire_require(wire, match->stage.stage && !match->old.stage);
	wire_u64(wire, &match->seed);
	WIRE_NUMBER(wire, match->milliseconds, LONGEST_SEARCH);
}

void wire_offered_piece(struct wire *wire, struct offered_piece *piece)
{
	struct wire_bytes hash = { (const char *)piece->hash.bytes, sizeof(piece->hash.bytes) };

	wire_extent(wire, &piece->extent);
	wire_bytes(wire, &hash, sizeof(piece->hash.bytes));
	wire_require(wire, piece->extent.length && piece->extent.length <= LONGEST_PIECE &&
				   hash.length == sizeof(piece->hash.bytes));
	if (!wire->out)
		memcpy(piece->hash.bytes, hash.data, hash.length);
}

void wire_match_result(struct wire *wire, struct match_result *result)
{
	wire_file_id(wire, &result->stage);
	wire_bool(wire, &result->hopeless);
	wire_bytes(wire, &result->copied, MOST_PIECES / NBBY);
}

struct piece_hash hash_piece(const void *bytes, size_t length, uint64_t seed)
{
	XXH128_canonical_t canonical;
	struct piece_hash hash;

	XXH128_canonicalFromHash(&canonical, XXH3_128bits_withSeed(bytes, length, seed));
	memcpy(hash.bytes, canonical.digest, sizeof(hash.bytes));
	return hash;
}

static void fill_gear(void)
{
	for (size_t byte = 0; byte < COUNT_OF(gear); byte++)
		gear[byte] = wire_hash("", 0, byte);
}

size_t first_piece_length(const void *bytes, size_t length)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const uint8_t *data = bytes;
	size_t end = MIN(length, LONGEST_PIECE), at = SHORTEST_PIECE - GEAR_MEMORY;
	uint64_t hash = 0;

	if (length <= SHORTEST_PIECE)
		return length;
	pthread_once(&once, fill_gear);
	for (; at < SHORTEST_PIECE; at++)
		hash = 2 * hash + gear[data[at]];
	for (; at < end && hash >> (64 - CUT_BITS); at++)
		hash = 2 * hash + gear[data[at]];
	return at;
}
