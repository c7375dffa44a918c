/* Settings, addresses and replies. Nothing here sends a request. */
#include "unit.h"

#include <stdio.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>

#include "keeper.h"

#define AUTO_SETTINGS AUTO(settings_free) struct settings

static char home[] = "/tmp/e2bfs-account-XXXXXX";
static char directory[64], config[64];

static int make_home(void **state)
{
	if (!mkdtemp(home))
		return -1;
	snprintf(directory, sizeof(directory), "%s/.e2b", home);
	snprintf(config, sizeof(config), "%s/.e2b/config.json", home);
	return mkdir(directory, 0700);
}

static int remove_home(void **state)
{
	unlink(config);
	return rmdir(directory) || rmdir(home);
}

static int reset(void **state)
{
	unlink(config);
	return clearenv() || setenv("HOME", home, 1) || setenv("E2B_API_KEY", "e2b_1", 1);
}

static void write_config(const char *text)
{
	FILE *file = fopen(config, "w");

	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static void assert_urls(const char *domain, const char *api, const char *envd, const char *code)
{
	AUTO_SETTINGS settings;

	assert_int_equal(settings_read(&(struct call){ 0 }, &settings), 0);
	AUTO_FREE char *envd_url = settings_port_url(&settings, "i1", domain, ENVD_PORT);
	AUTO_FREE char *code_url = settings_port_url(&settings, "i1", domain, INTERPRETER_PORT);
	assert_string_equal(settings.api_url, api);
	assert_string_equal(envd_url, envd);
	assert_string_equal(code_url, code);
}

static void assert_key(const char *key)
{
	AUTO_SETTINGS settings;

	assert_int_equal(settings_read(&(struct call){ 0 }, &settings), 0);
	assert_string_equal(settings.key, key);
}

static void assert_refused(int error, const char *cause)
{
	AUTO_SETTINGS settings;
	struct call call = { 0 };

	assert_int_equal(settings_read(&call, &settings), error);
	assert_non_null(strstr(call.why, cause));
	assert_null(strstr(call.why, "e2b_"));
}

static void urls_follow_the_domain(void **state)
{
	setenv("E2B_DOMAIN", "", 1);
	assert_urls(NULL, "https://api.e2b.app", "https://sandbox.e2b.app",
		    "https://49999-i1.e2b.app");
	assert_urls("sbx.example.test", "https://api.e2b.app", "https://49983-i1.sbx.example.test",
		    "https://49999-i1.sbx.example.test");
	setenv("E2B_DOMAIN", "own.test", 1);
	assert_urls(NULL, "https://api.own.test", "https://49983-i1.own.test",
		    "https://49999-i1.own.test");
}

static void urls_beat_debug_which_beats_the_domain(void **state)
{
	setenv("E2B_DEBUG", "True", 1);
	assert_urls("a.test", "http://localhost:3000", "http://localhost:49983",
		    "http://localhost:49999");
	setenv("E2B_API_URL", "http://h.test/e2b/api/\r", 1);
	setenv("E2B_SANDBOX_URL", "http://h.test/e2b/envd", 1);
	assert_urls("a.test", "http://h.test/e2b/api", "http://h.test/e2b/envd",
		    "http://h.test/e2b/envd");
}

static void bad_variables_are_named(void **state)
{
	setenv("E2B_SANDBOX_URL", "file:///etc", 1);
	assert_refused(-EINVAL, "E2B_SANDBOX_URL");
	setenv("E2B_API_URL", "h.test", 1);
	assert_refused(-EINVAL, "E2B_API_URL");
	setenv("E2B_DOMAIN", "https://e2b.app", 1);
	assert_refused(-EINVAL, "E2B_DOMAIN");
	setenv("E2B_API_KEY", "e2b_1\nX: y", 1);
	assert_refused(-EINVAL, "E2B_API_KEY");
}

static void the_config_file_counts_without_the_variable(void **state)
{
	write_config("not even JSON");
	assert_key("e2b_1");
	setenv("E2B_API_KEY", "", 1);
	assert_refused(-EINVAL, config);

	write_config("{\"version\": 2, \"projectApiKey\": \"e2b_2\", \"teamApiKey\": \"e2b_3\"}");
	assert_key("e2b_2");
	write_config("\xef\xbb\xbf{\r\n\"version\": 1,\r\n\"teamApiKey\": \" e2b_3\"\r\n}\r\n");
	assert_key("e2b_3");
	write_config("{\"version\": 2}");
	assert_refused(-ENOKEY, "projectApiKey");
	unlink(config);
	assert_refused(-ENOKEY, "E2B_API_KEY");
}

static int parse(const char *members, struct sandbox_info *info)
{
	AUTO_FREE char *text = xasprintf("{\"sandboxID\": \"i1\", %s}", members);
	AUTO_JSON *object = json_parse(text, strlen(text));

	assert_non_null(object);
	return sandbox_info_parse(&(struct call){ 0 }, object, info);
}

static void values_unfit_for_a_url_or_header_are_refused(void **state)
{
	static const char *const unfit[] = {
		"\"sandboxID\": \"../x\"",         "\"sandboxID\": \"a.b\"",
		"\"sandboxID\": \"a\\u0000b\"",    "\"sandboxID\": 7",
		"\"domain\": \"a.test/x\"",        "\"domain\": \"a.test@b.test\"",
		"\"domain\": \"a.test:1x\"",       "\"envdAccessToken\": \"a\\r\\nX: y\"",
		"\"trafficAccessToken\": \"\\n\"",
	};
	AUTO_SANDBOX_INFO info = { 0 };

	for (size_t i = 0; i < COUNT_OF(unfit); i++)
		assert_int_equal(parse(unfit[i], &info), -EPROTO);
	assert_int_equal(parse("\"domain\": null, \"state\": \"paused\"", &info), 0);
	assert_int_equal(info.state, SANDBOX_PAUSED);
}

static void dates_may_have_fractions_and_offsets(void **state)
{
	AUTO_SANDBOX_INFO info = { 0 };

	parse("\"endAt\": \"2026-01-01T00:05:00Z\"", &info);
	assert_true(info.end == 1767225900);
	parse("\"endAt\": \"2026-01-01T01:35:00.500000000+01:30\"", &info);
	assert_true(info.end == 1767225900.5);
	parse("\"endAt\": \"soon\"", &info);
	assert_true(info.end == 0);
}

static void versions_compare_by_number(void **state)
{
	static char *const old[] = { "0.3.9", "0.3.12", "0.1.0", "v0.2.0" };
	static char *const recent[] = { "0.4.0", "0.5.10", "0.10.0", "1.0.0", "nightly", NULL };
	struct sandbox_info info = { .id = "i1" };
	struct call call = { 0 };

	for (size_t i = 0; i < COUNT_OF(old); i++) {
		info.envd_version = old[i];
		assert_int_equal(sandbox_info_check_version(&call, &info), -EPROTONOSUPPORT);
	}
	for (size_t i = 0; i < COUNT_OF(recent); i++) {
		info.envd_version = recent[i];
		assert_int_equal(sandbox_info_check_version(&call, &info), 0);
	}
}

static void busy_lasts_five_minutes(void **state)
{
	assert_true(keeper_wants(&(struct mount_options){ .keepalive = KEEPALIVE_BUSY }, 299));
	assert_false(keeper_wants(&(struct mount_options){ .keepalive = KEEPALIVE_BUSY }, 301));
	assert_true(keeper_wants(&(struct mount_options){ .keepalive = KEEPALIVE_ALWAYS }, 1e9));
	assert_false(keeper_wants(&(struct mount_options){ .keepalive = KEEPALIVE_NEVER }, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(urls_follow_the_domain, reset),
		cmocka_unit_test_setup(urls_beat_debug_which_beats_the_domain, reset),
		cmocka_unit_test_setup(bad_variables_are_named, reset),
		cmocka_unit_test_setup(the_config_file_counts_without_the_variable, reset),
		cmocka_unit_test(values_unfit_for_a_url_or_header_are_refused),
		cmocka_unit_test(dates_may_have_fractions_and_offsets),
		cmocka_unit_test(versions_compare_by_number),
		cmocka_unit_test(busy_lasts_five_minutes),
	};

	return cmocka_run_group_tests(tests, make_home, remove_home);
}
