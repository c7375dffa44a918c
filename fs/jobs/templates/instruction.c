#include "instruction.h"

#include <strings.h>

#define HEREDOC_LIMIT 100

void instruction_free(struct instruction *instruction)
{
	free(instruction->keyword);
	words_free(&instruction->flags);
	free(instruction->arguments);
	for (size_t i = 0; i < instruction->heredoc_count; i++)
		heredoc_free(&instruction->heredocs[i]);
	free(instruction->heredocs);
}

const char *flag_value(const char *flag, const char *name)
{
	if (strcspn(flag, "=") != strlen(name) || !starts_with(flag, name))
		return NULL;
	flag += strlen(name);
	return flag + (*flag == '=');
}

const char *instruction_flag(const struct instruction *instruction, const char *name)
{
	const char *value = NULL;

	for (size_t i = 0; i < instruction->flags.count && !value; i++)
		value = flag_value(instruction->flags.items[i], name);
	return value;
}

struct instruction_reader instruction_reader(char *text)
{
	return (struct instruction_reader){ .rest = text, .escape = '\\' };
}

static char *take_line(struct instruction_reader *reader)
{
	if (!reader->rest || !*reader->rest)
		return NULL;
	reader->line++;
	return strsep(&reader->rest, "\n");
}

static bool is_blank_or_comment(const char *line)
{
	line = skip_spaces(line);
	return !*line || *line == '#';
}

/* Directives are comments of the form "# key=value", and only at the very top. */
static int read_directive(struct call *call, struct instruction_reader *reader, char *line)
{
	char *value = *line == '#' ? line + 1 : NULL;
	char *key = strsep(&value, "=");

	key = value ? trim_spaces(key) : "";
	if (strcasecmp(key, "escape")) {
		reader->past_directives = strcasecmp(key, "syntax") && strcasecmp(key, "check");
		return 0;
	}

	value = trim_spaces(value);
	if (!streq(value, "\\") && !streq(value, "`"))
		return fail(call, -EINVAL, "the escape character must be \\ or `, not '%.40s'",
			    value);
	reader->escape = *value;
	return 0;
}

/* Adds a line without its final escape, and tells whether it had one. */
static bool add_line(struct buf *text, const char *line, char escape)
{
	size_t end = strlen(line);

	while (end > 0 && strchr(BLANKS, line[end - 1]))
		end--;
	bool continues = end > 0 && line[end - 1] == escape && (end < 2 || line[end - 2] != escape);
	buf_add(text, line, continues ? end - 1 : end);
	return continues;
}

/* Leaves `text` empty at the end of the file. */
static int read_logical_line(struct call *call, struct instruction_reader *reader, struct buf *text,
			     unsigned *first_line)
{
	for (char *line; (line = take_line(reader));) {
		if (text->length == 0) {
			*first_line = reader->line;
			line += skip_spaces(line) - line;
		}

		if (!is_blank_or_comment(line)) {
			reader->past_directives = true;
			if (!add_line(text, line, reader->escape))
				break;
		} else if (!reader->past_directives) {
			int r = read_directive(call, reader, line);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

/* Returns what follows the flags. */
static const char *read_flags(struct words *flags, const char *text, char escape)
{
	while (starts_with(text = skip_blanks(text), "--")) {
		const char *end = text + word_length(text, escape, NULL);
		AUTO_BUF flag = { 0 };

		for (char quote = 0; text < end; text++) {
			if (*text == quote)
				quote = 0;
			else if (!quote && (*text == '"' || *text == '\''))
				quote = *text;
			else if (*text != escape || ++text < end)
				buf_putc(&flag, *text);
		}
		text = end;
		if (streq(flag.data, "--"))
			return skip_blanks(text);
		words_add(flags, flag.data, flag.length);
	}
	return text;
}

static bool read_body(struct instruction_reader *reader, struct heredoc *heredoc)
{
	for (char *line; (line = take_line(reader));) {
		const char *word = heredoc->strips_tabs ? line + strspn(line, "\t") : line;
		if (starts_with(word, heredoc->name) && !*skip_blanks(word + strlen(heredoc->name)))
			return true;
		buf_printf(&heredoc->body, "%s\n", line);
	}
	return false;
}

static bool may_have_heredocs(const struct instruction *instruction)
{
	const char *keyword = instruction->keyword;
	bool closed = true;

	for (const char *at = instruction->arguments; *at; at = skip_blanks(at))
		at += word_length(at, '\\', &closed);
	return closed && (!strcasecmp(keyword, "RUN") || !strcasecmp(keyword, "COPY") ||
			  !strcasecmp(keyword, "ADD"));
}

static int read_heredocs(struct call *call, struct instruction_reader *reader,
			 struct instruction *out)
{
	for (const char *at = out->arguments; *at; at = skip_blanks(at)) {
		struct heredoc heredoc;
		size_t length = heredoc_parse_marker(at, &heredoc);
		if (length == 0) {
			at += word_length(at, '\\', NULL);
			continue;
		}

		at += length;
		bool ended = read_body(reader, &heredoc);
		out->heredocs =
			xreallocarray(out->heredocs, out->heredoc_count + 1, sizeof(heredoc));
		out->heredocs[out->heredoc_count++] = heredoc;
		if (!ended)
			return fail(
				call, -EINVAL,
				"the here-document never ends: add a line with only %.80s on it",
				heredoc.name);
		if (out->heredoc_count > HEREDOC_LIMIT)
			return fail(call, -EINVAL,
				    "an instruction may have %d here-documents at most",
				    HEREDOC_LIMIT);
	}
	return 0;
}

/* Steps travel as JSON, where other bytes would silently turn into something else. */
static int check_encoding(struct call *call, const struct instruction *instruction,
			  const char *text)
{
	bool valid = is_utf8(text);

	for (size_t i = 0; i < instruction->heredoc_count; i++)
		valid = valid && is_utf8(buf_text(&instruction->heredocs[i].body));
	return valid ? 0 : fail(call, -EILSEQ, "this is not UTF-8: save the file as UTF-8");
}

int instruction_read(struct call *call, struct instruction_reader *reader, struct instruction *out)
{
	AUTO_BUF line = { 0 };

	int r = read_logical_line(call, reader, &line, &out->line);
	if (r < 0 || line.length == 0)
		return r;

	const char *text = trim_spaces(line.data);
	size_t length = strcspn(text, BLANKS);
	out->keyword = xstrndup(text, length);
	out->arguments = xstrdup(read_flags(&out->flags, text + length, reader->escape));

	if (may_have_heredocs(out))
		r = read_heredocs(call, reader, out);
	if (r == 0)
		r = check_encoding(call, out, text);
	return r < 0 ? r : 1;
}
