#include <e2bfs/wire/codec.h>

#include <errno.h>
#include <limits.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <e2bfs/base/text.h>

/* A number goes seven bits at a time, the lowest first. */
#define DIGIT_BITS 7
#define MORE_DIGITS 0x80

#define LAST_NANOSECOND 999999999

struct wire wire_reader(const void *bytes, size_t length)
{
	const char *start = length ? bytes : "";

	return (struct wire){ .at = start, .end = start + length };
}

bool wire_has_more(const struct wire *wire)
{
	return !wire->broken && wire->at < wire->end;
}

bool wire_is_done(const struct wire *wire)
{
	return !wire->broken && wire->at == wire->end;
}

void wire_require(struct wire *wire, bool condition)
{
	if (!wire->out && !condition)
		wire->broken = true;
}

static void write_number(struct buf *out, uint64_t value)
{
	char digits[10];
	size_t count = 0;

	for (; value >= MORE_DIGITS; value >>= DIGIT_BITS)
		digits[count++] = (char)(value | MORE_DIGITS);
	digits[count++] = (char)value;
	buf_add(out, digits, count);
}

static uint64_t read_number(struct wire *wire)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && wire_has_more(wire); shift += DIGIT_BITS) {
		uint64_t digit = (unsigned char)*wire->at++;
		value |= (digit % MORE_DIGITS) << shift;
		if (digit < MORE_DIGITS)
			return value;
	}
	wire->broken = true;
	return 0;
}

uint64_t wire_number(struct wire *wire, uint64_t value, uint64_t most)
{
	if (wire->out) {
		write_number(wire->out, value);
		return value;
	}
	value = read_number(wire);
	wire_require(wire, value <= most);
	return wire->broken ? 0 : value;
}

void wire_u64(struct wire *wire, uint64_t *value)
{
	WIRE_NUMBER(wire, *value, UINT64_MAX);
}

void wire_bool(struct wire *wire, bool *value)
{
	WIRE_NUMBER(wire, *value, 1);
}

void wire_errno(struct wire *wire, int *error)
{
	WIRE_NUMBER(wire, *error, EHWPOISON);
	if (!wire->out &&
	    (*error == EAGAIN || *error == EINTR || *error == ECANCELED || *error == ENOSYS))
		*error = EIO;
}

void wire_time(struct wire *wire, struct timespec *time)
{
	WIRE_NUMBER(wire, time->tv_sec, UINT64_MAX);
	WIRE_NUMBER(wire, time->tv_nsec, LAST_NANOSECOND);
}

void wire_bytes(struct wire *wire, struct wire_bytes *bytes, size_t longest)
{
	WIRE_NUMBER(wire, bytes->length, longest);
	if (wire->out) {
		buf_add(wire->out, bytes->data, bytes->length);
		return;
	}

	wire_require(wire, bytes->length <= (size_t)(wire->end - wire->at));
	if (wire->broken)
		bytes->length = 0;
	bytes->data = wire->at;
	wire->at += bytes->length;
}

void wire_text(struct wire *wire, const char **text, size_t longest)
{
	if (wire->out) {
		buf_puts(wire->out, *text ?: "");
		buf_putc(wire->out, '\0');
		return;
	}

	size_t left = wire->end - wire->at, length = strnlen(wire->at, left);
	wire_require(wire, length < left && length <= longest);
	*text = wire->broken ? "" : wire->at;
	if (!wire->broken)
		wire->at += length + 1;
}

void wire_name(struct wire *wire, const char **name)
{
	wire_text(wire, name, NAME_MAX);
	if (!wire->out)
		wire_require(wire,
			     !strchr(*name, '/') && !streq(*name, ".") && !streq(*name, ".."));
}

void wire_path(struct wire *wire, const char **path)
{
	/* One that is too long for the sandbox's kernel is for that kernel to refuse. */
	wire_text(wire, path, SIZE_MAX);
	if (!wire->out && **path)
		wire_require(wire,
			     **path == '/' && !strstr(*path, "/../") && !ends_with(*path, "/.."));
}

uint64_t wire_hash(const void *bytes, size_t length, uint64_t seed)
{
	return XXH3_64bits_withSeed(bytes, length, seed);
}
