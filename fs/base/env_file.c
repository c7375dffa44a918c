#include <e2bfs/base/env_file.h>

#include <e2bfs/base/text.h>

struct parser {
	const char *at, *end;
	unsigned line;
};

size_t byte_order_mark_length(const char *text, size_t length)
{
	return length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

/* NUL at the end, since the text has none. */
static char peek(const struct parser *parser)
{
	return (char)(parser->at < parser->end ? *parser->at : '\0');
}

/* Gives each of LF, CRLF and CR as a newline. */
static char next(struct parser *parser)
{
	char c = peek(parser);

	if (c)
		parser->at++;
	if (c == '\r' && peek(parser) == '\n')
		parser->at++;
	if (c != '\r' && c != '\n')
		return c;
	parser->line++;
	return '\n';
}

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

static bool at_line_end(const struct parser *parser)
{
	return strchr("\r\n", peek(parser));
}

static void skip_blanks(struct parser *parser)
{
	while (is_blank(peek(parser)))
		parser->at++;
}

/* False if there is more on the line than a comment. */
static bool finish_line(struct parser *parser)
{
	skip_blanks(parser);
	if (!at_line_end(parser) && peek(parser) != '#')
		return false;
	while (!at_line_end(parser))
		parser->at++;
	next(parser);
	return true;
}

static bool is_key_character(char c, bool first)
{
	return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
	       (!first && c >= '0' && c <= '9');
}

static void read_key(struct parser *parser, struct buf *key)
{
	buf_truncate(key, 0);
	while (is_key_character(peek(parser), key->length == 0))
		buf_putc(key, next(parser));
	skip_blanks(parser);
}

static char unescape(struct parser *parser)
{
	static const char written[] = "nrt\"$\\", meant[] = "\n\r\t\"$\\";
	const char *found = peek(parser) ? strchr(written, peek(parser)) : NULL;

	if (!found)
		return '\\';
	parser->at++;
	return meant[found - written];
}

static bool read_quoted(struct parser *parser, struct buf *value)
{
	char quote = next(parser);

	for (char c; (c = next(parser));) {
		if (c == quote)
			return true;
		buf_putc(value, (char)(c == '\\' && quote == '"' ? unescape(parser) : c));
	}
	return false;
}

/* A # starts a comment only after a blank, so that colours and URLs need no quotes. */
static void read_bare(struct parser *parser, struct buf *value)
{
	const char *start = parser->at;

	while (!at_line_end(parser) && !(peek(parser) == '#' && is_blank(parser->at[-1])))
		parser->at++;

	const char *end = parser->at;
	while (end > start && is_blank(end[-1]))
		end--;
	buf_add(value, start, end - start);
}

/* Returns what is wrong with the line, or NULL. */
static const char *read_entry(struct parser *parser, struct buf *key, struct buf *value)
{
	read_key(parser, key);
	if (streq(buf_text(key), "export") && peek(parser) != '=')
		read_key(parser, key);
	if (key->length == 0 || next(parser) != '=')
		return "expected KEY=VALUE, with a key of letters, digits and _ that starts with "
		       "no "
		       "digit";

	skip_blanks(parser);
	if (peek(parser) != '"' && peek(parser) != '\'')
		read_bare(parser, value);
	else if (!read_quoted(parser, value))
		return "the quote is never closed";
	return finish_line(parser) ? NULL : "text follows the closing quote; quote the whole value";
}

static void add_entry(struct env_file *file, struct env_entry entry)
{
	bool full = (file->count & (file->count - 1)) == 0;

	if (full)
		file->entries = xreallocarray(file->entries, file->count * 2 + 1, sizeof(entry));
	file->entries[file->count++] = entry;
}

int env_file_parse(struct call *call, const char *name, const char *text, size_t length,
		   struct env_file *out)
{
	if (length == 0)
		return 0;
	if (memchr(text, '\0', length))
		return fail(call, -EINVAL,
			    "%s has a NUL byte, as UTF-16 text has: save it as UTF-8", name);

	struct parser parser = { text + byte_order_mark_length(text, length), text + length, 1 };
	while (peek(&parser)) {
		if (finish_line(&parser))
			continue;

		AUTO_BUF key = { 0 };
		AUTO_BUF value = { 0 };
		unsigned line = parser.line;
		const char *problem = read_entry(&parser, &key, &value);
		if (problem)
			return fail(call, -EINVAL, "%s, line %u: %s", name, line, problem);
		add_entry(out, (struct env_entry){ buf_take(&key), buf_take(&value), line });
	}
	return 0;
}

void env_file_free(struct env_file *file)
{
	for (size_t i = 0; i < file->count; i++) {
		free(file->entries[i].key);
		free(file->entries[i].value);
	}
	free(file->entries);
	*file = (struct env_file){ 0 };
}
