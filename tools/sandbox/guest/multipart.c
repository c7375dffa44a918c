#include "multipart.h"

#include <sys/param.h>

#include <e2bfs/base/text.h>

#define LONGEST_HEADERS 65536

enum place {
	IN_PREAMBLE,
	AFTER_DELIMITER,
	IN_CONTENT,
	IN_EPILOGUE
};

struct multipart {
	struct request *request;
	const struct multipart_handler *handler;
	char *delimiter;
	enum place place;
	struct buf pending;
};

/* The value of `; name=value` or `; name="value"` in a header, or "". The caller owns it. */
static char *parameter(const char *header, const char *name)
{
	for (const char *at = header + strcspn(header, ";\r"); *at == ';';
	     at += strcspn(at, ";\r")) {
		at += 1 + strspn(at + 1, " \t");
		bool wanted = strncasecmp(at, name, strlen(name)) == 0 && at[strlen(name)] == '=';
		AUTO_BUF value = { 0 };

		at += strcspn(at, "=;\r");
		if (*at != '=')
			continue;
		if (*++at != '"') {
			buf_add(&value, at, strcspn(at, "; \r"));
		} else {
			for (at++; *at && *at != '"'; at++) {
				if (at[0] == '\\' && (at[1] == '"' || at[1] == '\\'))
					at++;
				buf_putc(&value, *at);
			}
		}
		if (wanted)
			return buf_take(&value);
	}
	return xstrdup("");
}

int multipart_new(struct request *request, const struct multipart_handler *handler,
		  struct multipart **out)
{
	AUTO_FREE char *boundary = parameter(http_header(request, "Content-Type"), "boundary");
	if (!boundary[0])
		return refuse(request, -EIO,
			      "error parsing multipart form: no multipart boundary param in "
			      "Content-Type");

	struct multipart *parser = NEW(struct multipart);
	parser->request = request;
	parser->handler = handler;
	parser->delimiter = xasprintf("\r\n--%s", boundary);
	/* So that the first delimiter looks like the others. */
	buf_puts(&parser->pending, "\r\n");
	*out = parser;
	return 0;
}

void multipart_free(struct multipart *parser)
{
	if (!parser)
		return;
	free(parser->delimiter);
	buf_free(&parser->pending);
	free(parser);
}

/* Each of these returns how many bytes it has dealt with; 0 means that it needs more. */

static ssize_t read_content(struct multipart *parser, const char *bytes, size_t length)
{
	size_t delimiter_length = strlen(parser->delimiter);
	const char *delimiter = memmem(bytes, length, parser->delimiter, delimiter_length);
	size_t content = delimiter ? (size_t)(delimiter - bytes)
				   : length - MIN(length, delimiter_length - 1);
	int r = 0;

	if (parser->place == IN_CONTENT && content > 0)
		r = parser->handler->data(parser->request, bytes, content);
	if (parser->place == IN_CONTENT && delimiter && r == 0)
		r = parser->handler->end(parser->request);
	if (r < 0)
		return r;
	if (!delimiter)
		return (ssize_t)content;
	parser->place = AFTER_DELIMITER;
	return (ssize_t)(content + delimiter_length);
}

static ssize_t read_headers(struct multipart *parser, const char *bytes, size_t length)
{
	if (starts_with(bytes, "--")) {
		parser->place = IN_EPILOGUE;
		return 0;
	}

	const char *end = memmem(bytes, length, "\r\n\r\n", 4);
	if (!end && length > LONGEST_HEADERS)
		return refuse(parser->request, -EIO,
			      "error reading form: multipart: message too large");
	if (!end)
		return 0;

	AUTO_FREE char *headers = xstrndup(bytes, (size_t)(end - bytes));
	const char *disposition = strcasestr(headers, "\nContent-Disposition:");
	AUTO_FREE char *field = parameter(disposition ? disposition : "", "name");
	AUTO_FREE char *filename = parameter(disposition ? disposition : "", "filename");

	parser->place = IN_CONTENT;
	int r = parser->handler->begin(parser->request, field, filename);
	return r < 0 ? r : end + 4 - bytes;
}

int multipart_feed(struct multipart *parser, const char *bytes, size_t length)
{
	struct buf *pending = &parser->pending;
	size_t done = 0;

	if (parser->place == IN_EPILOGUE)
		return 0;

	buf_add(pending, bytes, length);
	for (ssize_t step = 1; step > 0; done += (size_t)step) {
		step = (parser->place == AFTER_DELIMITER ? read_headers : read_content)(
			parser, pending->data + done, pending->length - done);
		if (step < 0)
			return (int)step;
	}
	buf_consume(pending, done);
	return 0;
}

bool multipart_is_complete(const struct multipart *parser)
{
	return parser->place == IN_EPILOGUE;
}
