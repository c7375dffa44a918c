#include "unit.h"

#include <e2bfs/base/localfs.h>

#include "cell_summary.h"

/* The outcome must be the same wherever the network cuts the reply. */
static void check_exactly(const char *reply, const char *expected)
{
	static const size_t steps[] = { 1, 2, 3, 5, 7, 16, 1 << 20 };
	struct log_store *store = log_store_new(1 << 20);

	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		AUTO_BUF summary = { 0 };
		summarise_reply(store, reply, strlen(reply), steps[i], &summary);
		assert_string_equal(summary.data, expected);
	}
	log_store_free(store);
}

static char *with_double_quotes(const char *text)
{
	char *copy = xstrdup(text);

	for (char *quote = copy; (quote = strchr(quote, '\''));)
		*quote = '"';
	return copy;
}

/* Both are written with ' for ". */
static void check(const char *reply, const char *expected)
{
	AUTO_FREE char *json = with_double_quotes(reply), *text = with_double_quotes(expected);

	check_exactly(json, text);
}

static void the_recorded_lines(void **state)
{
	AUTO_FREE char *path = xasprintf("%s/interpreter-lines.ndjson", getenv("E2BFS_TEST_DATA"));
	char reply[4096];

	assert_true(read_small_file(path, reply, sizeof(reply)) > 0);
	check_exactly(reply,
		      "stdout=hé😀\n|stderr=e\n|1.txt=[1, 2]|1.json=[1, 2]|2.png=hi|2.gif=GIF|"
		      "error=ZeroDivisionError: division by zero\n...\n|ended");
}

static void escapes(void **state)
{
	check("{'type':'stdout','text':'\\'\\\\\\/\\b\\f\\n\\r\\t\\u0041\\u20AC é'}",
	      "stdout='\\/\b\f\n\r\tA€ é|open");
	check("{'type':'stdout','text':'\\ud83dx\\ude00\\ud83d\\ud83d\\ude00\\ud83d\\n\\ud83d'}",
	      "stdout=\uFFFDx\uFFFD\uFFFD😀\uFFFD\n\uFFFD|open");
	check("{'t\\u0079pe':'stderr','text':'a'}", "stderr=a|open");
}

static void keys_in_any_order(void **state)
{
	check("{'text':'a','type':'stdout'}\r\n{'timestamp':1,'text':'b','type':'stderr'}\n"
	      "{'type':'stdout','text':'c'}\n{'svg':'<s/>','text':'t','type':'result'}\n"
	      "{'traceback':'T','value':'v','name':'N','type':'error'}\n",
	      "stdout=ac|stderr=b|1.svg=<s/>|1.txt=t|error=N: v\nT\n|open");
}

static void results(void **state)
{
	check("{'type':'result','data':{'a':['}',{'b':'\\\\'}]},'chart':null,'jpeg':'YW\\nI=\\n',"
	      "'future':[{}],'extra':{'application/geo+json':{'type':1},'../x/..':'y','text':'z'}}",
	      "1.data.json={'a':['}',{'b':'\\\\'}]}|1.jpeg=ab|1.geo.json={'type':1}|1.x_..=y|1.bin="
	      "z|"
	      "open");
	check("{'type':'result','text':'first','text':'second'}", "1.txt=first|open");
	check("{'type':'novelty','text':'a'}{'type':'result','png':'YWJj", "open");
}

static void errors_are_plain_text(void **state)
{
	check("{'type':'error','name':'A','value':'','traceback':'\\u001b[0;31mred\\u001b[0m\\n\\tx"
	      "\\u001b]0;\\u0000'}{'type':'error','name':'B','value':'b'}{'type':'end_of_execution'"
	      "}",
	      "error=A\nred\n\tx\\x1b]0;\\x00\nB: b\n|ended");
}

static void what_is_not_json(void **state)
{
	check("<html>", "refused");
	check("{'type':'stdout','text':'kept\\q'}", "stdout=kept|refused");
	check("{'type':'stdout','text':'\\u12g4'}", "refused");
	check("{'type' 'stdout'}", "refused");
	check("{'a':,}", "refused");
	check("{'type':'result','png':'!!!!'}", "refused");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_recorded_lines),    cmocka_unit_test(escapes),
		cmocka_unit_test(keys_in_any_order),     cmocka_unit_test(results),
		cmocka_unit_test(errors_are_plain_text), cmocka_unit_test(what_is_not_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
