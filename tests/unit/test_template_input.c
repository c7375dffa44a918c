/* What people write for a template: Dockerfiles, patterns and settings. */
#include "unit.h"

#include <e2bfs/jobs/template.h>

#include "../../fs/jobs/templates/dockerfile.h"
#include "../../fs/jobs/templates/ignore.h"
#include "../../fs/jobs/templates/pattern.h"
#include "../../fs/jobs/templates/user_text.h"

static void assert_says(const struct call *call, const char *wanted)
{
	if (!strstr(call->why, wanted))
		fail_msg("\"%s\" lacks \"%s\"\n", call->why, wanted);
}

static void test_errors_name_line_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "D:1: there is no FROM" },
		{ "# escape=x\nFROM a", "D:1: the escape character" },
		{ "\n\nRUN a\nFROM a", "D:3: RUN needs a FROM" },
		{ "FROM a b", "D:1: write FROM IMAGE" },
		{ "FROM a\n\nFROM b", "D:3: a second FROM" },
		{ "FROM a\nRUN a \\\n b\nRNU c", "D:4: 'RNU' is not an instruction" },
		{ "FROM a\nRUN", "D:2: RUN needs an argument" },
		{ "FROM a\nRUN --fast b", "D:2: RUN has no flag --fast" },
		{ "FROM a\nCMD [\"a\", 80]", "D:2: item 2 of the JSON array" },
		{ "FROM a\nENV A", "D:2: 'A' has no value" },
		{ "FROM a\nENV A=b c", "D:2: 'c' has no =" },
		{ "FROM a\nENV A=\"b", "D:2: a closing \" is missing" },
		{ "FROM a\nENV A=${B", "D:2: a closing } is missing" },
		{ "FROM a\nENV A=${B:1}",
		  "D:2: a Dockerfile has no such form of ${...} in ${B:1}" },
		{ "FROM a\nARG =b", "D:2: a name is missing" },
		{ "FROM a\nCOPY a", "D:2: COPY needs a source and a destination" },
		{ "FROM a\nCOPY --chown a b", "D:2: --chown needs a value" },
		{ "FROM a\nCOPY --chown=a --chown=b a b", "D:2: --chown is given twice" },
		{ "FROM a\nCOPY a/../.. b", "D:2: the source a/../.. is outside" },
		{ "FROM a\nCOPY a <<E\nE", "D:2: the destination must follow" },
		{ "FROM a\nCOPY <<E b\n${c.d}\nE", "D:2: the here-document has a ${" },
		{ "# caf\xe9\nFROM a\nRUN caf\xe9", "D:3: this is not UTF-8" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct call call = { 0 };
		AUTO_RECIPE recipe = { 0 };

		assert_true(dockerfile_parse(&call, "D", cases[i][0], &recipe) < 0);
		assert_says(&call, cases[i][1]);
	}
}

static void test_what_is_ignored_is_named(void **state)
{
	struct call call = { 0 };
	AUTO_RECIPE recipe = { 0 };

	assert_int_equal(dockerfile_parse(&call, "D", "FROM a\nEXPOSE 1\nSHELL []\nRUN --mount=x b",
					  &recipe),
			 0);
	assert_int_equal(recipe.warnings.count, 2);
	assert_true(starts_with(recipe.warnings.items[0], "D:3: SHELL is ignored"));
	assert_true(starts_with(recipe.warnings.items[1], "D:4: --mount is ignored"));
}

static void test_a_variable_in_the_image_is_warned_of(void **state)
{
	struct call call = { 0 };
	AUTO_RECIPE recipe = { 0 };

	assert_int_equal(dockerfile_parse(&call, "D", "ARG V=3\nFROM python:$V", &recipe), 0);
	assert_int_equal(recipe.warnings.count, 1);
	assert_true(starts_with(recipe.warnings.items[0], "D:2: python:$V goes to the server"));
}

static void test_growth_is_refused_or_harmless(void **state)
{
	struct call call = { 0 };
	AUTO_RECIPE doubling = { 0 };
	AUTO_RECIPE endless = { 0 };
	AUTO_WORDS patterns = { 0 };
	AUTO_BUF text = { 0 };

	buf_puts(&text, "FROM a\nENV A=a\n");
	for (int i = 0; i < 1500; i++)
		buf_puts(&text, "ENV A=$A$A\n");
	assert_int_equal(dockerfile_parse(&call, "D", text.data, &doubling), 0);

	for (int i = 0; i < 1500; i++)
		buf_puts(&text, "RUN a\n");
	assert_int_equal(dockerfile_parse(&call, "D", text.data, &endless), -E2BIG);

	buf_truncate(&text, 0);
	for (int i = 0; i < 30; i++)
		buf_puts(&text, "{a,b}");
	assert_false(pattern_expand_braces(text.data, 1024, &patterns));

	char name[256] = { 0 };
	memset(name, 'a', sizeof(name) - 1);
	assert_false(pattern_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b*", name, PATTERN_IGNORE));
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void test_every_way_of_saving_reads_alike(void **state)
{
	static const struct {
		const char *bytes;
		size_t length;
	} saved[] = {
		{ BYTES("x\n\xc3\xa9") },           { BYTES("\xef\xbb\xbfx\r\n\xc3\xa9\r\n") },
		{ BYTES("x\r\xc3\xa9\r") },         { BYTES("\xff\xfex\0\r\0\n\0\xe9\0") },
		{ BYTES("\xfe\xff\0x\0\n\0\xe9") }, { BYTES("x\0\n\0\xe9\0") },
	};
	struct call call = { 0 };

	for (size_t i = 0; i < COUNT_OF(saved); i++) {
		AUTO_BUF text = { 0 };
		assert_int_equal(
			user_text_decode(&call, "D", saved[i].bytes, saved[i].length, &text), 0);
		assert_string_equal(text.data, "x\n\xc3\xa9\n");
	}

	AUTO_BUF text = { 0 };
	assert_int_equal(user_text_decode(&call, "D", BYTES("\xff\xfex"), &text), -EILSEQ);
	assert_says(&call, "UTF-16");
}

static void test_patterns(void **state)
{
	static const struct {
		const char *pattern, *text;
		bool as_source, as_ignore;
	} cases[] = {
		{ "*.c", ".c", true, true },
		{ "*.c", "a/b.c", false, false },
		{ "?", "\xc3\xa9", true, true },
		{ "??", "\xc3\xa9", false, false },
		{ "[!a]", "b", true, false },
		{ "[^a]", "b", true, true },
		{ "[\xc3\xa0-\xc3\xbf]x", "\xc3\xa9x", true, true },
		{ "a\\*", "a*", true, true },
		{ "a\\*", "ab", false, false },
		{ "**/b", "b", false, true },
		{ "**/b", "x/ab", false, false },
		{ "a/**/b", "a/x/y/b", false, true },
		{ "a/**", "a", false, false },
		{ "**.log", "a/b.log", false, true },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		const char *pattern = cases[i].pattern, *text = cases[i].text;
		if (pattern_matches(pattern, text, PATTERN_SOURCE) != cases[i].as_source ||
		    pattern_matches(pattern, text, PATTERN_IGNORE) != cases[i].as_ignore)
			fail_msg("%s is judged wrongly by %s\n", text, pattern);
	}
}

static void test_bad_ignore_lines_are_named(void **state)
{
	static const char *const texts[] = { "a\n\n[b", "a\n#\n!", "\r\n\r\nb\\" };

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		AUTO(ignore_rules_free) struct ignore_rules rules = { 0 };
		struct call call = { 0 };

		assert_int_equal(ignore_rules_parse(&call, texts[i], &rules), -EINVAL);
		assert_says(&call, ".dockerignore:3: ");
	}
}

static void test_settings(void **state)
{
	static const char *const refused[][2] = {
		{ "\ncpu=2", "build, line 2: unknown key 'cpu'" },
		{ "memory_mb=1G", "memory_mb must be a whole number" },
		{ "cpus=0", "cpus must be a whole number" },
		{ "no_cache=maybe", "no_cache must be true or false" },
		{ "tags=[a]", "is not a list of tags" },
	};
	AUTO_TEMPLATE_SETTINGS settings = { 0 };
	struct call call = { 0 };

	assert_int_equal(
		template_settings_parse(
			&call, &settings,
			BYTES("CPUS = 4 \r\ntags=a, b.1\r\nno_cache=Yes\r\nstart_cmd=a 'b c'")),
		0);
	assert_int_equal(settings.cpus, 4);
	assert_string_equal(json_text(settings.tags), "[\"a\",\"b.1\"]");
	assert_true(settings.no_cache);
	assert_string_equal(settings.start_command, "a 'b c'");

	for (size_t i = 0; i < COUNT_OF(refused); i++) {
		const char *text = refused[i][0];
		assert_int_equal(template_settings_parse(&call, &settings, text, strlen(text)),
				 -EINVAL);
		assert_says(&call, refused[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_errors_name_line_and_cause),
		cmocka_unit_test(test_what_is_ignored_is_named),
		cmocka_unit_test(test_a_variable_in_the_image_is_warned_of),
		cmocka_unit_test(test_growth_is_refused_or_harmless),
		cmocka_unit_test(test_every_way_of_saving_reads_alike),
		cmocka_unit_test(test_patterns),
		cmocka_unit_test(test_bad_ignore_lines_are_named),
		cmocka_unit_test(test_settings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
