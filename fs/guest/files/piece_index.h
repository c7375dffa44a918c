/* Where the pieces of an old file were when it was read (wire/deltas.h). It is only a hint.
 *
 * An index has a fixed size, so it holds a fair sample of a large file's pieces, and grows only
 * while a request searches. It keeps no file open. Threads: call from any thread. Its locks are
 * taken last. */
#pragma once

#include <e2bfs/wire/deltas.h>

struct piece_indexes;
struct piece_index;

struct piece_indexes *piece_indexes_new(void);
void piece_indexes_free(struct piece_indexes *indexes);
/* Forgets those that have not been used for a while. */
void piece_indexes_tick(struct piece_indexes *indexes);

/* The index with that seed, made if need be. NULL if too many are in use. */
struct piece_index *piece_index_hold(struct piece_indexes *indexes, uint64_t seed);
/* Accepts NULL. */
void piece_index_release(struct piece_index *index);
DEFINE_CLEANUP(struct piece_index, piece_index_release)

/* A file is indexed in strides of this length, in any order. */
#define INDEX_STRIDE (512L << 10)
#define MOST_STRIDES (1L << 21)

/* Reads the stride with that number. False if that has been done before. */
bool piece_index_add(struct piece_index *index, int fd, off_t stride);
/* An offset in the old file, or -1. */
off_t piece_index_find(const struct piece_index *index, const struct piece_hash *hash);

/* How much further on the old file had what was last copied. At first it is 0. */
off_t piece_index_shift(const struct piece_index *index);
void piece_index_set_shift(struct piece_index *index, off_t shift);
