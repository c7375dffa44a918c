#include "unit.h"

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/text.h>

/* Each entry as LINE:KEY=VALUE| or else the sentence. */
static void check(const char *text, const char *expected)
{
	AUTO_ENV_FILE file = { 0 };
	AUTO_BUF got = { 0 };
	struct call call = { 0 };

	int r = env_file_parse(&call, "env", text, strlen(text), &file);
	for (size_t i = 0; r == 0 && i < file.count; i++)
		buf_printf(&got, "%u:%s=%s|", file.entries[i].line, file.entries[i].key,
			   file.entries[i].value);
	if (r < 0)
		buf_add(&got, call.why, strlen(expected));
	assert_string_equal(buf_text(&got), expected);
	assert_null(strstr(call.why, "secret"));
}

static void plain_lines(void **state)
{
	check("", "");
	check("A=1\n\n # note\nb_2=\nA=again", "1:A=1|4:b_2=|5:A=again|");
	check("\xef\xbb\xbf"
	      "A=1\r\nB=2\rC=3 \t\r\n",
	      "1:A=1|2:B=2|3:C=3|");
	check("  export\tA = two words\nexport=1\nexported=2",
	      "1:A=two words|2:export=1|3:exported=2|");
	check("A=#fff\nB=x#y # note\nC= # note", "1:A=#fff|2:B=x#y|3:C=|");
	check("A=$HOME `x` it's a=\"b\" \\n", "1:A=$HOME `x` it's a=\"b\" \\n|");
}

static void quoted_values(void **state)
{
	check("A=' $x \\n # \"' # note", "1:A= $x \\n # \"|");
	check("A=\"\\\"\\n\\\\\\$\\d'\"", "1:A=\"\n\\$\\d'|");
	check("A=\"two\r\nlines\"\r\nB=''", "1:A=two\nlines|3:B=|");
}

static void mistakes_name_their_line(void **state)
{
	check("A=1\r\nsecret\r\n", "env, line 2: expected KEY=VALUE");
	check("=secret", "env, line 1: expected KEY=VALUE");
	check("\n\n1A=secret", "env, line 3: expected KEY=VALUE");
	check("A-B=secret", "env, line 1: expected KEY=VALUE");
	check("A=1\nB=\"secret\nC=3\\", "env, line 2: the quote is never closed");
	check("A='secret'x", "env, line 1: text follows the closing quote");
}

static void utf16_is_named(void **state)
{
	static const char text[] = "\xff\xfe"
				   "A\0=\0"
				   "1\0";
	AUTO_ENV_FILE file = { 0 };
	struct call call = { 0 };

	assert_int_equal(env_file_parse(&call, "env", text, sizeof(text) - 1, &file), -EINVAL);
	assert_non_null(strstr(call.why, "UTF-16"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_lines),
		cmocka_unit_test(quoted_values),
		cmocka_unit_test(mistakes_name_their_line),
		cmocka_unit_test(utf16_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
