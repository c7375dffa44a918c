/* The wildcards that E2B's SDK has in a COPY's source, and Docker lacks.
 * Threads: call from any thread. */
#pragma once

#include "words.h"

/* Adds the patterns that "{a,b}" and "{1..3}" stand for. Returns false if there are too many. */
bool sdk_pattern_expand(const char *pattern, size_t limit, struct words *out);

/* Whether it has "@(a|b)", or the same with ?, +, * or !. Groups do not nest. */
bool sdk_pattern_has_group(const char *pattern);

/* Names the first thing in a segment that only the SDK can read, or gives NULL. */
const char *sdk_pattern_oddity(const char *segment);

bool sdk_pattern_matches(const char *segment, const char *name);
