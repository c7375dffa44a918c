/* Any text is refused with its line, or gives steps whose sources stay in the context. */
#include "fuzz.h"

#include "../../fs/jobs/templates/dockerfile.h"
#include "../../fs/jobs/templates/pattern.h"
#include "../../fs/jobs/templates/user_text.h"

static void parse(const char *text)
{
	struct call call = { 0 };
	AUTO_RECIPE recipe = { 0 };

	if (dockerfile_parse(&call, "D", text, &recipe) < 0) {
		expect(starts_with(call.why, "D:") && strtol(call.why + 2, NULL, 10) > 0);
		return;
	}
	for (size_t i = 0; i < recipe.copy_count; i++) {
		AUTO_FREE char *clean = path_clean(recipe.copies[i].source);
		expect(*recipe.copies[i].source != '/' && !path_climbs_out(clean));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const openings[] = {
		"", "FROM a\nRUN ", "FROM a\nENV a=", "FROM a\nCOPY ", "FROM a\nCOPY <<E b\n",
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
