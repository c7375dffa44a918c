/* KEY=VALUE files, as people write .env files: comments, blank lines, an optional `export`, a byte
 * order mark and CRLF are all fine. Nothing is expanded. Single quotes keep their text as it is;
 * double quotes know \n, \r, \t, \", \$ and \\; both may span lines.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/call.h>

struct env_entry {
	char *key, *value;
	unsigned line;
};

/* In the file's order, repeated keys too. Zero is empty. */
struct env_file {
	struct env_entry *entries;
	size_t count;
};

#define AUTO_ENV_FILE AUTO(env_file_free) struct env_file
void env_file_free(struct env_file *file);

/* -EINVAL with a sentence that gives the name and the line, and never a value, which may be a
 * secret. *out must be zero; the caller frees it in any case. */
int env_file_parse(struct call *call, const char *name, const char *text, size_t length,
		   struct env_file *out);

/* The length of the UTF-8 byte order mark that the text starts with, or 0. */
size_t byte_order_mark_length(const char *text, size_t length);
