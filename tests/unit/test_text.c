#include "unit.h"

#include <e2bfs/base/json.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/task.h>
#include <e2bfs/base/text.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>

#define assert_made(expression, expected)                                                          \
	do {                                                                                       \
		AUTO_BUF out = { 0 };                                                              \
		expression;                                                                        \
		assert_string_equal(buf_text(&out), expected);                                     \
	} while (0)

static void bash_reads_back_every_byte_of_a_word(void **state)
{
	char word[256] = "", echoed[512];
	AUTO_BUF script = { 0 };

	for (int byte = 1; byte < 256; byte++)
		word[byte - 1] = (char)byte;
	buf_puts(&script, "printf %s ");
	buf_add_shell_word(&script, word);
	setenv("SCRIPT", script.data, 1);

	FILE *bash = popen("bash -c \"$SCRIPT\"", "r");
	echoed[fread(echoed, 1, sizeof(echoed) - 1, bash)] = '\0';
	assert_int_equal(pclose(bash), 0);
	assert_string_equal(echoed, word);
}

static void urls_and_terminals_get_only_text(void **state)
{
	assert_made(buf_add_url_encoded(&out, "a b/c&\xc3\xa9~"), "a%20b%2Fc%26%C3%A9~");
	assert_made(buf_add_printable(&out, "\033[2J\n\0\x7f", 7), "\\x1b[2J\\x0a\\x00\\x7f");
	assert_made(buf_add_printable(&out, "\xc3\xa9\xc2\x9b\xc3", 5), "\xc3\xa9\\xc2\\x9b\\xc3");
}

static void only_valid_utf8_has_a_length(void **state)
{
	assert_int_equal(utf8_character_length("\xf0\x9f\x98\x80", 4), 4);
	assert_int_equal(utf8_character_length("\xf0\x9f\x98\x80", 3), 0);
	assert_int_equal(utf8_character_length("\xc0\xaf", 2), 0);
	assert_int_equal(utf8_character_length("\xed\xa0\x80", 3), 0);
	assert_int_equal(utf8_character_length("\xf4\x90\x80\x80", 4), 0);
}

static void base64_goes_both_ways(void **state)
{
	unsigned char bytes[100];

	assert_made(buf_add_base64(&out, "fooba", 5), "Zm9vYmE=");
	assert_made(assert_true(buf_add_unbase64(&out, "Pz8_Pg", 6)), "?\?\?>");
	assert_made(assert_false(buf_add_unbase64(&out, "Zm9v!mE=", 8)), "");
	assert_made(assert_false(buf_add_unbase64(&out, "Zm9vY", 5)), "");
	for (size_t length = 1; length <= sizeof(bytes); length++) {
		AUTO_BUF text = { 0 };
		AUTO_BUF back = { 0 };
		bytes[length - 1] = (unsigned char)(length * 151);
		buf_add_base64(&text, bytes, length);
		assert_true(buf_add_unbase64(&back, text.data, text.length));
		assert_int_equal(back.length, length);
		assert_memory_equal(back.data, bytes, length);
	}
}

static void sizes_parse_or_are_refused(void **state)
{
	static const char *const bad[] = { "", "M", "-1", "1.5G", "1X", "1iB", "16777216T" };
	uint64_t size;

	assert_true(parse_size("4096", &size) && size == 4096);
	assert_true(parse_size("64m", &size) && size == 64 << 20);
	assert_true(parse_size("5GiB", &size) && size == 5ULL << 30);
	for (size_t i = 0; i < COUNT_OF(bad); i++)
		assert_false(parse_size(bad[i], &size));
	assert_false(parse_u64("18446744073709551616", &size));
}

static void only_the_end_of_a_message_gives_its_errno(void **state)
{
	assert_int_equal(errno_from_message("open /a: no such file or directory"), ENOENT);
	assert_int_equal(errno_from_message("write b: no space left on device"), ENOSPC);
	assert_int_equal(errno_from_message("open x: file exists: permission denied"), EACCES);
	assert_int_equal(errno_from_message("File exists: who knows"), 0);
}

static void json_is_whole_and_typed(void **state)
{
	const char *text = "{\"n\":7,\"s\":\"a\\u0000b\",\"t\":\"ok\"}";
	AUTO_JSON *object = json_parse(text, strlen(text));

	assert_int_equal(json_get_int(object, "n", 0), 7);
	assert_int_equal(json_get_int(object, "t", -1), -1);
	assert_string_equal(json_get_string(object, "t", ""), "ok");
	assert_null(json_get_string(object, "s", NULL));
	assert_null(json_get_string(NULL, "s", NULL));
	assert_null(json_parse(text, strlen(text) - 1));
	assert_null(json_parse("{}x", 3));
}

static void paths_compare_by_whole_names(void **state)
{
	AUTO_FREE char *clean = lexical_path("a//b/./../c/");
	AUTO_FREE char *root = lexical_path("/../a/../..");

	assert_string_equal(clean, "/a/c");
	assert_string_equal(root, "/");
	assert_true(path_is_within("/mnt", "/mnt"));
	assert_true(path_is_within("/mnt/a", "/mnt"));
	assert_true(path_is_within("/mnt", "/"));
	assert_false(path_is_within("/mnt2", "/mnt"));
}

static uint64_t fatal_among(int raised, int blocked, int caught)
{
	AUTO_FREE char *text =
		xasprintf("\nShdPnd:\t%016llx\nSigBlk:\t%016llx\nSigCgt:\t%016llx\n",
			  SIGNAL_BIT(raised), SIGNAL_BIT(blocked), SIGNAL_BIT(caught));

	return task_status_parse(text).fatal;
}

static void a_signal_is_fatal_only_if_nothing_stands_in_its_way(void **state)
{
	struct task_status self;

	assert_true(fatal_among(SIGQUIT, SIGHUP, SIGHUP));
	assert_false(fatal_among(SIGQUIT, SIGQUIT, SIGHUP));
	assert_false(fatal_among(SIGQUIT, SIGHUP, SIGQUIT));
	assert_false(fatal_among(SIGTSTP, SIGHUP, SIGHUP));

	assert_true(task_status_read(getpid(), &self));
	assert_int_equal(self.parent, getppid());
	assert_false(self.exiting);
	assert_false(task_status_read(0, &self));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bash_reads_back_every_byte_of_a_word),
		cmocka_unit_test(urls_and_terminals_get_only_text),
		cmocka_unit_test(only_valid_utf8_has_a_length),
		cmocka_unit_test(base64_goes_both_ways),
		cmocka_unit_test(sizes_parse_or_are_refused),
		cmocka_unit_test(only_the_end_of_a_message_gives_its_errno),
		cmocka_unit_test(json_is_whole_and_typed),
		cmocka_unit_test(paths_compare_by_whole_names),
		cmocka_unit_test(a_signal_is_fatal_only_if_nothing_stands_in_its_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
