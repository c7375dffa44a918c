#include "user_text.h"

#include <iconv.h>
#include <string.h>

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/localfs.h>

/* Goes by the byte order mark, or else by the NUL in a first character that is ASCII. */
static const char *utf16_flavour(const unsigned char *bytes, size_t length)
{
	if (length < 2)
		return NULL;
	if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1]))
		return "UTF-16LE";
	if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1]))
		return "UTF-16BE";
	return NULL;
}

static bool convert(const char *encoding, const char *bytes, size_t length, struct buf *out)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	if (converter == (iconv_t)-1)
		return false;

	size_t room = length * 2;
	char *from = (char *)bytes, *to = buf_reserve(out, room);
	bool converted = iconv(converter, &from, &length, &to, &room) != (size_t)-1;

	buf_truncate(out, to - out->data);
	iconv_close(converter);
	return converted;
}

static void add_lines(struct buf *out, const char *text, size_t length)
{
	/* A lone CR ends a line only where nothing else does. */
	char newline = memchr(text, '\n', length) ? '\n' : '\r';

	for (const char *end = text + length; text < end;) {
		const char *stop = memchr(text, newline, end - text) ?: end;
		size_t kept = stop - text;

		while (kept > 0 && text[kept - 1] == '\r')
			kept--;
		buf_add(out, text, kept);
		buf_putc(out, '\n');
		text = stop + (stop < end);
	}
}

int user_text_decode(struct call *call, const char *name, const char *bytes, size_t length,
		     struct buf *out)
{
	const char *utf16 = utf16_flavour((const unsigned char *)bytes, length);
	AUTO_BUF converted = { 0 };

	if (length > USER_TEXT_LIMIT)
		return fail(call, -EFBIG, "%s is larger than %lu MiB: is it the right file?", name,
			    USER_TEXT_LIMIT >> 20);
	if (utf16) {
		if (!convert(utf16, bytes, length, &converted))
			return fail(call, -EILSEQ, "%s is broken UTF-16: save it as UTF-8", name);
		bytes = buf_text(&converted);
		length = converted.length;
	}
	if (memchr(bytes, '\0', length))
		return fail(call, -EILSEQ, "%s has a NUL byte: save it as plain text, in UTF-8",
			    name);

	size_t mark = byte_order_mark_length(bytes, length);
	add_lines(out, bytes + mark, length - mark);
	return 0;
}

int user_text_read(struct call *call, const char *name, int fd, struct buf *out)
{
	AUTO_FREE char *bytes = xmalloc(USER_TEXT_LIMIT + 1);

	ssize_t length = pread_all(fd, bytes, USER_TEXT_LIMIT + 1, 0);
	if (length < 0)
		return fail(call, (int)length, "cannot read %s (%s)", name, strerror((int)-length));
	return user_text_decode(call, name, bytes, length, out);
}
