#include "deferred.h"

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* The server doubles a backslash, so that cannot protect a dollar. But every shell has a $0. */
#define LITERAL_DOLLAR "${0:+$}"

enum reader {
	READER_PERSON,
	READER_ENV,
	READER_QUOTES,
};

bool has_literal_text(const char *text)
{
	for (size_t depth = 0; *text; text++) {
		if (*text == *DEFERRED_BEGIN)
			depth++;
		else if (*text == *DEFERRED_END)
			depth--;
		else if (depth == 0)
			return true;
	}
	return false;
}

char *take_deferred_name(const char **text)
{
	const char *name = strchr(*text, *DEFERRED_BEGIN);
	if (!name)
		return NULL;

	name += 1 + (name[1] == '{');
	*text = name + strspn(name, NAME_CHARACTERS);
	return xstrndup(name, *text - name);
}

/* Returns what follows the part that it has added. */
static const char *add_variable_start(struct buf *buf, const char *name)
{
	int length = (int)strspn(name, NAME_CHARACTERS);

	if (length > 0 && strspn(name + length + 1, NAME_CHARACTERS) > 0)
		buf_printf(buf, "${%.*s}", length, name);
	else
		buf_printf(buf, "$%.*s", length, name);
	return name + length;
}

static void add_for(enum reader reader, struct buf *buf, const char *text)
{
	while (*text) {
		char c = *text++;

		if (c == *DEFERRED_BEGIN)
			text = add_variable_start(buf, text);
		else if (c == '$' && reader == READER_ENV &&
			 strspn(text, NAME_CHARACTERS "{[@*#?$!-" DEFERRED_BEGIN) > 0)
			buf_puts(buf, LITERAL_DOLLAR);
		else if (reader == READER_QUOTES && strchr("\\\"`$", c))
			buf_printf(buf, "\\%c", c);
		else if (c != *DEFERRED_END)
			buf_putc(buf, c);
	}
}

void buf_add_for_reading(struct buf *buf, const char *text)
{
	add_for(READER_PERSON, buf, text);
}

void buf_add_for_env(struct buf *buf, const char *text)
{
	add_for(READER_ENV, buf, text);
}

void buf_add_for_quotes(struct buf *buf, const char *text)
{
	add_for(READER_QUOTES, buf, text);
}

void buf_add_for_script(struct buf *buf, const char *text)
{
	if (!has_deferred(text)) {
		buf_add_quoted(buf, text);
		return;
	}

	buf_putc(buf, '"');
	buf_add_for_quotes(buf, text);
	buf_putc(buf, '"');
}
