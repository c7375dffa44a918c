/* One owner's ranges, against a strength for each byte. */
#include "unit.h"

#include <sys/param.h>

#include <e2bfs/base/table.h>

#include "lock_ranges.h"

/* The last stands for all the rest of the file. */
#define BYTES 12

static off_t end_of(off_t byte)
{
	return byte == BYTES - 1 ? INT64_MAX : byte;
}

static struct lock_range draw_range(uint64_t number)
{
	off_t a = (off_t)(hash_u64(number, 1) % BYTES), b = (off_t)(hash_u64(number, 2) % BYTES);

	return (struct lock_range){ hash_u64(number, 3) % STRENGTHS, MIN(a, b), end_of(MAX(a, b)) };
}

/* The bytes from that one on that have its strength, up to `last`. */
static struct lock_range run_from(const enum lock_strength *model, off_t first, off_t last)
{
	off_t byte = first;

	while (byte < MIN(last, BYTES - 1) && model[byte + 1] == model[first])
		byte++;
	return (struct lock_range){ model[first], first, end_of(byte) };
}

static void assert_same(struct lock_range a, struct lock_range b)
{
	assert_int_equal(a.strength, b.strength);
	assert_int_equal(a.first, b.first);
	assert_int_equal(a.last, b.last);
}

static void check_lack(const struct lock_ranges *ranges, const enum lock_strength *model,
		       struct lock_range wanted)
{
	struct lock_range found;
	bool lacks = lock_ranges_lack(ranges, wanted, &found);

	for (off_t byte = wanted.first; byte <= MIN(wanted.last, BYTES - 1); byte++) {
		if (model[byte] < wanted.strength) {
			assert_true(lacks);
			assert_same(found, run_from(model, byte, wanted.last));
			return;
		}
	}
	assert_false(lacks);
}

static void check_obstacle(const struct lock_ranges *ranges, const enum lock_strength *model,
			   struct lock_range wanted)
{
	const struct lock_range *found = lock_ranges_obstacle(ranges, wanted);

	for (off_t byte = wanted.first; byte <= MIN(wanted.last, BYTES - 1); byte++) {
		if (model[byte] && MAX(model[byte], wanted.strength) == STRENGTH_EXCLUSIVE) {
			while (byte > 0 && model[byte - 1] == model[byte])
				byte--;
			assert_non_null(found);
			assert_same(*found, run_from(model, byte, INT64_MAX));
			return;
		}
	}
	assert_null(found);
}

static void ranges_agree_with_the_model(void **state)
{
	enum lock_strength model[BYTES] = { 0 };
	struct lock_ranges ranges = { 0 };

	for (uint64_t step = 0; step < 20000; step++) {
		struct lock_range range = draw_range(step);

		check_lack(&ranges, model, range);
		check_obstacle(&ranges, model, range);
		lock_ranges_set(&ranges, range);
		for (off_t byte = range.first; byte <= MIN(range.last, BYTES - 1); byte++)
			model[byte] = range.strength;
		assert_int_equal(lock_ranges_empty(&ranges),
				 !model[0] && run_from(model, 0, INT64_MAX).last == INT64_MAX);
	}
	lock_ranges_free(&ranges);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(ranges_agree_with_the_model) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
