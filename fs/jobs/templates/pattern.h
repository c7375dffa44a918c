/* Paths and wildcards, as text. Nothing here looks at a disk.
 * Threads: call from any thread. */
#pragma once

#include "words.h"

/* Folds ".", "x/.." and spare slashes away, and drops a leading slash; the root is "". The caller
 * owns the result. */
char *path_clean(const char *path);
/* Whether a clean path begins with "..". */
bool path_climbs_out(const char *path);
/* If path is directory or lies below it, gives its path from there; else NULL. Both are clean. */
const char *path_below(const char *path, const char *directory);

/* Orders as JavaScript does, by UTF-16 code unit. */
int path_compare(const char *a, const char *b);

enum pattern_dialect {
	PATTERN_SOURCE, /* One segment of a COPY's source. "[!a]" negates, and "**" is just "*". */
	PATTERN_IGNORE, /* A line of .dockerignore. "**" crosses slashes. */
};

/* Takes time proportional to the product of the lengths, at worst. Text of PATH_MAX bytes or more
 * never matches. */
bool pattern_matches(const char *pattern, const char *text, enum pattern_dialect dialect);

/* Whether every "[" is closed, and every "\" escapes something. */
bool pattern_is_whole(const char *pattern);

static inline bool pattern_is_literal(const char *pattern)
{
	return !strpbrk(pattern, "*?[\\");
}

/* Adds the patterns that "{a,b}" stands for. Returns false if there are too many. */
bool pattern_expand_braces(const char *pattern, size_t limit, struct words *out);
