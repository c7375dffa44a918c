#include <e2bfs/base/text.h>

#include <ctype.h>
#include <errno.h>
#include <strings.h>
#include <sys/random.h>

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

bool ends_with(const char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);

	return length >= suffix_length && streq(text + length - suffix_length, suffix);
}

/* Copies the bytes in `plain`, and writes every other as prefix and two hexadecimal digits. */
static void add_escaped(struct buf *buf, const char *text, const char *plain, const char *prefix)
{
	while (*text) {
		size_t run = strspn(text, plain);
		buf_add(buf, text, run);
		text += run;
		if (*text)
			buf_printf(buf, "%s%02X", prefix, (unsigned char)*text++);
	}
}

void buf_add_url_encoded(struct buf *buf, const char *text)
{
	add_escaped(buf, text, ALPHANUMERIC "-._~", "%");
}

void buf_add_shell_word(struct buf *buf, const char *text)
{
	buf_puts(buf, "$'");
	add_escaped(buf, text, ALPHANUMERIC " #$%&()*+,-./:;<=>?@[]^_{|}~", "\\x");
	buf_putc(buf, '\'');
}

size_t utf8_character_length(const char *bytes, size_t length)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *at = (const unsigned char *)bytes;

	if (length == 0 || at[0] < 0x80)
		return length > 0;
	if (at[0] < 0xc0 || at[0] >= 0xf8)
		return 0;

	size_t needed = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	uint32_t point = at[0] & (0x7fU >> needed);
	for (size_t i = 1; i < needed; i++) {
		if (i >= length || (at[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (at[i] & 0x3f);
	}
	bool surrogate = point >= 0xd800 && point <= 0xdfff;
	return point < smallest[needed] || point > 0x10ffff || surrogate ? 0 : needed;
}

bool is_valid_utf8(const char *bytes, size_t length)
{
	for (size_t at = 0, step; at < length; at += step)
		if (!(step = utf8_character_length(bytes + at, length - at)))
			return false;
	return true;
}

static bool is_control(const unsigned char *character)
{
	return character[0] < ' ' || character[0] == 0x7f ||
	       (character[0] == 0xc2 && character[1] < 0xa0);
}

void buf_add_printable(struct buf *buf, const char *bytes, size_t length)
{
	for (size_t at = 0; at < length;) {
		size_t run = utf8_character_length(bytes + at, length - at);
		if (run == 0 || is_control((const unsigned char *)bytes + at)) {
			buf_printf(buf, "\\x%02x", (unsigned char)bytes[at++]);
		} else {
			buf_add(buf, bytes + at, run);
			at += run;
		}
	}
}

void buf_add_size(struct buf *buf, double bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB" };
	size_t unit = 0;

	for (; bytes >= 1024 && unit + 1 < COUNT_OF(units); unit++)
		bytes /= 1024;
	buf_printf(buf, "%.*f %s", unit ? 1 : 0, bytes, units[unit]);
}

bool parse_u64(const char *text, uint64_t *out)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	*out = strtoull(text, &end, 10);
	return errno == 0 && *end == '\0';
}

bool parse_size(const char *text, uint64_t *out)
{
	static const char units[] = "KMGT";
	const char *suffix = text + strspn(text, "0123456789");
	AUTO_FREE char *digits = xstrndup(text, suffix - text);

	if (!parse_u64(digits, out))
		return false;

	const char *unit = *suffix ? strchr(units, toupper((unsigned char)*suffix)) : NULL;
	if (unit) {
		suffix++;
		if (__builtin_mul_overflow(*out, 1ULL << (10 * (unit - units + 1)), out))
			return false;
	}
	return !*suffix || !strcasecmp(suffix, "B") || (unit && !strcasecmp(suffix, "iB"));
}

int errno_from_message(const char *message)
{
	/* Only the tail counts: what stands before it may hold any file name. */
	const char *colon = strrchr(message, ':');
	const char *tail = colon ? colon + 1 + strspn(colon + 1, " ") : message;

	for (int error = 1; error <= EHWPOISON; error++) {
		const char *text = strerrordesc_np(error);
		if (text && !strcasecmp(tail, text))
			return error;
	}
	return 0;
}

uint64_t random_u64(void)
{
	uint64_t value;

	while (getrandom(&value, sizeof(value), 0) != sizeof(value))
		if (errno != EINTR)
			abort();
	return value;
}
