#include "piece_index.h"

#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#define MOST_INDEXES 4
#define SLOTS 65536
#define IDLE_SECONDS 20.0

/* Of the pieces that want a slot, the one with the highest key gets it, wherever it is in the file.
 * A slot is read without a lock, since a wrong offset does no harm. */
struct slot {
	_Atomic uint64_t key;
	_Atomic off_t offset;
};

struct piece_index {
	uint64_t seed;
	atomic_uint holders;
	_Atomic double used;
	_Atomic off_t shift;

	pthread_mutex_t lock; /* For growing. */
	unsigned char added[MOST_STRIDES / NBBY];
	char buffer[INDEX_STRIDE];
	struct slot slots[SLOTS];
};

struct piece_indexes {
	pthread_mutex_t lock;
	struct piece_index *all[MOST_INDEXES];
};

struct piece_indexes *piece_indexes_new(void)
{
	struct piece_indexes *indexes = NEW(struct piece_indexes);

	pthread_mutex_init(&indexes->lock, NULL);
	return indexes;
}

void piece_indexes_free(struct piece_indexes *indexes)
{
	for (size_t i = 0; i < MOST_INDEXES; i++)
		free(indexes->all[i]);
	free(indexes);
}

void piece_indexes_tick(struct piece_indexes *indexes)
{
	LOCKED(&indexes->lock);
	for (size_t i = 0; i < MOST_INDEXES; i++) {
		const struct piece_index *index = indexes->all[i];
		if (index && !index->holders && monotonic_now() - index->used > IDLE_SECONDS)
			free(TAKE(indexes->all[i]));
	}
}

/* The place of the index with that seed, or an empty one, or that of the idlest; or NULL. */
static struct piece_index **choose_place(struct piece_indexes *indexes, uint64_t seed)
{
	struct piece_index **best = NULL;

	for (struct piece_index **at = indexes->all; at < indexes->all + MOST_INDEXES; at++) {
		if (*at && (*at)->seed == seed)
			return at;
		if (*at && (*at)->holders)
			continue;
		if (!best || !*at || (*best && (*at)->used < (*best)->used))
			best = at;
	}
	return best;
}

struct piece_index *piece_index_hold(struct piece_indexes *indexes, uint64_t seed)
{
	LOCKED(&indexes->lock);
	struct piece_index **place = choose_place(indexes, seed);

	if (!place)
		return NULL;
	if (!*place || (*place)->seed != seed) {
		free(*place);
		*place = NEW(struct piece_index);
		(*place)->seed = seed;
		pthread_mutex_init(&(*place)->lock, NULL);
	}
	(*place)->holders++;
	return *place;
}

void piece_index_release(struct piece_index *index)
{
	if (!index)
		return;
	index->used = monotonic_now();
	index->holders--;
}

static uint64_t key_of(const struct piece_hash *hash)
{
	uint64_t key;

	memcpy(&key, hash->bytes, sizeof(key));
	return key;
}

bool piece_index_add(struct piece_index *index, int fd, off_t stride)
{
	LOCKED(&index->lock);
	if (stride >= MOST_STRIDES || isset(index->added, stride))
		return false;
	setbit(index->added, stride);

	ssize_t count = pread_all(fd, index->buffer, INDEX_STRIDE, stride * INDEX_STRIDE);
	for (ssize_t done = 0, length; done < count; done += length) {
		length = (ssize_t)first_piece_length(index->buffer + done, count - done);

		struct piece_hash hash = hash_piece(index->buffer + done, length, index->seed);
		struct slot *slot = &index->slots[key_of(&hash) % SLOTS];
		if (key_of(&hash) > slot->key) {
			slot->offset = stride * INDEX_STRIDE + done;
			slot->key = key_of(&hash);
		}
	}
	return true;
}

off_t piece_index_find(const struct piece_index *index, const struct piece_hash *hash)
{
	const struct slot *slot = &index->slots[key_of(hash) % SLOTS];

	return slot->key == key_of(hash) ? slot->offset : -1;
}

off_t piece_index_shift(const struct piece_index *index)
{
	return index->shift;
}

void piece_index_set_shift(struct piece_index *index, off_t shift)
{
	index->shift = shift;
}
