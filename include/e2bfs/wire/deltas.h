/* Making new content from the pieces that an old file has too.
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <e2bfs/wire/files.h>

/* REQUEST_MATCH offers pieces of new content by their hashes. Those that the old file has are
 * copied from it to a stage, as if by REQUEST_STAGE (changes.h). Each is hashed as it is copied, so
 * the old file may change, or go, at any time.
 *
 * The arguments are a match and then pieces, which never overlap. The reply's head is a result. */

#define SHORTEST_PIECE (2UL << 10) /* Unless the bytes end. */
#define LONGEST_PIECE (64UL << 10)
#define MOST_PIECES 8192
#define LONGEST_SEARCH 60000 /* Milliseconds. */

struct match {
	struct file_ref stage, old;
	uint64_t seed; /* The same for all of one stage. */
	/* How long to search if nothing is found. It is less by the share that is. */
	unsigned milliseconds;
};

/* XXH3's, of 128 bits. */
struct piece_hash {
	unsigned char bytes[16];
};

struct offered_piece {
	struct extent extent; /* In the new content. */
	struct piece_hash hash;
};

struct match_result {
	struct file_id stage;
	bool hopeless;            /* The old file cannot be read. */
	struct wire_bytes copied; /* A bit for each piece, from the lowest. */
};

void wire_match(struct wire *wire, struct match *match);
void wire_offered_piece(struct wire *wire, struct offered_piece *piece);
void wire_match_result(struct wire *wire, struct match_result *result);

struct piece_hash hash_piece(const void *bytes, size_t length, uint64_t seed);

/* The length of the first piece of some bytes. Where a piece ends depends on its last 64 bytes, so
 * two files are soon cut alike again after an insertion. It is `length` if more might belong to it.
 */
size_t first_piece_length(const void *bytes, size_t length);
