/* Text in which some variables are left for the server to expand, and how to write it so that the
 * server expands those and nothing else.
 *
 * Each such variable stands between two bytes that UTF-8 never has, without its dollar: as NAME, or
 * as {NAME:-word}. Everything else is literal.
 *
 * Threads: call from any thread. */
#pragma once

#include "words.h"

#define DEFERRED_BEGIN "\xff"
#define DEFERRED_END "\xfe"

static inline bool has_deferred(const char *text)
{
	return strchr(text, *DEFERRED_BEGIN);
}

/* Whether it is sure not to be empty, whatever its variables hold. */
bool has_literal_text(const char *text);

/* Gives the name of the first variable at or after *text, which the caller owns, and moves *text
 * past the name. NULL if there is none. */
char *take_deferred_name(const char **text);

/* As a person would write it. */
void buf_add_for_reading(struct buf *buf, const char *text);
/* For an ENV step, whose value the server escapes in part and then has a shell expand. */
void buf_add_for_env(struct buf *buf, const char *text);
/* For a step's argument that the server puts between double quotes, as it is. */
void buf_add_for_quotes(struct buf *buf, const char *text);
/* As one word of a RUN step. */
void buf_add_for_script(struct buf *buf, const char *text);
