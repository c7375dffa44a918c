/* What people write for a template: Dockerfiles, patterns and settings. */
#include "unit.h"

#include <e2bfs/jobs/template.h>

#include "../../fs/jobs/templates/dockerfile.h"
#include "../../fs/jobs/templates/ignore.h"
#include "../../fs/jobs/templates/pattern.h"
#include "../../fs/jobs/templates/sdk_pattern.h"
#include "../../fs/jobs/templates/user_text.h"

static void assert_says(const struct call *call, const char *wanted)
{
	if (!strstr(call->why, wanted))
		fail_msg("\"%s\" lacks \"%s\"\n", call->why, wanted);
}

static int parse(struct call *call, const char *text, struct recipe *out)
{
	return dockerfile_parse(call, &(struct dockerfile){ "D", text }, out);
}

static void test_errors_name_line_and_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "", "D:1: there is no FROM" },
		{ "# escape=x\nFROM a", "D:1: the escape character" },
		{ "\n\nRUN a\nFROM a", "D:3: RUN needs a FROM" },
		{ "FROM" NO_BREAK_SPACE "a", "D:1: this has a no-break space" },
		{ "FROM a b", "D:1: write FROM IMAGE" },
		{ "FROM scratch", "D:1: E2B cannot start from scratch" },
		{ "ARG V\nFROM a:$V", "D:2: 'a:' is not the name of an image: give its variables" },
		{ "FROM a\nARG B=b\nFROM $B", "D:3: '' is not the name of an image" },
		{ "FROM --platform=linux/arm64 a", "D:1: E2B builds for linux/amd64, not" },
		{ "FROM a AS b\nFROM c\nCOPY --from=b d e", "D:3: E2B has no COPY --from" },
		{ "FROM a AS b\nONBUILD RUN c\nFROM b", "D:2: E2B has no ONBUILD" },
		{ "FROM a\nRNU b\nFROM c", "D:2: 'RNU' is not an instruction" },
		{ "FROM a\nRUN --mount=src=b,dst=/c d",
		  "D:2: E2B has no bind mounts: COPY b first" },
		{ "FROM a\nRUN --mount=type=cache --mount=type=secret b",
		  "D:2: E2B has no secret" },
		{ "FROM a\nRUN --mount=type=ssh b", "D:2: E2B has no ssh mounts" },
		{ "FROM a\nRUN --mount=type=cache,from=b c",
		  "D:2: E2B cannot mount another stage" },
		{ "FROM a\nRUN --mount=type=cash b", "D:2: 'cash' is not a type of mount" },
		{ "FROM a\nSHELL bash -c", "D:2: SHELL needs a JSON array" },
		{ "FROM a\nUSER a;b", "D:2: 'a;b' is not a user" },
		{ "FROM a\nWORKDIR /a\\$b", "D:2: E2B cannot work in /a$b" },
		{ "FROM a\nADD https://u:p@b/c?d /", "D:2: E2B cannot fetch b/c: use RUN curl" },
		{ "FROM a\nADD git@b:c.git /", "D:2: E2B cannot fetch b:c.git: use RUN git clone" },
		{ "FROM a\nCOPY $B c", "D:2: $B needs the value of B" },
		{ "FROM a\nARG B\nCOPY $B c", "D:3: the source $B is empty" },
		{ "FROM a\nCOPY --chmod=789 b c", "D:2: --chmod=789 is not a mode" },
		{ "FROM a\nCOPY --parents=maybe b c", "D:2: --parents must be true or false" },
		{ "FROM a\nARG B\nENV C=\"${B:?say which}\"", "D:3: B has no value: say which" },
		{ "FROM a\nENV C=${B?}", "D:2: B has no value" },
		{ "FROM a\nENV B=$C\nENV D=${B%x}", "D:3: E2B cannot work out this ${B%...}" },
		{ "FROM a\nENV B=$C\nENV D=${B:-x}", "D:3: E2B cannot work out this ${B:-...}" },
		{ "FROM a\nENV B=${C:-\\}}", "D:2: E2B cannot work out this ${C:-...}" },
		{ "FROM a\nRUN a \\\n b\nRNU c", "D:4: 'RNU' is not an instruction" },
		{ "FROM a\nRUN", "D:2: RUN needs an argument" },
		{ "FROM a\nRUN --fast b", "D:2: RUN has no flag --fast" },
		{ "FROM a\nCMD [\"a\", 80]", "D:2: item 2 of the JSON array" },
		{ "FROM a\nENV A", "D:2: 'A' has no value" },
		{ "FROM a\nENV A=b c", "D:2: 'c' has no =" },
		{ "FROM a\nENV A=\"b", "D:2: a closing \" is missing" },
		{ "FROM a\nENV A=${B", "D:2: a closing } is missing" },
		{ "FROM a\nENV A=${B:1}",
		  "D:2: a Dockerfile has no such form of ${...} (in ${B:1})" },
		{ "FROM a\nARG =b", "D:2: a name is missing" },
		{ "FROM a\nCOPY a", "D:2: COPY needs a source and a destination" },
		{ "FROM a\nCOPY --chown a b", "D:2: --chown needs a value" },
		{ "FROM a\nCOPY --chown=a --chown=b a b", "D:2: --chown is given twice" },
		{ "FROM a\nCOPY a <<E\nE", "D:2: the destination must follow" },
		{ "FROM a\nCOPY <<E b\n${c.d}\nE", "D:2: the here-document has a ${" },
		{ "# caf\xe9\nFROM a\nRUN caf\xe9", "D:3: this is not UTF-8" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct call call = { 0 };
		AUTO_RECIPE recipe = { 0 };

		assert_true(parse(&call, cases[i][0], &recipe) < 0);
		assert_says(&call, cases[i][1]);
	}
}

static void test_what_differs_from_docker_is_named(void **state)
{
	static const char *const cases[][2] = {
		{ "FROM a\nEXPOSE 1\nSTOPSIGNAL 9", "warning: D:3: STOPSIGNAL is ignored" },
		{ "FROM a\nRUN --network=none b", "warning: D:2: --network is ignored" },
		{ "FROM a\nRUN --mount=type=cache --mount=type=cache b",
		  "note: D:2: E2B has no cache" },
		{ "ARG V=1\nFROM a\nENV B=$V", "warning: D:3: V is not set in this stage" },
		{ "FROM a\nENV B=$C\nENV D=$B$C", "note: D:2: C is not set in this file" },
		{ "FROM a\nWORKDIR $B/c", "warning: D:2: B is not set in this file" },
		{ "FROM a\nWORKDIR ${B:-/c}",
		  "note: D:2: B is not set in this file, so it is taken" },
		{ "FROM a\nUSER 7", "note: D:2: E2B takes only a user's name" },
		{ "FROM a\nCOPY --from=b c d\nFROM e", "note: D:1: this stage is not built" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct call call = { 0 };
		AUTO_RECIPE recipe = { 0 };

		assert_int_equal(parse(&call, cases[i][0], &recipe), 0);
		assert_int_equal(recipe.remarks.count, 1);
		if (!starts_with(recipe.remarks.items[0], cases[i][1]))
			fail_msg("\"%s\" is not \"%s\"\n", recipe.remarks.items[0], cases[i][1]);
	}
}

static void test_modifiers(void **state)
{
	static const char *const cases[][2] = {
		{ "${V%.*}", "3.12" },
		{ "${V%%.*}", "3" },
		{ "${V#*.}", "12.1" },
		{ "${V##*.}", "1" },
		{ "${V%x}", "3.12.1" },
		{ "${V/./-}", "3-12.1" },
		{ "${V//./}", "3121" },
		{ "${V//1*/x}", "3.x" },
		{ "${V//*/x}", "x" },
		{ "${P##*/}", "\xc3\xa9[1]" },
		{ "${P%?[1]}", "/a/" },
		{ "${P//\\//_}", "_a_\xc3\xa9[1]" },
		{ "${E-a}${E:-b}", "b" },
		{ "${E+a}${E:+b}", "a" },
		{ "${U-a}${U+b}$U", "a" },
		{ "${U:-${E:-$V}}", "3.12.1" },
		{ "$1$$$@${2:-a}", "a" },
		{ "${V?}${E?}", "3.12.1" },
		{ "$E\xe2\x80\x94", "\xe2\x80\x94" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO_FREE char *text = xasprintf(
			"FROM a\nARG V=3.12.1 P=/a/\xc3\xa9[1] E= U\nENV R=%s", cases[i][0]);
		struct call call = { 0 };
		AUTO_RECIPE recipe = { 0 };

		assert_int_equal(parse(&call, text, &recipe), 0);
		assert_string_equal(step_argument(json_object_array_get_idx(recipe.steps, 3), 1),
				    cases[i][1]);
	}
}

static void test_growth_is_refused_or_harmless(void **state)
{
	struct call call = { 0 };
	AUTO_RECIPE doubling = { 0 };
	AUTO_RECIPE searching = { 0 };
	AUTO_RECIPE endless = { 0 };
	AUTO_WORDS patterns = { 0 };
	AUTO_BUF text = { 0 };

	buf_puts(&text, "FROM a\nENV A=a\n");
	for (int i = 0; i < 1500; i++)
		buf_puts(&text, "ENV A=$A$A\n");
	assert_int_equal(parse(&call, text.data, &doubling), -E2BIG);
	assert_says(&call, "a value may be 128 KiB long");

	buf_truncate(&text, 0);
	buf_printf(&text, "FROM a\nENV A=%04000d\nENV B=", 0);
	for (int i = 0; i < 1000; i++)
		buf_puts(&text, "${A%%*0*1}");
	assert_int_equal(parse(&call, text.data, &searching), -E2BIG);

	buf_truncate(&text, strlen("FROM a\n"));
	for (int i = 0; i < 3000; i++)
		buf_puts(&text, "RUN a\n");
	assert_int_equal(parse(&call, text.data, &endless), -E2BIG);

	buf_truncate(&text, 0);
	for (int i = 0; i < 30; i++)
		buf_puts(&text, "{a,b}");
	assert_false(sdk_pattern_expand(text.data, 1024, &patterns));

	char name[256] = { 0 };
	memset(name, 'a', sizeof(name) - 1);
	assert_false(pattern_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b*", name, PATTERN_IGNORE));
	assert_false(sdk_pattern_matches("+(a|aa)+(a|aa)b", name));
	assert_false(sdk_pattern_expand("{1..999999999}", 1024, &patterns));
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
		{ "[!a]", "b", false, false },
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

static void test_the_sdks_patterns(void **state)
{
	static const char *const braces[][2] = {
		{ "a{1..3}", "a1 a2 a3" },   { "{-01..0}", "-01 000" },
		{ "{9..10..01}", "09 10" },  { "{08..10}", "08 09 10" },
		{ "{5..1..2}", "5 3 1" },    { "{a..c}{x,}", "ax a bx b cx c" },
		{ "{a,{b,c}d}", "a bd cd" }, { "{a}{1..}{,", "'{a}{1..}{,'" },
	};
	/* A pattern, a name that it matches, and one that it does not. */
	static const char *const groups[][3] = {
		{ "@(a|b*).c", "bb.c", "ab.c" }, { "a?(b)", "a", "abb" },
		{ "+(ab|c)", "abcab", "" },      { "x*(ab)", "x", "xaba" },
		{ "!(*.md|a)", "b.c", "b.md" },  { "!(a).[!c]", "b.h", "a.h" },
	};

	for (size_t i = 0; i < COUNT_OF(braces); i++) {
		AUTO_WORDS patterns = { 0 };
		AUTO_BUF joined = { 0 };

		assert_true(sdk_pattern_expand(braces[i][0], 10, &patterns));
		buf_add_joined(&joined, &patterns);
		assert_string_equal(joined.data, braces[i][1]);
	}
	for (size_t i = 0; i < COUNT_OF(groups); i++) {
		assert_true(sdk_pattern_matches(groups[i][0], groups[i][1]));
		assert_false(sdk_pattern_matches(groups[i][0], groups[i][2]));
	}
}

static void test_bad_ignore_lines_are_named(void **state)
{
	static const char *const texts[] = { "a\n\n[b", "a\n#\n!", "\r\n\r\nb\\" };

	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		AUTO(ignore_rules_free) struct ignore_rules rules = { 0 };
		struct call call = { 0 };

		assert_int_equal(ignore_rules_parse(&call, ".dockerignore", texts[i], &rules),
				 -EINVAL);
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
		{ "build_arg=A", "build_arg must be NAME=VALUE" },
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
		cmocka_unit_test(test_what_differs_from_docker_is_named),
		cmocka_unit_test(test_modifiers),
		cmocka_unit_test(test_growth_is_refused_or_harmless),
		cmocka_unit_test(test_every_way_of_saving_reads_alike),
		cmocka_unit_test(test_patterns),
		cmocka_unit_test(test_the_sdks_patterns),
		cmocka_unit_test(test_bad_ignore_lines_are_named),
		cmocka_unit_test(test_settings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
