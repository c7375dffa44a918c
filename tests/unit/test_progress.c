#include "unit.h"

#include <e2bfs/base/text.h>

#include "progress.h"

static const struct progress half = { "big.bin", 1ULL << 30, 2ULL << 30, 8 << 20 };

static void a_line_has_a_bar_only_on_a_terminal(void **state)
{
	AUTO_BUF plain = { 0 };
	AUTO_BUF drawn = { 0 };

	buf_add_progress(&plain, &half, 0);
	buf_add_progress(&drawn, &half, 100);
	assert_string_equal(plain.data, "big.bin   50%  1.0 GiB of 2.0 GiB, 8.0 MiB/s, 2m08s left");
	assert_true(starts_with(drawn.data, "big.bin  [==========>         ]  50%"));
}

static void what_is_unknown_is_left_out(void **state)
{
	AUTO_BUF line = { 0 };

	buf_add_progress(&line, &(struct progress){ .label = "a\033b", .done = 5 }, 80);
	assert_string_equal(line.data, "a\\x1bb  5 B");
}

static void a_line_never_wraps_or_splits_a_character(void **state)
{
	AUTO_BUF label = { 0 };
	struct progress progress = half;

	for (int i = 0; i < 100; i++)
		buf_puts(&label, "\xe2\x82\xac");
	progress.label = label.data;
	for (unsigned columns = 1; columns < 200; columns++) {
		AUTO_BUF line = { 0 };
		AUTO_BUF printable = { 0 };
		buf_add_progress(&line, &progress, columns);
		buf_add_printable(&printable, line.data, line.length);
		assert_true(line.length < columns);
		assert_int_equal(printable.length, line.length);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_has_a_bar_only_on_a_terminal),
		cmocka_unit_test(what_is_unknown_is_left_out),
		cmocka_unit_test(a_line_never_wraps_or_splits_a_character),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
