/* A growable run of bytes. Zero is a valid empty buffer. Once anything has been added, data is
 * followed by a NUL that length does not count.
 * Threads: a buffer belongs to one thread at a time. */
#pragma once

#include <stddef.h>

#include <e2bfs/base/alloc.h>

struct buf {
	char *data;
	size_t length;
	size_t capacity;
};

#define AUTO_BUF AUTO(buf_free) struct buf

void buf_free(struct buf *buf);
void buf_add(struct buf *buf, const void *bytes, size_t length);
void buf_puts(struct buf *buf, const char *text);
void buf_putc(struct buf *buf, char byte);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Room for that many more bytes. Fill some, then buf_truncate() to the new length. */
char *buf_reserve(struct buf *buf, size_t length);
void buf_truncate(struct buf *buf, size_t length);
/* Removes bytes from the front. Linear in what remains. */
void buf_consume(struct buf *buf, size_t length);

/* Borrowed, and "" for an empty buffer. */
const char *buf_text(const struct buf *buf);
/* The caller owns the result, never NULL; the buffer is empty afterwards. */
char *buf_take(struct buf *buf);
