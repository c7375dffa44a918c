/* An argument or environment vector. Zero is a valid empty one. It owns copies of its words. */
#pragma once

#include <e2bfs/base/alloc.h>

struct words {
	char **items; /* Ends in NULL, once anything has been added. */
	size_t count;
};

#define AUTO_WORDS AUTO(words_free) struct words

void words_free(struct words *words);
void words_printf(struct words *words, const char *format, ...) PRINTF(2, 3);
void words_add_all(struct words *words, const char *const *items);

#define words_add(words, ...) words_add_all(words, (const char *const[]){ __VA_ARGS__, NULL })
