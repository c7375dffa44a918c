#include "ignore.h"

#include <limits.h>

#include "pattern.h"

void ignore_rules_free(struct ignore_rules *rules)
{
	words_free(&rules->patterns);
}

int ignore_rules_add(struct call *call, struct ignore_rules *rules, const char *rule)
{
	AUTO_FREE char *line = xstrdup(rule);
	bool keeps = *line == '!';
	const char *written = trim_spaces(line + keeps);
	AUTO_FREE char *pattern = path_clean(written);
	AUTO_FREE char *marked = xasprintf("%c%s", keeps ? '!' : ' ', pattern);

	if (!*written)
		return fail(call, -EINVAL, "a pattern must follow the !");
	if (strlen(pattern) >= PATH_MAX)
		return fail(call, -ENAMETOOLONG, "the pattern is longer than any path");
	if (!pattern_is_whole(pattern))
		return fail(call, -EINVAL, "'%.200s' has a [ with no ], or ends in \\", written);
	if (rules->patterns.count == IGNORE_RULE_LIMIT)
		return fail(call, -E2BIG, "there may be %d patterns at most", IGNORE_RULE_LIMIT);

	words_add(&rules->patterns, marked, strlen(marked));
	return 0;
}

int ignore_rules_parse(struct call *call, const char *name, const char *text,
		       struct ignore_rules *out)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = copy;

	out->name = name;
	for (unsigned number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");
		if (!*(line = trim_spaces(line)) || *line == '#')
			continue;

		int r = ignore_rules_add(call, out, line);
		if (r < 0)
			return fail(call, r, "%s:%u: %s", name, number, call->why);
	}
	return 0;
}

struct ignore_verdict ignore_judge(const struct ignore_rules *rules,
				   const struct ignore_verdict *parent, const char *path)
{
	struct ignore_verdict verdict = *parent;

	verdict.ignored = false;
	for (size_t i = 0; i < rules->patterns.count; i++) {
		const char *rule = rules->patterns.items[i];
		bool ignores = *rule != '!';
		uint64_t bit = UINT64_C(1) << i % 64;

		if (ignores != verdict.ignored && !(verdict.hits[i / 64] & bit) &&
		    pattern_matches(rule + 1, path, PATTERN_IGNORE))
			verdict.hits[i / 64] |= bit;
		if (verdict.hits[i / 64] & bit)
			verdict.ignored = ignores;
	}
	return verdict;
}

struct ignore_verdict ignore_judge_path(const struct ignore_rules *rules, const char *path)
{
	struct ignore_verdict verdict = { 0 };

	for (const char *end = path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *level = xstrndup(path, end - path);
		verdict = ignore_judge(rules, &verdict, level);
	}
	return verdict;
}

static bool may_match_below(const char *pattern, const char *directory)
{
	for (;;) {
		size_t length = strcspn(pattern, "/"), name_length = strcspn(directory, "/");
		bool is_literal = strcspn(pattern, "*?[\\") >= length;

		if (memmem(pattern, length, "**", 2))
			return true;
		if (!pattern[length] ||
		    (is_literal && (length != name_length || memcmp(pattern, directory, length))))
			return false;
		if (!directory[name_length])
			return true;
		pattern += length + 1;
		directory += name_length + 1;
	}
}

bool ignore_may_keep_below(const struct ignore_rules *rules, const char *directory)
{
	for (size_t i = 0; i < rules->patterns.count; i++) {
		const char *rule = rules->patterns.items[i];
		if (*rule == '!' && may_match_below(rule + 1, directory))
			return true;
	}
	return false;
}
