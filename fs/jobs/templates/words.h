/* Words as a Dockerfile and a shell write them: splitting and joining.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/base/json.h>
#include <e2bfs/base/text.h>

#define BLANKS " \t\v\f\r"
/* Text that is pasted from a web page often has these for blanks. */
#define NO_BREAK_SPACE "\xc2\xa0"

/* A list that owns its strings. Zero is empty. */
struct words {
	char **items;
	size_t count, capacity;
};

#define AUTO_WORDS AUTO(words_free) struct words

void words_free(struct words *words);
void words_add(struct words *words, const char *bytes, size_t length);
bool words_have(const struct words *words, const char *word);

static inline const char *skip_blanks(const char *text)
{
	return text + strspn(text, BLANKS);
}

/* Blanks and no-break spaces. */
const char *skip_spaces(const char *text);
/* Cuts those off the end, and gives the first character that is not one. */
char *trim_spaces(char *text);

bool is_utf8(const char *text);

/* The length of the word at text: up to the first blank that is neither quoted nor escaped.
 * Clears *closed, which may be NULL, if a quote is left open. */
size_t word_length(const char *text, char escape, bool *closed);

/* Adds the words of text, with their quotes and escapes still in them. */
void words_split(struct words *words, const char *text, char escape);

/* Adds the strings of a JSON array and returns 1, or returns 0 if text is no such array. */
int words_from_json(struct call *call, struct words *words, const char *text);

/* Quotes as E2B's SDK does, since the text of a step is part of the server's cache key. */
void buf_add_quoted(struct buf *buf, const char *word);
void buf_add_joined(struct buf *buf, const struct words *words);
