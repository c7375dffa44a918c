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

/* Of two clean paths, either of which may be "". The caller owns the result. */
char *path_join(const char *directory, const char *path);
/* Of a clean path. The caller owns the result. */
char *path_parent(const char *path);

/* Orders as JavaScript does, by UTF-16 code unit. */
int path_compare(const char *a, const char *b);

enum pattern_dialect {
	PATTERN_SOURCE, /* One segment of a COPY's source, as Docker reads it. */
	PATTERN_SDK,    /* The same, but "[!a]" negates too. */
	PATTERN_IGNORE, /* A line of .dockerignore. "**" crosses slashes. */
	PATTERN_VALUE,  /* In ${NAME#pattern}. A slash is not special, and nor is "[". */
};

/* Takes time proportional to the product of the lengths, at worst. Text of PATH_MAX bytes or more
 * never matches. */
bool pattern_matches(const char *pattern, const char *text, enum pattern_dialect dialect);

struct match_lengths {
	size_t shortest, longest;
};

/* The same, for the beginnings of the text. */
bool pattern_matches_start(const char *pattern, const char *text, enum pattern_dialect dialect,
			   struct match_lengths *out);

/* Whether every "[" is closed, and every "\" escapes something. */
bool pattern_is_whole(const char *pattern);

static inline bool pattern_is_literal(const char *pattern)
{
	return !strpbrk(pattern, "*?[\\");
}
