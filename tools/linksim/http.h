/* Finds where HTTP/1.1 messages begin and end in a stream of bytes, without changing it.
 * Anything else, such as TLS or SFTP, is recognised as opaque and left alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum http_state {
	HTTP_START_LINE,
	HTTP_HEADERS,
	HTTP_BODY,
	HTTP_CHUNK_SIZE,
	HTTP_CHUNK,
	HTTP_TRAILERS,
	HTTP_OPAQUE,
};

enum http_event {
	HTTP_HEAD = 1 << 0, /* start_line is now that of a new message. */
	HTTP_END = 1 << 1,
};

enum {
	HTTP_LINE_KEPT = 2048
};

/* Starts zeroed. Longer lines are followed, but only their beginning is looked at. */
struct http_scanner {
	enum http_state state;
	char start_line[HTTP_LINE_KEPT];
	char line[HTTP_LINE_KEPT];
	size_t line_length;
	uint64_t remaining;
	bool chunked;
	bool has_length;
};

/* Takes the next bytes of the stream. Returns the http_events that happened in them. */
unsigned http_scan(struct http_scanner *scanner, const char *data, size_t size);
