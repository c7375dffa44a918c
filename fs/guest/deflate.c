#include "deflate.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#include "huffman.h"

/* The format's. */
#define WINDOW 32768
#define LONGEST_MATCH 258
#define LONGEST_STORED 65535UL
#define END_OF_BLOCK 256
#define LITERAL_SYMBOLS 286
#define DISTANCE_SYMBOLS 30
#define LENGTH_SYMBOLS 19 /* Of the code in which a block states the lengths of the other two. */

/* In text, a match shorter than this costs more than its letters. */
#define SHORTEST_MATCH 6
#define HASH_BITS 14
/* Each run of 2 to this power bytes without a match makes the search's steps a byte longer. */
#define SKIP_BITS 7
/* No block is longer than twice its bytes, and this for its codes. */
#define BLOCK_OVERHEAD 1024

enum block_type {
	BLOCK_STORED = 0,
	BLOCK_DYNAMIC = 2,
};

/* Some literals, and then a match. */
struct phrase {
	uint32_t literals;
	uint16_t length, distance;
};

struct deflater {
	struct huffman literals, distances;
	uint16_t latest[1 << HASH_BITS]; /* Positions, modulo 2^16. */
	size_t count;
	struct phrase phrases[]; /* The last has no match. */
};

struct bit_writer {
	uint8_t *at;
	uint64_t bits;
	unsigned count;
};

/* A length or a distance, as a symbol and the bits that follow it. */
struct coded {
	unsigned symbol, extra, extra_length;
};

static inline uint64_t load(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return le64toh(word);
}

/* 56 bits at most between two flushes. */
static inline void put(struct bit_writer *writer, uint64_t bits, unsigned count)
{
	writer->bits |= bits << writer->count;
	writer->count += count;
}

static inline void put_symbol(struct bit_writer *writer, const struct huffman *code,
			      unsigned symbol)
{
	put(writer, code->bits[symbol], code->lengths[symbol]);
}

static inline void flush(struct bit_writer *writer)
{
	uint64_t word = htole64(writer->bits);

	memcpy(writer->at, &word, sizeof(word));
	writer->at += writer->count / 8;
	writer->bits >>= writer->count & ~7U;
	writer->count %= 8;
}

/* Each doubling of the value has 2^`precision` symbols. */
static inline struct coded code_value(unsigned value, unsigned precision)
{
	unsigned shift = 31 - __builtin_clz(value | 1U << precision) - precision;

	return (struct coded){ (shift << precision) + (value >> shift), value & ((1U << shift) - 1),
			       shift };
}

static inline struct coded code_length(unsigned length)
{
	if (length == LONGEST_MATCH)
		return (struct coded){ LITERAL_SYMBOLS - 1 };

	struct coded coded = code_value(length - 3, 2);
	coded.symbol += END_OF_BLOCK + 1;
	return coded;
}

static inline struct coded code_distance(unsigned distance)
{
	return code_value(distance - 1, 1);
}

/* Notes the position, and returns how far back the last with the same hash was. */
static inline size_t remember(struct deflater *deflater, const uint8_t *bytes, size_t at)
{
	uint64_t start = load(bytes + at) << (64 - 8 * SHORTEST_MATCH);
	uint16_t *latest = &deflater->latest[start * 0x9e3779b97f4a7c15 >> (64 - HASH_BITS)];
	uint16_t distance = (uint16_t)(at - *latest);

	*latest = (uint16_t)at;
	return distance;
}

/* It may read seven bytes past `most`. */
static inline size_t common_length(const uint8_t *a, const uint8_t *b, size_t most)
{
	for (size_t length = 0; length < most; length += sizeof(uint64_t)) {
		uint64_t difference = load(a + length) ^ load(b + length);
		if (difference)
			return MIN(length + __builtin_ctzll(difference) / 8, most);
	}
	return most;
}

static inline void add_phrase(struct deflater *deflater, const uint8_t *literals,
			      struct phrase phrase)
{
	for (size_t i = 0; i < phrase.literals; i++)
		deflater->literals.counts[literals[i]]++;
	deflater->phrases[deflater->count++] = phrase;
	if (!phrase.length)
		return;
	deflater->literals.counts[code_length(phrase.length).symbol]++;
	deflater->distances.counts[code_distance(phrase.distance).symbol]++;
}

static void find_phrases(struct deflater *deflater, const uint8_t *bytes, size_t size)
{
	size_t end = size - MIN(size, sizeof(uint64_t)), covered = 0;

	for (size_t at = 0; at < end;) {
		size_t distance = remember(deflater, bytes, at), length = 0;
		if (distance - 1 < WINDOW)
			length = common_length(bytes + at, bytes + at - distance,
					       MIN(end - at, LONGEST_MATCH));
		if (length < SHORTEST_MATCH) {
			at += 1 + ((at - covered) >> SKIP_BITS);
			continue;
		}

		remember(deflater, bytes, at + 1);
		for (; at > MAX(covered, distance) && length < LONGEST_MATCH &&
		       bytes[at - 1] == bytes[at - 1 - distance];
		     at--)
			length++;
		add_phrase(deflater, bytes + covered,
			   (struct phrase){ at - covered, length, distance });
		covered = at += length;
		remember(deflater, bytes, at - 2);
	}
	add_phrase(deflater, bytes + covered, (struct phrase){ size - covered });
	deflater->literals.counts[END_OF_BLOCK]++;
}

/* The lengths are spelled out. Symbols for their runs would save some 30 bytes a stretch. */
static void put_codes(struct bit_writer *writer, const struct deflater *deflater)
{
	static const uint8_t order[LENGTH_SYMBOLS] = { 16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
						       11, 4,  12, 3, 13, 2, 14, 1, 15 };
	uint8_t lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];
	struct huffman code = { 0 };

	memcpy(lengths, deflater->literals.lengths, LITERAL_SYMBOLS);
	memcpy(lengths + LITERAL_SYMBOLS, deflater->distances.lengths, DISTANCE_SYMBOLS);
	for (size_t i = 0; i < sizeof(lengths); i++)
		code.counts[lengths[i]]++;
	huffman_build(&code, LENGTH_SYMBOLS, 7);

	put(writer, LITERAL_SYMBOLS - 257, 5);
	put(writer, DISTANCE_SYMBOLS - 1, 5);
	put(writer, LENGTH_SYMBOLS - 4, 4);
	for (size_t i = 0; i < LENGTH_SYMBOLS; i++) {
		put(writer, code.lengths[order[i]], 3);
		flush(writer);
	}
	for (size_t i = 0; i < sizeof(lengths); i++) {
		put_symbol(writer, &code, lengths[i]);
		flush(writer);
	}
}

static inline void put_coded(struct bit_writer *writer, const struct huffman *code,
			     struct coded coded)
{
	put_symbol(writer, code, coded.symbol);
	put(writer, coded.extra, coded.extra_length);
}

static struct bit_writer put_phrases(struct bit_writer writer, const struct deflater *deflater,
				     const uint8_t *bytes)
{
	for (size_t i = 0; i < deflater->count; i++) {
		struct phrase phrase = deflater->phrases[i];
		for (; phrase.literals; phrase.literals--) {
			put_symbol(&writer, &deflater->literals, *bytes++);
			flush(&writer);
		}
		if (phrase.length) {
			put_coded(&writer, &deflater->literals, code_length(phrase.length));
			put_coded(&writer, &deflater->distances, code_distance(phrase.distance));
			flush(&writer);
		}
		bytes += phrase.length;
	}
	put_symbol(&writer, &deflater->literals, END_OF_BLOCK);
	flush(&writer);
	return writer;
}

static void put_block_head(struct bit_writer *writer, bool is_last, enum block_type type)
{
	put(writer, is_last, 1);
	put(writer, type, 2);
}

static void put_stored(struct bit_writer *writer, bool is_last, const void *bytes, size_t length)
{
	put_block_head(writer, is_last, BLOCK_STORED);
	put(writer, 0, -writer->count % 8);
	put(writer, length | (length ^ LONGEST_STORED) << 16, 32);
	flush(writer);
	writer->at = mempcpy(writer->at, bytes, length);
}

struct deflater *deflater_new(size_t longest)
{
	return xmalloc(sizeof(struct deflater) +
		       (longest / SHORTEST_MATCH + 1) * sizeof(struct phrase));
}

void deflate_stretch(struct deflater *deflater, const void *bytes, size_t length, struct buf *out)
{
	uint8_t *start = (uint8_t *)buf_reserve(out, 2 * length + BLOCK_OVERHEAD);
	struct bit_writer writer = { start };

	memset(deflater, 0, sizeof(*deflater));
	find_phrases(deflater, bytes, length);
	huffman_build(&deflater->literals, LITERAL_SYMBOLS, 15);
	huffman_build(&deflater->distances, DISTANCE_SYMBOLS, 15);

	put_block_head(&writer, false, BLOCK_DYNAMIC);
	put_codes(&writer, deflater);
	writer = put_phrases(writer, deflater, bytes);
	put_stored(&writer, false, "", 0);

	if ((size_t)(writer.at - start) > length) {
		writer = (struct bit_writer){ start };
		for (size_t at = 0; at < length; at += LONGEST_STORED)
			put_stored(&writer, false, (const char *)bytes + at,
				   MIN(length - at, LONGEST_STORED));
	}
	buf_truncate(out, out->length + (writer.at - start));
}

void deflate_finish(struct buf *out)
{
	uint8_t *start = (uint8_t *)buf_reserve(out, sizeof(uint64_t));
	struct bit_writer writer = { start };

	put_stored(&writer, true, "", 0);
	buf_truncate(out, out->length + (writer.at - start));
}
