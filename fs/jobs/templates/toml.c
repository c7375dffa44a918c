#include "toml.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "words.h"

#define ENTRY_LIMIT 1000
#define BARE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

struct reader {
	struct call *call;
	const char *at;
	unsigned line;
};

void toml_free(struct toml *toml)
{
	for (size_t i = 0; i < toml->count; i++) {
		free(toml->entries[i].key);
		free(toml->entries[i].value);
	}
	free(toml->entries);
}

static bool take(struct reader *reader, const char *text)
{
	if (!starts_with(reader->at, text))
		return false;
	reader->at += strlen(text);
	reader->line += *text == '\n';
	return true;
}

/* Takes blanks and a comment, and tells whether the line ends there. */
static bool take_line_end(struct reader *reader)
{
	reader->at = skip_spaces(reader->at);
	if (*reader->at == '#')
		reader->at = strchrnul(reader->at, '\n');
	return take(reader, "\n") || !*reader->at;
}

static int read_code_point(struct reader *reader, size_t digits, struct buf *out)
{
	AUTO_FREE char *hex = xstrndup(reader->at, digits);
	unsigned long code = strtoul(hex, NULL, 16);

	if (strspn(hex, "0123456789abcdefABCDEF") != digits || code == 0 || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff))
		return fail(reader->call, -EINVAL,
			    "\\%c%s is no character: write \\\\ for a backslash", reader->at[-1],
			    hex);
	reader->at += digits;

	int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	buf_putc(out, (char)("\0\xc0\xe0\xf0"[following] | code >> 6 * following));
	while (following-- > 0)
		buf_putc(out, (char)(0x80 | (code >> 6 * following & 0x3f)));
	return 0;
}

static int read_escape(struct reader *reader, bool spans_lines, struct buf *out)
{
	static const char letters[] = "btnfr\"\\", meanings[] = "\b\t\n\f\r\"\\";
	const char *letter = strchr(letters, *reader->at);

	if (spans_lines && *skip_blanks(reader->at) == '\n') {
		do
			reader->at = skip_blanks(reader->at);
		while (take(reader, "\n"));
		return 0;
	}
	if (take(reader, "u"))
		return read_code_point(reader, 4, out);
	if (take(reader, "U"))
		return read_code_point(reader, 8, out);
	if (!letter || !*letter)
		return fail(reader->call, -EINVAL,
			    "TOML has no such escape: write \\\\ for a backslash, or use 'single "
			    "quotes'");

	buf_putc(out, meanings[letter - letters]);
	reader->at++;
	return 0;
}

static int read_string(struct reader *reader, struct buf *out)
{
	char quote = *reader->at;
	const char *mark = quote == '"' ? "\"\"\"" : "'''";
	bool spans_lines = take(reader, mark);
	unsigned first_line = reader->line;

	if (spans_lines) {
		take(reader, "\n");
	} else {
		mark += 2;
		reader->at++;
	}

	for (;;) {
		/* Up to two quotes may come just before the closing three. */
		size_t run = spans_lines && *reader->at == quote ? strspn(reader->at, mark) : 0;
		if ((run < 4 || run > 5) && take(reader, mark))
			return 0;
		if (!*reader->at || (*reader->at == '\n' && !spans_lines)) {
			reader->line = first_line;
			return fail(reader->call, -EINVAL, "a closing %s is missing", mark);
		}

		if (quote == '"' && take(reader, "\\")) {
			int r = read_escape(reader, spans_lines, out);
			if (r < 0)
				return r;
		} else {
			reader->line += *reader->at == '\n';
			buf_putc(out, *reader->at++);
		}
	}
}

static bool at_quote(const struct reader *reader)
{
	return *reader->at == '"' || *reader->at == '\'';
}

static int read_key(struct reader *reader, struct buf *key)
{
	size_t length = strspn(reader->at, BARE_CHARACTERS);
	int r = 0;

	if (*reader->at == '[')
		return fail(
			reader->call, -EINVAL,
			"tables are not read: take this line away, and keep the keys at the top");
	buf_add(key, reader->at, length);
	reader->at += length;
	if (length == 0 && at_quote(reader) && (r = read_string(reader, key)) < 0)
		return r;

	reader->at = skip_spaces(reader->at);
	if (*reader->at == '.')
		return fail(reader->call, -EINVAL, "dotted keys are not read: write KEY = VALUE");
	if (key->length == 0 || !take(reader, "="))
		return fail(reader->call, -EINVAL, "write KEY = VALUE, or begin a comment with #");
	reader->at = skip_spaces(reader->at);
	return 0;
}

static bool add_integer(const char *text, struct buf *out)
{
	static const char *const prefixes[] = { [2] = "0b", [8] = "0o", [16] = "0x" };
	const char *sign = *text == '-' ? "-" : "";
	AUTO_BUF digits = { 0 };
	int base = 10;

	for (int i = 0; i < (int)COUNT_OF(prefixes); i++)
		if (prefixes[i] && starts_with(text, prefixes[i]))
			base = i;
	text += base == 10 ? *text == '+' || *text == '-' : 2;

	for (const char *at = text; *at; at++) {
		if (*at == '_' && at > text && isxdigit((unsigned char)at[1]))
			continue;
		if (!isxdigit((unsigned char)*at))
			return false;
		buf_putc(&digits, *at);
	}

	char *end;
	uint64_t number = strtoull(buf_text(&digits), &end, base);
	if (digits.length == 0 || *end)
		return false;
	buf_printf(out, "%s%" PRIu64, sign, number);
	return true;
}

static int read_value(struct reader *reader, const char *key, struct buf *value)
{
	if (at_quote(reader))
		return read_string(reader, value);
	if (*reader->at == '[' || *reader->at == '{')
		return fail(reader->call, -EINVAL,
			    "arrays and tables are not read: give %.80s one string or number", key);

	AUTO_FREE char *written = xstrndup(reader->at, strcspn(reader->at, "#\n"));
	reader->at += strlen(written);
	trim_spaces(written);
	if (!*written)
		return fail(reader->call, -EINVAL, "%.80s has no value", key);
	if (add_integer(written, value))
		return 0;
	if (!strchr("+-0123456789", *written) && !streq(written, "true") &&
	    !streq(written, "false"))
		return fail(reader->call, -EINVAL,
			    "the value of %.80s needs straight double quotes around it", key);
	buf_puts(value, written);
	return 0;
}

static int check_entry(struct call *call, const struct toml *toml, const char *key,
		       const char *value)
{
	if (!is_utf8(key) || !is_utf8(value))
		return fail(call, -EILSEQ, "this is not UTF-8: save the file as UTF-8");
	if (toml->count == ENTRY_LIMIT)
		return fail(call, -E2BIG, "there may be %d keys at most", ENTRY_LIMIT);
	for (size_t i = 0; i < toml->count; i++)
		if (!strcasecmp(toml->entries[i].key, key))
			return fail(call, -EINVAL, "%.80s is set on line %u too: keep one", key,
				    toml->entries[i].line);
	return 0;
}

static int read_entry(struct reader *reader, struct toml *out)
{
	unsigned line = reader->line;
	AUTO_BUF key = { 0 };
	AUTO_BUF value = { 0 };

	int r = read_key(reader, &key);
	bool is_string = at_quote(reader);
	if (r == 0)
		r = read_value(reader, key.data, &value);
	if (r == 0)
		r = check_entry(reader->call, out, key.data, buf_text(&value));
	if (r < 0)
		return r;
	if (!take_line_end(reader))
		return fail(reader->call, -EINVAL,
			    "text follows the value of %.80s: write \\\" for a quote inside it",
			    key.data);

	out->entries = xreallocarray(out->entries, out->count + 1, sizeof(*out->entries));
	out->entries[out->count++] =
		(struct toml_entry){ buf_take(&key), buf_take(&value), is_string, line };
	return 0;
}

int toml_parse(struct call *call, const char *name, const char *text, struct toml *out)
{
	struct reader reader = { call, text, 1 };

	while (*reader.at) {
		if (take_line_end(&reader))
			continue;

		int r = read_entry(&reader, out);
		if (r < 0)
			return fail(call, r, "%s:%u: %s", name, reader.line, call->why);
	}
	return 0;
}
