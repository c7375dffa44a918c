#include "unit.h"

#include "../../fs/jobs/templates/e2b_toml.h"

#define AUTO_E2B_TOML AUTO(e2b_toml_free) struct e2b_toml

static void parse(const char *text, struct e2b_toml *out)
{
	struct call call = { 0 };

	if (e2b_toml_parse(&call, "T", text, out) < 0)
		fail_msg("%s: %s\n", text, call.why);
}

static void test_every_kind_of_string(void **state)
{
	static const char *const cases[][2] = {
		{ "start_cmd = \"a \\\"b\\\" \\\\ \\t#c\" # d", "a \"b\" \\ \t#c" },
		{ "start_cmd='a \\n \"b\"'", "a \\n \"b\"" },
		{ "\t\"start_cmd\"\t=\t\"\\u00e9\\u20ac\\U0001F600\"",
		  "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80" },
		{ "START_CMD = \"\"\"\na\n# b\n\"\"\"", "a\n# b\n" },
		{ "start_cmd = \"\"\"a \\  \n\n   b \"\" \"\"\"\"\"", "a b \"\" \"\"" },
		{ "'start_cmd' = '''\n'a' \\\nb''''", "'a' \\\nb'" },
		{ "start_cmd = \"\"\"\"a\" b\"\"\"", "\"a\" b" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO_E2B_TOML toml = { 0 };

		parse(cases[i][0], &toml);
		assert_string_equal(toml.settings.start_command, cases[i][1]);
	}
}

static void test_every_kind_of_number(void **state)
{
	static const char *const numbers[] = {
		"4096",     "4_096", "+4096 # MB", "0x1_000", "0o10000", "0b1_0000_0000_0000",
		"\"4096\"",
	};

	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		AUTO_FREE char *text = xasprintf("memory_mb = %s\n", numbers[i]);
		AUTO_E2B_TOML toml = { 0 };

		parse(text, &toml);
		assert_int_equal(toml.settings.memory_mb, 4096);
	}
}

static void test_the_rest_is_refused_by_line(void **state)
{
	static const char *const cases[][2] = {
		{ "\n[template]\ncpu_count = 2", "T:2: tables are not read" },
		{ "a.b = 1", "T:1: dotted keys" },
		{ "start_cmd = [\"a\"]", "T:1: arrays and tables are not read" },
		{ "start_cmd = npm start", "T:1: the value of start_cmd needs straight double" },
		{ "start_cmd = \xe2\x80\x9cz\xe2\x80\x9d",
		  "T:1: the value of start_cmd needs straight" },
		{ "start_cmd = true", "T:1: the value of start_cmd needs double quotes" },
		{ "start_cmd = \"a \"b\"\"", "T:1: text follows the value of start_cmd" },
		{ "start_cmd = \"a\nb\"", "T:1: a closing \" is missing" },
		{ "\nstart_cmd = '''a\nb", "T:2: a closing ''' is missing" },
		{ "a = '''\n'''\ndockerfile = \"a\\e\"", "T:3: TOML has no such escape" },
		{ "start_cmd = \"\\u0000\"", "T:1: \\u0000 is no character" },
		{ "start_cmd = \"\\ud800\"", "T:1: \\ud800 is no character" },
		{ "start_cmd = \"caf\xe9\"", "T:1: this is not UTF-8" },
		{ "cpu_count: 2", "T:1: write KEY = VALUE" },
		{ "cpu_count =", "T:1: cpu_count has no value" },
		{ "cpu_count = 1\ncpu_count = 2", "T:2: cpu_count is set on line 1 too" },
		{ "cpu_count = -2", "T:1: cpu_count must be a whole number above 0, not '-2'" },
		{ "memory_mb = 4,096", "T:1: memory_mb must be a whole number" },
		{ "memory_mb = 4.096", "T:1: memory_mb must be a whole number" },
		{ "memory_mb = 4 096", "T:1: memory_mb must be a whole number" },
		{ "memory_mb = 4__096", "T:1: memory_mb must be a whole number" },
		{ "memory_mb = 4e3", "T:1: memory_mb must be a whole number" },
		{ "memory_mb = 18446744073709555712", "T:1: memory_mb must be a whole number" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		AUTO_E2B_TOML toml = { 0 };
		struct call call = { 0 };

		assert_true(e2b_toml_parse(&call, "T", cases[i][0], &toml) < 0);
		if (!starts_with(call.why, cases[i][1]))
			fail_msg("\"%s\" is not \"%s\"\n", call.why, cases[i][1]);
	}
}

static void test_an_unknown_key_is_warned_of(void **state)
{
	AUTO_E2B_TOML toml = { 0 };

	parse("team_id = \"a\"\ntemplate_id = \"b\"\ncpus = 4\n", &toml);
	assert_int_equal(toml.settings.cpus, 0);
	assert_int_equal(toml.warnings.count, 1);
	assert_true(starts_with(toml.warnings.items[0], "T:3: cpus is ignored"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_kind_of_string),
		cmocka_unit_test(test_every_kind_of_number),
		cmocka_unit_test(test_the_rest_is_refused_by_line),
		cmocka_unit_test(test_an_unknown_key_is_warned_of),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
