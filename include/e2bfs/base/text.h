/* Text on its way into a URL, a shell or a terminal, and small parsers.
 * Threads: call from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <e2bfs/base/buf.h>

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix);

/* Percent-encodes all but the unreserved characters. */
void buf_add_url_encoded(struct buf *buf, const char *text);

/* Adds text as one bash word, in ASCII whatever its bytes, so that it can travel in JSON. */
void buf_add_shell_word(struct buf *buf, const char *text);

/* Adds valid UTF-8 that is safe on a terminal: control characters and stray bytes become \xNN. */
void buf_add_printable(struct buf *buf, const char *bytes, size_t length);

/* Like "1.2 GiB". */
void buf_add_size(struct buf *buf, double bytes);

void buf_add_base64(struct buf *buf, const void *bytes, size_t length);
/* Takes either alphabet, padded or not. On false, buf is as it was. */
bool buf_add_unbase64(struct buf *buf, const char *text, size_t length);

/* The length of the UTF-8 character at bytes, or 0 if there is no valid one. */
size_t utf8_character_length(const char *bytes, size_t length);
bool is_valid_utf8(const char *bytes, size_t length);

/* Decimal digits and nothing else. */
bool parse_u64(const char *text, uint64_t *out);
/* "4096", "64M", "1GiB": powers of 1024, in any letter case. */
bool parse_size(const char *text, uint64_t *out);

/* The errno whose wording ends a message of envd's, or 0. */
int errno_from_message(const char *message);

/* Unpredictable, and so fit for tokens. */
uint64_t random_u64(void);
