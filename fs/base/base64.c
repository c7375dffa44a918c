#include <e2bfs/base/text.h>

#include <pthread.h>
#include <sys/param.h>

#define NOT_A_DIGIT 0xff

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
static unsigned char values[256];

static void fill_values(void)
{
	memset(values, NOT_A_DIGIT, sizeof(values));
	for (unsigned char i = 0; i < 64; i++)
		values[(unsigned char)digits[i]] = i;
	values['-'] = values['+'];
	values['_'] = values['/'];
}

void buf_add_base64(struct buf *buf, const void *bytes, size_t length)
{
	const unsigned char *in = bytes;
	char *out = buf_reserve(buf, (length + 2) / 3 * 4);

	for (size_t at = 0; at < length; at += 3) {
		size_t count = MIN(length - at, 3);
		uint32_t group = (uint32_t)in[at] << 16 | (count > 1 ? in[at + 1] << 8 : 0) |
				 (count > 2 ? in[at + 2] : 0);
		for (size_t i = 0; i < 4; i++)
			*out++ = (char)(i <= count ? digits[group >> (18 - 6 * i) & 63] : '=');
	}
	buf_truncate(buf, out - buf->data);
}

bool buf_add_unbase64(struct buf *buf, const char *text, size_t length)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const unsigned char *in = (const unsigned char *)text;
	unsigned seen = 0;

	pthread_once(&once, fill_values);
	for (int padding = 0; padding < 2 && length && text[length - 1] == '='; padding++)
		length--;

	char *out = buf_reserve(buf, length / 4 * 3 + 3);
	for (; length >= 4; length -= 4, in += 4) {
		unsigned a = values[in[0]], b = values[in[1]], c = values[in[2]], d = values[in[3]];
		seen |= a | b | c | d;
		*out++ = (char)(a << 2 | b >> 4);
		*out++ = (char)(b << 4 | c >> 2);
		*out++ = (char)(c << 6 | d);
	}
	for (size_t i = 1; i < length; i++) {
		unsigned high = values[in[i - 1]], low = values[in[i]];
		seen |= high | low;
		*out++ = (char)(high << (2 * i) | low >> (6 - 2 * i));
	}

	bool valid = seen < 64 && length != 1;
	buf_truncate(buf, valid ? (size_t)(out - buf->data) : buf->length);
	return valid;
}
