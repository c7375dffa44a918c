#include "unit.h"

#include <math.h>

#include <e2bfs/base/text.h>

#include "options.h"

#define AUTO_OPTIONS AUTO(options_free) struct options

static int parse(struct call *call, const char *list, struct options *options)
{
	/* The order in which mount(8) passes them. */
	char *argv[] = { "e2bfs", "local", "mnt", "-o", (char *)list, NULL };

	return options_parse(call, COUNT_OF(argv) - 1, argv, options);
}

static void values_are_read(void **state)
{
	AUTO_OPTIONS options = { 0 };
	const char *list = "user=root, writeback,cache_timeout=0.5,memory=1g,outage=Forever,"
			   "keepalive=never,delta=Never,timeout=60s,,log=\"a,b\"\\,c\r";

	assert_int_equal(parse(&(struct call){ 0 }, list, &options), 0);
	assert_string_equal(options.source, "local");
	assert_string_equal(options.mountpoint, "mnt");
	assert_string_equal(options.mount.user, "root");
	assert_string_equal(options.log, "a,b,c");
	assert_true(options.mount.writeback && !options.mount.raw_symlinks);
	assert_true(options.mount.cache_timeout == 0.5 && isinf(options.mount.outage));
	assert_true(options.mount.compresses && !options.mount.deltas);
	assert_int_equal(options.mount.memory, 1 << 30);
	assert_int_equal(options.mount.keepalive, KEEPALIVE_NEVER);
	assert_int_equal(options.mount.timeout, 60);
}

static void fstab_cannot_turn_on_devices_or_setuid(void **state)
{
	AUTO_OPTIONS options = { 0 };
	const char *list =
		"defaults,ro,user,noauto,x-systemd.automount,_netdev,dev,suid,allow_other";

	assert_int_equal(parse(&(struct call){ 0 }, list, &options), 0);
	assert_string_equal(buf_text(&options.fuse), "ro,allow_other,");
	assert_null(options.mount.user);
}

static void a_refusal_names_the_option_but_not_its_value(void **state)
{
	static const char *const bad[] = {
		"token=secret",    "memory=1K",         "memory",       "outage=nan",
		"timeout=0",       "cache_timeout=inf", "writeback=no", "user=",
		"code_url=secret", "compress=always",   "delta",
	};

	for (size_t i = 0; i < COUNT_OF(bad); i++) {
		AUTO_OPTIONS options = { 0 };
		AUTO_FREE char *name = xstrndup(bad[i], strcspn(bad[i], "="));
		struct call call = { 0 };
		assert_int_equal(parse(&call, bad[i], &options), -EINVAL);
		assert_non_null(strstr(call.why, name));
		assert_null(strstr(call.why, "secret"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_read),
		cmocka_unit_test(fstab_cannot_turn_on_devices_or_setuid),
		cmocka_unit_test(a_refusal_names_the_option_but_not_its_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
