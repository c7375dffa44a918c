/* The first line is a path, and the rest are patterns: for .dockerignore, and for COPY. */
#include "fuzz.h"

#include "../../fs/jobs/templates/ignore.h"
#include "../../fs/jobs/templates/pattern.h"
#include "../../fs/jobs/templates/sdk_pattern.h"

/* A directory that the walk would skip must hold nothing that the rules keep. */
static void judge_each_level(const struct ignore_rules *rules, const char *path)
{
	struct ignore_verdict verdict = { 0 };
	bool skipped = false;

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *level = xstrndup(path, end - path);
		verdict = ignore_judge(rules, &verdict, level);
		expect(verdict.ignored || !skipped);
		skipped |= verdict.ignored && !ignore_may_keep_below(rules, level);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *text = xstrndup((const char *)data, size);
	char *patterns = text;
	AUTO_FREE char *path = path_clean(strsep(&patterns, "\n"));
	AUTO_FREE char *cleaned_again = path_clean(path);
	AUTO(ignore_rules_free) struct ignore_rules rules = { 0 };
	AUTO_WORDS alternatives = { 0 };
	struct call call = { 0 };

	expect(streq(path, cleaned_again));
	if (!patterns)
		return 0;
	if (ignore_rules_parse(&call, "I", patterns, &rules) == 0)
		judge_each_level(&rules, path);

	sdk_pattern_expand(patterns, 16, &alternatives);
	for (size_t i = 0; i < alternatives.count; i++) {
		const char *pattern = alternatives.items[i];
		bool matches = pattern_matches(pattern, path, PATTERN_SOURCE);
		expect(!pattern_is_literal(pattern) || matches == streq(pattern, path));
		if (sdk_pattern_matches(pattern, path) != matches)
			expect(sdk_pattern_has_group(pattern) || strchr(pattern, '!'));
	}
	return 0;
}
