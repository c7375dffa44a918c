/* Takes the quotes off a Dockerfile's word, and expands its variables as Docker does.
 * Threads: call from any thread. */
#pragma once

#include "words.h"

/* What becomes of a variable that the Dockerfile does not set, but its base image may. */
enum unknown_variable {
	UNKNOWN_IS_UNSET,
	/* It is deferred: see deferred.h. */
	UNKNOWN_IS_DEFERRED,
	/* The same, except that ${NAME:-word} and ${NAME:+word} take it to be unset. */
	UNKNOWN_TAKES_DEFAULT,
	/* It is deferred, and so is each variable whose value depends on one. */
	UNKNOWN_DEFERS_ITS_USERS,
};

struct expansion {
	char escape;
	json_object *values; /* Text as in deferred.h, or null for what is known to be unset. */
	enum unknown_variable unknown;
	size_t *budget; /* Of bytes to write and to search. It defuses ENV A=$A$A. */
};

#define EXPANSION_BUDGET (64UL << 20)

/* Adds text as in deferred.h. `word` must be UTF-8. */
int word_expand(struct call *call, const struct expansion *expansion, const char *word,
		struct buf *out);

/* Leaves variables as they are written. The caller owns the result, which is NULL for a bad word.
 */
char *word_unquote(const char *word);

/* The length of the variable name at text, which follows a "$" or "${". */
size_t variable_name_length(const char *text);
/* The length of what follows the name in ${NAME:-word}: 0 for a plain ${NAME}, -1 if Docker has no
 * such modifier. */
int variable_modifier_length(const char *text);
