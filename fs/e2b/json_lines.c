#include <e2bfs/e2b/json_lines.h>

#include <string.h>

#define REPLACEMENT_CHARACTER 0xfffd
#define MALFORMED (-EBADMSG)

enum state {
	BEFORE_OBJECT,
	BEFORE_KEY,
	BEFORE_COLON,
	BEFORE_VALUE,
	AFTER_VALUE,
	IN_STRING,
	IN_ESCAPE,
	IN_UNICODE,
	IN_RAW,
};

struct input {
	const char *at, *end;
	const char *quote; /* The next one, or the end; stale once `at` has passed it. */
};

void json_lines_free(struct json_lines *decoder)
{
	buf_free(&decoder->key);
	buf_free(&decoder->value);
}

static void emit(struct json_lines *decoder, const char *bytes, size_t length)
{
	size_t room = JSON_KEY_LIMIT - decoder->key.length;

	if (decoder->in_key)
		buf_add(&decoder->key, bytes, length < room ? length : room);
	else
		buf_add(&decoder->value, bytes, length);
}

static void emit_character(struct json_lines *decoder, uint32_t code)
{
	static const unsigned char first[] = { 0, 0x00, 0xc0, 0xe0, 0xf0 };
	size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
	char bytes[4];

	for (size_t i = length - 1; i > 0; i--, code >>= 6)
		bytes[i] = (char)(0x80 | (code & 0x3f));
	bytes[0] = (char)(first[length] | code);
	emit(decoder, bytes, length);
}

/* Half a pair is no character. */
static void abandon_surrogate(struct json_lines *decoder)
{
	if (decoder->high_surrogate)
		emit_character(decoder, REPLACEMENT_CHARACTER);
	decoder->high_surrogate = 0;
}

static void emit_code_unit(struct json_lines *decoder, uint32_t unit)
{
	bool high = unit >> 10 == 0xd800 >> 10, low = unit >> 10 == 0xdc00 >> 10;

	if (low && decoder->high_surrogate) {
		emit_character(decoder, 0x10000 + ((decoder->high_surrogate & 0x3ff) << 10 |
						   (unit & 0x3ff)));
		decoder->high_surrogate = 0;
		return;
	}
	abandon_surrogate(decoder);
	if (high)
		decoder->high_surrogate = unit;
	else
		emit_character(decoder, low ? REPLACEMENT_CHARACTER : unit);
}

static int pass_on(struct json_lines *decoder)
{
	struct buf *value = &decoder->value;
	int r = value->length ? decoder->events->piece(decoder->context, value->data, value->length)
			      : 0;

	buf_truncate(value, 0);
	return r;
}

static int end_value(struct json_lines *decoder)
{
	decoder->state = AFTER_VALUE;
	int r = pass_on(decoder);
	if (r == 0)
		r = decoder->events->end_member(decoder->context);
	return r;
}

static int in_string(struct json_lines *decoder, struct input *input)
{
	if (!input->quote || input->quote < input->at)
		input->quote = memchr(input->at, '"', input->end - input->at) ?: input->end;

	const char *stop = memchr(input->at, '\\', input->quote - input->at) ?: input->quote;
	if (stop > input->at || *stop == '"')
		abandon_surrogate(decoder);
	emit(decoder, input->at, stop - input->at);
	input->at = stop;
	if (stop == input->end)
		return 0;

	if (*input->at++ == '\\')
		decoder->state = IN_ESCAPE;
	else if (decoder->in_key)
		decoder->state = BEFORE_COLON;
	else
		return end_value(decoder);
	return 0;
}

static int in_escape(struct json_lines *decoder, char c)
{
	static const char written[] = "n\"\\/bfrt", meant[] = "\n\"\\/\b\f\r\t";
	const char *found = memchr(written, c, sizeof(written) - 1);

	decoder->state = c == 'u' ? IN_UNICODE : IN_STRING;
	decoder->code = decoder->digits = 0;
	if (found) {
		abandon_surrogate(decoder);
		emit(decoder, &meant[found - written], 1);
	}
	return found || c == 'u' ? 0 : MALFORMED;
}

static int in_unicode(struct json_lines *decoder, char c)
{
	static const char digits[] = "0123456789abcdef";
	const char *found = strchr(digits, c >= 'A' && c <= 'F' ? c - 'A' + 'a' : c);

	if (!found || !c)
		return MALFORMED;
	decoder->code = decoder->code << 4 | (uint32_t)(found - digits);
	if (++decoder->digits == 4) {
		emit_code_unit(decoder, decoder->code);
		decoder->state = IN_STRING;
	}
	return 0;
}

static bool is_space(char c)
{
	return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

/* False if the value ended before this byte. */
static bool continues_raw(struct json_lines *decoder, char c)
{
	if (decoder->in_raw_string) {
		decoder->in_raw_string = decoder->raw_escape || c != '"';
		decoder->raw_escape = !decoder->raw_escape && c == '\\';
	} else if (decoder->depth == 0 && (c == ',' || c == '}' || c == ']' || is_space(c))) {
		return false;
	} else {
		decoder->in_raw_string = c == '"';
		decoder->depth += (c == '{' || c == '[') - (c == '}' || c == ']');
	}
	return true;
}

/* Only its extent is found: whoever reads the value judges it. */
static int in_raw(struct json_lines *decoder, struct input *input)
{
	const char *start = input->at;

	while (input->at < input->end && continues_raw(decoder, *input->at))
		input->at++;
	emit(decoder, start, input->at - start);
	return input->at < input->end ? end_value(decoder) : 0;
}

static int begin_value(struct json_lines *decoder, struct input *input)
{
	const struct json_member member = {
		.key = buf_text(&decoder->key),
		.inner = decoder->inner,
		.is_string = *input->at == '"',
	};

	if (*input->at == '{' && !decoder->inner && decoder->open_key &&
	    strcmp(member.key, decoder->open_key) == 0) {
		input->at++;
		decoder->inner = true;
		decoder->state = BEFORE_KEY;
		return 0;
	}
	if (strchr(",:]}", *input->at))
		return MALFORMED;

	input->at += member.is_string;
	decoder->in_key = false;
	decoder->state = member.is_string ? IN_STRING : IN_RAW;
	return decoder->events->begin_member(decoder->context, &member);
}

static int end_object(struct json_lines *decoder)
{
	bool inner = decoder->inner;

	decoder->inner = false;
	decoder->state = inner ? AFTER_VALUE : BEFORE_OBJECT;
	return inner ? 0 : decoder->events->end_object(decoder->context);
}

static int on_punctuation(struct json_lines *decoder, char c)
{
	enum state state = decoder->state;

	if (c == '}' && (state == BEFORE_KEY || state == AFTER_VALUE))
		return end_object(decoder);

	if ((c == '{' && state == BEFORE_OBJECT) || (c == ',' && state == AFTER_VALUE)) {
		decoder->state = BEFORE_KEY;
	} else if (c == ':' && state == BEFORE_COLON) {
		decoder->state = BEFORE_VALUE;
	} else if (c == '"' && state == BEFORE_KEY) {
		buf_truncate(&decoder->key, 0);
		decoder->in_key = true;
		decoder->state = IN_STRING;
	} else {
		return MALFORMED;
	}
	return 0;
}

static int step(struct json_lines *decoder, struct input *input)
{
	switch (decoder->state) {
	case IN_STRING:
		return in_string(decoder, input);
	case IN_ESCAPE:
		return in_escape(decoder, *input->at++);
	case IN_UNICODE:
		return in_unicode(decoder, *input->at++);
	case IN_RAW:
		return in_raw(decoder, input);
	default:
		break;
	}

	if (is_space(*input->at)) {
		input->at++;
		return 0;
	}
	return decoder->state == BEFORE_VALUE ? begin_value(decoder, input)
					      : on_punctuation(decoder, *input->at++);
}

int json_lines_decode(struct call *call, struct json_lines *decoder, const char *bytes,
		      size_t length)
{
	struct input input = { .at = bytes, .end = bytes + length };
	int r = 0;

	while (r == 0 && input.at < input.end)
		r = step(decoder, &input);

	/* What came before a fault is kept too. */
	int passed = pass_on(decoder);
	if (r == MALFORMED)
		return fail(call, -EPROTO, "the reply is not JSON");
	return r ?: passed;
}
