#include "unit.h"

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/table.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/jobs/chunk_log.h>

#define LONGEST_READ (3 * LOG_CHUNK_SIZE)

struct origin {
	atomic_ullong fetches, bytes;
	uint64_t size; /* 0: endless. */
};

static char byte_at(uint64_t offset)
{
	return (char)(offset + offset / 251 + offset / LOG_CHUNK_SIZE);
}

static void fill(char *buffer, uint64_t offset, size_t length)
{
	for (size_t i = 0; i < length; i++)
		buffer[i] = byte_at(offset + i);
}

static int fetch(struct call *call, void *context, uint64_t offset, uint64_t length,
		 const struct log_sink *sink)
{
	struct origin *origin = context;
	uint64_t end = MIN(offset + length, origin->size ?: UINT64_MAX);
	char piece[10000];

	origin->fetches++;
	origin->bytes += length;
	for (; offset < end; offset += sizeof(piece)) {
		fill(piece, offset, sizeof(piece));
		sink->take(sink->context, piece, MIN(sizeof(piece), end - offset));
	}
	return 0;
}

static int append(struct chunk_log *log, size_t length)
{
	AUTO_FREE char *bytes = xmalloc(length + 1);

	fill(bytes, chunk_log_size(log), length);
	return chunk_log_append(&(struct call){ 0 }, log, bytes, length);
}

static bool reads_right(struct chunk_log *log, uint64_t offset, size_t length)
{
	AUTO_FREE char *got = xmalloc(length + 1), *expected = xmalloc(length + 1);
	uint64_t size = chunk_log_size(log);
	ssize_t count = chunk_log_read(&(struct call){ 0 }, log, got, length, offset);

	fill(expected, offset, length);
	return count >= (ssize_t)MIN(length, size - MIN(size, offset)) &&
	       memcmp(got, expected, count) == 0;
}

static struct chunk_log *log_with_source(struct log_store *store, struct origin *origin)
{
	struct chunk_log *log = chunk_log_new(store);

	chunk_log_set_source(log, (struct log_source){ fetch, origin });
	return log;
}

static void a_log_without_a_source_keeps_what_fits(void **state)
{
	struct log_store *store = log_store_new(4 * LOG_CHUNK_SIZE);
	struct origin origin = { 0 };
	struct chunk_log *droppable = log_with_source(store, &origin), *kept = chunk_log_new(store);

	assert_int_equal(append(droppable, 3 * LOG_CHUNK_SIZE), 0);
	assert_int_equal(append(kept, 100), 0);
	assert_int_equal(append(kept, 5 * LOG_CHUNK_SIZE), -ENOSPC);
	assert_int_equal(chunk_log_size(kept), 4 * LOG_CHUNK_SIZE);
	assert_true(reads_right(kept, 1, 5 * LOG_CHUNK_SIZE));

	/* With no room at all, the other still grows and reads. */
	assert_int_equal(append(droppable, 1000), 0);
	assert_true(reads_right(droppable, 7, 4 * LOG_CHUNK_SIZE));

	chunk_log_free(kept);
	kept = chunk_log_new(store);
	assert_int_equal(append(kept, 4 * LOG_CHUNK_SIZE), 0);
	chunk_log_free(kept);
	chunk_log_free(droppable);
	log_store_free(store);
}

static void a_read_fetches_little_unless_it_is_sequential(void **state)
{
	struct log_store *store = log_store_new(64UL << 20);
	struct origin origin = { 0 };
	struct chunk_log *log = log_with_source(store, &origin);

	chunk_log_extend(log, 1ULL << 50);
	assert_true(reads_right(log, (1ULL << 49) + 5, 100));
	assert_true(reads_right(log, 1ULL << 49, 1000));
	assert_int_equal(origin.bytes, LOG_CHUNK_SIZE);

	for (uint64_t offset = 0; offset < 4UL << 20; offset += LOG_CHUNK_SIZE)
		assert_true(reads_right(log, offset, LOG_CHUNK_SIZE));
	assert_in_range(origin.fetches, 2, 6);

	origin.size = 1ULL << 40;
	assert_int_equal(chunk_log_read(&(struct call){ 0 }, log, (char[1]){ 0 }, 1, origin.size),
			 -ESTALE);
	chunk_log_free(log);
	log_store_free(store);
}

struct race {
	struct chunk_log *log;
	atomic_uint seeds, wrong;
};

static void read_at_random(void *context)
{
	struct race *race = context;
	uint64_t random = ++race->seeds;

	for (int i = 0; i < 150; i++) {
		random = hash_u64(random, 1);
		race->wrong += !reads_right(race->log, random % (chunk_log_size(race->log) + 10),
					    (random >> 32) % LONGEST_READ);
	}
}

static void readers_race_a_writer_in_a_tiny_store(void **state)
{
	struct log_store *store = log_store_new(6 * LOG_CHUNK_SIZE);
	struct origin origin = { 0 };
	struct race race = { .log = log_with_source(store, &origin) };
	struct workers *readers = workers_new();

	for (uint64_t i = 0; i < 300; i++) {
		if (i % 100 == 10)
			workers_run(readers, read_at_random, &race);
		if (i % 7 == 0)
			chunk_log_extend(race.log,
					 chunk_log_size(race.log) + hash_u64(i, 2) % 30000);
		assert_int_equal(append(race.log, hash_u64(i, 3) % 20000), 0);
	}
	workers_free(readers);
	assert_int_equal(race.wrong, 0);
	assert_true(reads_right(race.log, 0, chunk_log_size(race.log)));
	chunk_log_free(race.log);
	log_store_free(store);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_log_without_a_source_keeps_what_fits),
		cmocka_unit_test(a_read_fetches_little_unless_it_is_sequential),
		cmocka_unit_test(readers_race_a_writer_in_a_tiny_store),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
