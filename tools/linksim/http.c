#include "http.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

/* Zero for a request. */
static long reply_status(const struct http_scanner *scanner)
{
	static const char version[] = "HTTP/1.1 ";

	if (strncmp(scanner->start_line, version, strlen("HTTP/")) != 0)
		return 0;
	return strtol(scanner->start_line + strlen(version), NULL, 10);
}

static const char *header_value(const char *line, const char *name)
{
	return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

static void note_header(struct http_scanner *scanner)
{
	const char *length = header_value(scanner->line, "Content-Length:");
	const char *encoding = header_value(scanner->line, "Transfer-Encoding:");

	if (length) {
		scanner->has_length = true;
		scanner->remaining = strtoull(length, NULL, 10);
	}
	if (encoding && strcasestr(encoding, "chunked"))
		scanner->chunked = true;
}

static unsigned end_message(struct http_scanner *scanner)
{
	scanner->state = HTTP_START_LINE;
	scanner->remaining = 0;
	scanner->chunked = scanner->has_length = false;
	return HTTP_END;
}

static unsigned end_head(struct http_scanner *scanner)
{
	long status = reply_status(scanner);

	if (status / 100 == 1) { /* The real reply is still to come. */
		end_message(scanner);
		return 0;
	}
	if (scanner->chunked)
		scanner->state = HTTP_CHUNK_SIZE;
	else if (scanner->remaining > 0)
		scanner->state = HTTP_BODY;
	else if (scanner->has_length || status == 0 || status == 204 || status == 304)
		return HTTP_HEAD | end_message(scanner);
	else
		scanner->state = HTTP_OPAQUE; /* The body lasts as long as the connection. */
	return HTTP_HEAD;
}

static unsigned end_line(struct http_scanner *scanner)
{
	bool blank = scanner->line[0] == '\r' || scanner->line[0] == '\n';

	switch (scanner->state) {
	case HTTP_START_LINE:
		memcpy(scanner->start_line, scanner->line, sizeof(scanner->line));
		scanner->state = HTTP_HEADERS;
		return 0;
	case HTTP_HEADERS:
		note_header(scanner);
		return blank ? end_head(scanner) : 0;
	case HTTP_CHUNK_SIZE:
		scanner->remaining = strtoull(scanner->line, NULL, 16);
		scanner->state = scanner->remaining > 0 ? HTTP_CHUNK : HTTP_TRAILERS;
		scanner->remaining += strlen("\r\n");
		return 0;
	default:
		return blank ? end_message(scanner) : 0;
	}
}

static unsigned scan_character(struct http_scanner *scanner, char c)
{
	bool first = scanner->state == HTTP_START_LINE && scanner->line_length == 0;

	if (first && !isupper((unsigned char)c)) {
		scanner->state = HTTP_OPAQUE;
		return 0;
	}
	if (scanner->line_length < sizeof(scanner->line) - 1)
		scanner->line[scanner->line_length++] = c;
	if (c != '\n')
		return 0;
	scanner->line[scanner->line_length] = '\0';
	scanner->line_length = 0;
	return end_line(scanner);
}

unsigned http_scan(struct http_scanner *scanner, const char *data, size_t size)
{
	unsigned events = 0;

	for (size_t at = 0; at < size && scanner->state != HTTP_OPAQUE;) {
		if (scanner->state != HTTP_BODY && scanner->state != HTTP_CHUNK) {
			events |= scan_character(scanner, data[at++]);
			continue;
		}
		size_t skipped = MIN(size - at, scanner->remaining);
		at += skipped;
		scanner->remaining -= skipped;
		if (scanner->remaining > 0)
			break;
		if (scanner->state == HTTP_CHUNK)
			scanner->state = HTTP_CHUNK_SIZE;
		else
			events |= end_message(scanner);
	}
	return events;
}
