/* The guest's deflate, against ISA-L's inflate; and the choice of when to pack. */
#include "unit.h"

#include <string.h>
#include <sys/param.h>

#include <e2bfs/channel/gauge.h>
#include <e2bfs/net/gzip.h>

#include "deflate.h"
#include "huffman.h"
#include "packing.h"

static int add_to(void *context, const void *bytes, size_t length)
{
	buf_add(context, bytes, length);
	return 0;
}

static struct packable packable_of(const struct buf *bytes)
{
	return (struct packable){ bytes->data, -1, bytes->length };
}

/* Returns the packed length. */
static size_t round_trip(const struct buf *bytes)
{
	AUTO_BUF packed = { 0 };
	AUTO_BUF back = { 0 };

	assert_int_equal(pack(packable_of(bytes), add_to, &packed), 0);
	assert_true(inflate_exactly(packed.data, packed.length, bytes->length, &back));
	assert_true(memcmp(back.data, bytes->data, bytes->length) == 0);
	return packed.length;
}

static void add_noise(struct buf *out, size_t length, unsigned letters, unsigned *seed)
{
	for (size_t i = 0; i < length; i++)
		buf_putc(out, (char)(rand_r(seed) % letters));
}

static void add_table(struct buf *out, size_t length)
{
	for (unsigned row = 0, seed = 1; out->length < length; row++)
		buf_printf(out, "%u,customer-%d,delivered\n", row, rand_r(&seed) % 5000);
}

static void any_mixture_of_noise_and_repeats_comes_back(void **state)
{
	for (unsigned round = 0, seed = 1; round < 300; round++) {
		size_t size = round < 40 ? round + 1 : 1U + rand_r(&seed) % (2 << round % 19);
		unsigned letters = 1 + rand_r(&seed) % 256;
		AUTO_BUF bytes = { 0 };

		while (bytes.length < size) {
			add_noise(&bytes, 1 + rand_r(&seed) % 40, letters, &seed);
			size_t distance = 1 + rand_r(&seed) % MIN(bytes.length, 70000);
			for (int left = rand_r(&seed) % 600; left > 0; left--)
				buf_putc(&bytes, bytes.data[bytes.length - distance]);
		}
		buf_truncate(&bytes, size);
		round_trip(&bytes);
	}
}

static void repeats_at_the_edge_of_the_window_come_back(void **state)
{
	static const size_t distances[] = { 32767, 32768, 32769, 65535, 65536, 65537 };

	for (size_t i = 0; i < COUNT_OF(distances); i++) {
		AUTO_BUF bytes = { 0 };

		add_noise(&bytes, 300, 256, &(unsigned){ 1 });
		add_noise(&bytes, distances[i] - 300, 1, &(unsigned){ 1 });
		add_noise(&bytes, 300, 256, &(unsigned){ 1 });
		assert_int_equal(round_trip(&bytes) < 650, distances[i] <= 32768);
	}
}

static void a_table_shrinks_and_noise_hardly_grows(void **state)
{
	AUTO_BUF table = { 0 };
	AUTO_BUF noise = { 0 };

	add_table(&table, 2 * LONGEST_STRETCH + 1);
	add_noise(&noise, 2 * LONGEST_STRETCH, 256, &(unsigned){ 1 });
	assert_true(round_trip(&table) < table.length / 4);
	assert_true(round_trip(&noise) < noise.length + 64);

	assert_true(is_worth_packing(packable_of(&table), 50));
	assert_false(is_worth_packing(packable_of(&table), 95));
	assert_false(is_worth_packing(packable_of(&table), 0));
	assert_false(is_worth_packing(packable_of(&noise), 1));
	assert_in_range(deflate_gain(table.data, table.length), 60, 95);
	assert_int_equal(deflate_gain(noise.data, noise.length), 0);
}

static void a_code_is_complete_and_short_whatever_the_counts(void **state)
{
	struct huffman code = { .counts = { 1, 1 } };
	unsigned room = 0;

	for (size_t i = 2; i < 30; i++)
		code.counts[i] = code.counts[i - 1] + code.counts[i - 2];
	huffman_build(&code, MOST_SYMBOLS, 15);
	for (size_t i = 0; i < 30; i++) {
		assert_in_range(code.lengths[i], 1, 15);
		room += 1U << (15 - code.lengths[i]);
	}
	assert_int_equal(room, 1U << 15);
}

static void only_the_stated_size_is_inflated(void **state)
{
	AUTO_BUF zeros = { 0 };
	AUTO_BUF packed = { 0 };
	AUTO_BUF back = { 0 };

	add_noise(&zeros, 1 << 20, 1, &(unsigned){ 1 });
	pack(packable_of(&zeros), add_to, &packed);

	const size_t lies[] = { 0, 1, 4096, zeros.length - 1, zeros.length + 1, SIZE_MAX };
	for (size_t i = 0; i < COUNT_OF(lies); i++) {
		assert_false(inflate_exactly(packed.data, packed.length, lies[i], &back));
		assert_int_equal(back.length, 0);
	}
	for (size_t cut = 0; cut < packed.length; cut += 97)
		assert_false(inflate_exactly(packed.data, cut, zeros.length, &back));
}

/* As if it had been alone on the link for that long. */
static void transfer(struct gauge *gauge, double seconds, size_t moved, size_t packed)
{
	struct timing timing = gauge_begin(gauge);

	timing.began -= seconds;
	timing.clock -= seconds;
	gauge_end(gauge, timing, moved, packed);
}

static void the_faster_the_link_the_more_packing_must_save(void **state)
{
	struct gauge gauge;

	gauge_init(&gauge);
	gauge_note_exchange(&gauge, 0.0005);
	assert_int_equal(gauge_least_gain(&gauge), 0);

	transfer(&gauge, 100, 500000000, 0);
	assert_in_range(gauge_least_gain(&gauge), 1, 5);
	for (int i = 0; i < 50; i++)
		transfer(&gauge, 10, 1000000000, 0);
	assert_in_range(gauge_least_gain(&gauge), 30, 99);
	for (int i = 0; i < 50; i++)
		transfer(&gauge, 10, 10000000000, 0);
	assert_int_equal(gauge_least_gain(&gauge), 0);
}

static void packing_that_sets_the_pace_is_not_taken_for_a_slow_link(void **state)
{
	struct gauge gauge;

	gauge_init(&gauge);
	gauge_note_exchange(&gauge, 0.0005);
	transfer(&gauge, 10, 50000000, 0);
	for (int i = 0; i < 50; i++)
		transfer(&gauge, 10, 100000000, 4000000000);
	assert_int_equal(gauge_least_gain(&gauge), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_mixture_of_noise_and_repeats_comes_back),
		cmocka_unit_test(repeats_at_the_edge_of_the_window_come_back),
		cmocka_unit_test(a_table_shrinks_and_noise_hardly_grows),
		cmocka_unit_test(a_code_is_complete_and_short_whatever_the_counts),
		cmocka_unit_test(only_the_stated_size_is_inflated),
		cmocka_unit_test(the_faster_the_link_the_more_packing_must_save),
		cmocka_unit_test(packing_that_sets_the_pace_is_not_taken_for_a_slow_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
