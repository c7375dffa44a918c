/* The flat part of TOML 1.0: comments, and keys that have a string or another single value. Tables,
 * arrays and dotted keys are refused.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/call.h>

struct toml_entry {
	char *key;
	char *value; /* A string's text, an integer in decimal, or else as it is written. */
	bool is_string;
	unsigned line;
};

/* In the file's order. Zero is empty. */
struct toml {
	struct toml_entry *entries;
	size_t count;
};

#define AUTO_TOML AUTO(toml_free) struct toml
void toml_free(struct toml *toml);

/* `text` has plain newlines. Sentences begin with "NAME:LINE: ". The caller frees *out in any case.
 */
int toml_parse(struct call *call, const char *name, const char *text, struct toml *out);
