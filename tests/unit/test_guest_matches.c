/* REQUEST_MATCH: which pieces the guest finds, and that it copies no others. */
#include "guest_fixture.h"

#include <sys/param.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/wire/deltas.h>

#define SIZE (3L << 20)
#define EDGES (3 * LONGEST_PIECE) /* What one edit may cost beyond its own bytes. */

static struct file_ref stage;
static struct match_result result;

static char *noise(unsigned seed)
{
	char *bytes = kept(xmalloc(SIZE));

	for (off_t i = 0; i < SIZE; i++)
		bytes[i] = (char)(rand_r(&seed) >> 8);
	return bytes;
}

static void write_old(const char *bytes, size_t length, off_t offset)
{
	AUTO_CLOSE int fd = open("old", O_WRONLY | O_CREAT, 0644);

	assert_int_equal(pwrite_all(fd, bytes, length, offset), 0);
}

/* Returns how many bytes were not copied. The stage must have the others, and zeros for those. */
static size_t offer(const char *bytes, size_t length, off_t offset, unsigned milliseconds)
{
	struct match match = { stage, named("old"), stage.stage, milliseconds };
	struct buf arguments = { 0 };
	struct answer answer;
	size_t missing = 0;

	wire_match(WIRE_WRITER(&arguments), &match);
	for (size_t at = 0, step; at < length; at += step) {
		step = first_piece_length(bytes + at, length - at);
		struct offered_piece piece = { { offset + (off_t)at, step },
					       hash_piece(bytes + at, step, match.seed) };
		wire_offered_piece(WIRE_WRITER(&arguments), &piece);
	}
	assert_int_equal(ask(REQUEST_MATCH, &arguments, "", &answer), 0);

	struct wire head = wire_reader(answer.head.data, answer.head.length);
	wire_match_result(&head, &result);
	assert_true(wire_is_done(&head));

	AUTO_CLOSE int fd =
		open(kept(xasprintf(HIDDEN_PREFIX NEAR_MOUNT_ID "-%jx", (uintmax_t)stage.stage)),
		     O_RDONLY);
	char *staged = kept(xcalloc(length, 1)), *zeros = kept(xcalloc(LONGEST_PIECE, 1));
	assert_true(pread_all(fd, staged, length, offset) >= 0);
	for (size_t i = 0, at = 0, step; at < length; i++, at += step) {
		bool copied = isset(result.copied.data, i);
		step = first_piece_length(bytes + at, length - at);
		assert_true(memcmp(staged + at, copied ? bytes + at : zeros, step) == 0);
		missing += copied ? 0 : step;
	}
	return missing;
}

/* Returns the content of a new old file. */
static char *begin(void)
{
	char *old = noise(1);

	write_old(old, SIZE, 0);
	stage = (struct file_ref){ .stage = stage.stage + 1, .place = place_at("new") };
	return old;
}

static void pieces_keep_to_their_bounds(void **state)
{
	const char *bytes = noise(1), *zeros = kept(xcalloc(SIZE, 1));
	size_t count = 0;

	for (size_t at = 0, step; at < SIZE - LONGEST_PIECE; at += step, count++) {
		step = first_piece_length(bytes + at, SIZE - at);
		assert_in_range(step, SHORTEST_PIECE, LONGEST_PIECE);
	}
	assert_in_range(SIZE / count, 8000, 13000);
	assert_in_range(first_piece_length(zeros, SIZE), SHORTEST_PIECE, LONGEST_PIECE);
	assert_int_equal(first_piece_length(bytes, 5), 5);
}

static void a_part_is_found_whole_wherever_it_is_cut_or_goes(void **state)
{
	const char *old = begin();

	assert_int_equal(offer(old + 12345, 500000, 12345, 0), 0);
	assert_int_equal(offer(old + SIZE - 300001, 300001, 600000, LONGEST_SEARCH), 0);
	assert_int_equal(offer(old + 7, 300000, 10 * SIZE, LONGEST_SEARCH), 0);
	assert_false(result.hopeless);
}

static void an_insertion_costs_little_even_with_no_time_to_search(void **state)
{
	const char *old = begin();
	char *new = noise(2);

	memcpy(new, old, SIZE / 3);
	memcpy(new + SIZE / 3 + 1000, old + SIZE / 3, SIZE - SIZE / 3 - 1000);
	assert_in_range(offer(new, SIZE, 0, 0), 1000, 1000 + EDGES);
}

static void what_has_changed_since_it_was_indexed_is_not_copied(void **state)
{
	const char *old = begin();

	assert_int_equal(offer(noise(2), SIZE, 0, LONGEST_SEARCH), SIZE);
	write_old("XX", 2, SIZE / 4);
	assert_int_equal(truncate("old", SIZE / 2), 0);
	assert_in_range(offer(old, SIZE, 1, LONGEST_SEARCH), SIZE / 2 + 2, SIZE / 2 + EDGES);
}

static void a_new_guest_goes_on(void **state)
{
	const char *old = begin();

	assert_int_equal(offer(old, SIZE / 2, 99, LONGEST_SEARCH), 0);
	stage.id = result.stage;
	near_guest_restart(guest);
	assert_int_equal(offer(old + SIZE / 2, SIZE / 2, SIZE / 2 + 99, LONGEST_SEARCH), 0);
}

static void what_is_no_file_to_read_is_hopeless(void **state)
{
	static const char *const changes[] = { "true", "mkfifo old", "ln -s /dev/zero old",
					       "mkdir old" };

	for (size_t i = 0; i < COUNT_OF(changes); i++) {
		const char *old = begin();
		shell("rm old");
		shell(changes[i]);
		assert_int_equal(offer(old, SIZE / 8, 0, LONGEST_SEARCH), SIZE / 8);
		assert_true(result.hopeless);
		shell("rm -rf old");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		GUEST_TEST(pieces_keep_to_their_bounds),
		GUEST_TEST(a_part_is_found_whole_wherever_it_is_cut_or_goes),
		GUEST_TEST(an_insertion_costs_little_even_with_no_time_to_search),
		GUEST_TEST(what_has_changed_since_it_was_indexed_is_not_copied),
		GUEST_TEST(a_new_guest_goes_on),
		GUEST_TEST(what_is_no_file_to_read_is_hopeless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
