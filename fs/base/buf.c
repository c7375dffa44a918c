#include <e2bfs/base/buf.h>

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

void buf_free(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

char *buf_reserve(struct buf *buf, size_t length)
{
	size_t needed = buf->length + length + 1;

	if (!buf->data || needed > buf->capacity) {
		buf->capacity = MAX(needed, MAX(buf->capacity * 2, 64));
		buf->data = xreallocarray(buf->data, buf->capacity, 1);
		buf->data[buf->length] = '\0';
	}
	return buf->data + buf->length;
}

void buf_truncate(struct buf *buf, size_t length)
{
	buf->length = length;
	if (buf->data)
		buf->data[length] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t length)
{
	char *end = buf_reserve(buf, length);

	if (length)
		memcpy(end, bytes, length);
	buf_truncate(buf, buf->length + length);
}

void buf_puts(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_putc(struct buf *buf, char byte)
{
	buf_add(buf, &byte, 1);
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	/* By length, since %c may have put a NUL in it. */
	buf_add(buf, must_have(length < 0 ? NULL : text), (size_t)length);
	free(text);
}

void buf_consume(struct buf *buf, size_t length)
{
	if (length == 0)
		return;
	memmove(buf->data, buf->data + length, buf->length - length);
	buf_truncate(buf, buf->length - length);
}

const char *buf_text(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
	char *data = buf->data ? buf->data : xstrdup("");

	*buf = (struct buf){ 0 };
	return data;
}
