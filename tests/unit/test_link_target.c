#include "unit.h"

#include <e2bfs/base/text.h>
#include <e2bfs/tree/link_target.h>

#define ROOT "/mnt/files"

static void check(const char *path, const char *target, const char *expected)
{
	AUTO_BUF shown = { 0 };

	link_target_confine(&shown, ROOT, path, target);
	assert_string_equal(buf_text(&shown), expected);
}

static void harmless_targets_are_unchanged(void **state)
{
	check("/a/b/link", "file", "file");
	check("/a/b/link", "./x//y/", "./x//y/");
	check("/a/b/link", "../lib/x", "../lib/x");
	check("/a/b/link", ".././../x", ".././../x");
	check("/link", ".../..x/x..", ".../..x/x..");
}

static void absolute_targets_start_at_the_root(void **state)
{
	check("/a/link", "/", ROOT);
	check("/a/link", "/usr/bin/python3", ROOT "/usr/bin/python3");
	check("/a/link", "//../../etc/./passwd", ROOT "/etc/passwd");
}

static void climbing_stops_at_the_root(void **state)
{
	check("/link", "..", ROOT);
	check("/a/b/link", "../../../status.json", ROOT "/status.json");
	check("/a/b/link", "x/../y", ROOT "/a/b/y");
	check("/a/link", "x/../../../../y", ROOT "/y");
}

static void only_the_whole_prefix_is_undone(void **state)
{
	assert_string_equal(link_target_release(ROOT, ROOT "/usr/bin"), "/usr/bin");
	assert_string_equal(link_target_release(ROOT, ROOT), "/");
	assert_string_equal(link_target_release(ROOT, ROOT "2/x"), ROOT "2/x");
	assert_string_equal(link_target_release(ROOT, "../x"), "../x");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(harmless_targets_are_unchanged),
		cmocka_unit_test(absolute_targets_start_at_the_root),
		cmocka_unit_test(climbing_stops_at_the_root),
		cmocka_unit_test(only_the_whole_prefix_is_undone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
