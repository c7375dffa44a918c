/* The rules of a .dockerignore.
 *
 * Docker does not simply let the last matching rule win. It judges a path one level at a time, and
 * a rule that hit a directory hits everything below it. So a verdict is made from its parent's.
 *
 * Threads: rules are read-only once parsed. */
#pragma once

#include "words.h"

#define IGNORE_RULE_LIMIT 4096

/* Zero has no rules. */
struct ignore_rules {
	const char *name;      /* Borrowed: of their file, for sentences. */
	struct words patterns; /* Clean, each after a "!" or else a space. */
};

/* Zero is the verdict on the context's root. */
struct ignore_verdict {
	bool ignored;
	uint64_t hits[IGNORE_RULE_LIMIT / 64];
};

void ignore_rules_free(struct ignore_rules *rules);

/* `text` has plain newlines. The caller frees *out in any case. */
int ignore_rules_parse(struct call *call, const char *name, const char *text,
		       struct ignore_rules *out);
int ignore_rules_add(struct call *call, struct ignore_rules *rules, const char *rule);

struct ignore_verdict ignore_judge(const struct ignore_rules *rules,
				   const struct ignore_verdict *parent, const char *path);

/* The same, from the root down. */
struct ignore_verdict ignore_judge_path(const struct ignore_rules *rules, const char *path);

/* False only if no "!" rule can bring back anything below this directory. */
bool ignore_may_keep_below(const struct ignore_rules *rules, const char *directory);
