/* Any text is refused with its line, or gives steps that are UTF-8. */
#include "fuzz.h"

#include "../../fs/jobs/templates/dockerfile.h"
#include "../../fs/jobs/templates/user_text.h"

static void parse(const char *text)
{
	struct call call = { 0 };
	AUTO_RECIPE recipe = { 0 };

	if (dockerfile_parse(&call, &(struct dockerfile){ "D", text }, &recipe) < 0) {
		expect(starts_with(call.why, "D:") && strtol(call.why + 2, NULL, 10) > 0);
		return;
	}
	expect(is_utf8(json_text(recipe.steps)));
	for (size_t i = 0; i < recipe.copy_count; i++)
		expect(is_utf8(recipe.copies[i].source) && is_utf8(recipe.copies[i].destination));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const openings[] = {
		"",
		"FROM a\nRUN ",
		"FROM a\nARG A=a/b B=$C\nENV a=",
		"FROM a\nUSER ",
		"FROM a\nCOPY ",
		"FROM a\nCOPY <<E b\n",
	};
	struct call call = { 0 };
	AUTO_BUF text = { 0 };

	if (user_text_decode(&call, "D", (const char *)data, size, &text) < 0)
		return 0;
	for (size_t i = 0; i < COUNT_OF(openings); i++) {
		AUTO_FREE char *whole = xasprintf("%s%s%s", openings[i], buf_text(&text),
						  strchr(openings[i], '<') ? "E\n" : "");
		parse(whole);
	}
	return 0;
}
