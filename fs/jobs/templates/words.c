#include "words.h"

#include <ctype.h>

#define NESTING_LIMIT 32

void words_free(struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->items[i]);
	free(words->items);
	*words = (struct words){ 0 };
}

void words_add(struct words *words, const char *bytes, size_t length)
{
	if (words->count == words->capacity) {
		words->capacity = words->capacity * 2 + 4;
		words->items = xreallocarray(words->items, words->capacity, sizeof(char *));
	}
	words->items[words->count++] = xstrndup(bytes, length);
}

char *trim_blanks(char *text)
{
	size_t length = strlen(text);

	while (length > 0 && strchr(BLANKS, text[length - 1]))
		text[--length] = '\0';
	return text + strspn(text, BLANKS);
}

bool is_utf8(const char *text)
{
	for (size_t left = strlen(text), run; left > 0; text += run, left -= run)
		if (!(run = utf8_character_length(text, left)))
			return false;
	return true;
}

size_t word_length(const char *text, char escape, bool *closed)
{
	const char *at = text;
	char quote = 0;

	for (; *at && (quote || !strchr(BLANKS, *at)); at++) {
		if (*at == escape && quote != '\'' && at[1])
			at++;
		else if (*at == quote)
			quote = 0;
		else if (!quote && (*at == '"' || *at == '\''))
			quote = *at;
	}
	if (quote && closed)
		*closed = false;
	return at - text;
}

void words_split(struct words *words, const char *text, char escape)
{
	while (*(text = skip_blanks(text))) {
		size_t length = word_length(text, escape, NULL);
		words_add(words, text, length);
		text += length;
	}
}

DEFINE_CLEANUP(json_tokener, json_tokener_free)

/* Strictly, since what is not JSON is a shell command: RUN ['a'], or RUN [ -f a ] && b. */
static json_object *parse_array(const char *text)
{
	if (*text != '[')
		return NULL;

	AUTO(json_tokener_freep) json_tokener *tokener = must_have(json_tokener_new());
	json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
	return json_tokener_parse_ex(tokener, text, (int)strlen(text) + 1);
}

int words_from_json(struct call *call, struct words *words, const char *text)
{
	AUTO_JSON *array = parse_array(text);
	if (!array)
		return 0;

	for (size_t i = 0; i < json_object_array_length(array); i++) {
		json_object *item = json_object_array_get_idx(array, i);
		if (!json_object_is_type(item, json_type_string))
			return fail(call, -EINVAL,
				    "item %zu of the JSON array needs double quotes around it",
				    i + 1);

		const char *word = json_object_get_string(item);
		if (strlen(word) != (size_t)json_object_get_string_len(item))
			return fail(call, -EINVAL, "item %zu of the JSON array holds a NUL", i + 1);
		words_add(words, word, strlen(word));
	}
	return 1;
}

size_t variable_name_length(const char *text)
{
	const unsigned char *name = (const unsigned char *)text;
	size_t length = strspn(text, "0123456789");

	if (length > 0)
		return length;
	if (*text && strchr("@*#?-$!", *text))
		return 1;
	while (isalnum(name[length]) || name[length] == '_' || name[length] >= 0x80)
		length++;
	return length;
}

int variable_modifier_length(const char *text)
{
	static const char *const modifiers[] = {
		":-", ":+", ":?", "//", "-", "+", "?", "#", "%", "/",
	};

	for (size_t i = 0; i < COUNT_OF(modifiers); i++)
		if (starts_with(text, modifiers[i]))
			return (int)strlen(modifiers[i]);
	return !*text || *text == '}' ? 0 : -1;
}

struct unquoter {
	struct call *call;
	const char *at;
	char escape;
	json_object *variables;
	unsigned depth;
};

static int unquote_until(struct unquoter *in, char stop, bool keep_escapes, struct buf *out);

/* The value of ${NAME}, or of a default or an alternative; NULL for the other modifiers. */
static const char *substitute(const char *value, const char *modifier, const char *word)
{
	bool set = value && (*value || *modifier != ':');

	switch (modifier[*modifier == ':']) {
	case '}':
	case '?':
		return value ? value : "";
	case '-':
		return set ? value : word;
	case '+':
		return set ? word : "";
	}
	return NULL;
}

static int unquote_braces(struct unquoter *in, struct buf *out)
{
	AUTO_FREE char *name = xstrndup(in->at, variable_name_length(in->at));
	AUTO_BUF word = { 0 };

	if (!*name)
		return fail(in->call, -EINVAL, "a variable's name must follow ${");
	if (in->depth == NESTING_LIMIT)
		return fail(in->call, -EINVAL, "variables nest more than %d deep", NESTING_LIMIT);

	const char *modifier = in->at + strlen(name);
	int modifier_length = variable_modifier_length(modifier);
	if (modifier_length < 0)
		return fail(in->call, -EINVAL, "a Dockerfile has no such form of ${...}");

	in->at = modifier + modifier_length;
	in->depth++;
	int r = unquote_until(in, '}', strchr("#%/", *modifier), &word);
	in->depth--;
	if (r < 0)
		return r;

	const char *value = json_get_string(in->variables, name, NULL);
	const char *result = in->variables ? substitute(value, modifier, buf_text(&word)) : NULL;
	if (result)
		buf_puts(out, result);
	else
		buf_printf(out, "${%s%.*s%s}", name, modifier_length, modifier, buf_text(&word));
	return 0;
}

static int unquote_variable(struct unquoter *in, struct buf *out)
{
	if (*in->at == '{') {
		in->at++;
		return unquote_braces(in, out);
	}

	AUTO_FREE char *name = xstrndup(in->at, variable_name_length(in->at));
	in->at += strlen(name);
	if (in->variables && *name)
		buf_puts(out, json_get_string(in->variables, name, ""));
	else
		buf_printf(out, "$%s", name);
	return 0;
}

static int unquote_single(struct unquoter *in, struct buf *out)
{
	const char *end = strchr(in->at, '\'');
	if (!end)
		return fail(in->call, -EINVAL, "a closing ' is missing");

	buf_add(out, in->at, end - in->at);
	in->at = end + 1;
	return 0;
}

static void unescape(struct unquoter *in, bool quoted, bool keep_escapes, struct buf *out)
{
	char next = *in->at;
	bool escapes = !quoted || next == '"' || next == '$' || next == in->escape;

	if (keep_escapes || !escapes)
		buf_putc(out, in->escape);
	if (escapes && next)
		buf_putc(out, *in->at++);
}

/* Goes up to and past `stop`: a double quote, a brace, or NUL for the end of the word. */
static int unquote_until(struct unquoter *in, char stop, bool keep_escapes, struct buf *out)
{
	bool quoted = stop == '"';

	while (*in->at) {
		char c = *in->at++;
		int r = 0;

		if (c == stop)
			return 0;
		if (c == '$')
			r = unquote_variable(in, out);
		else if (c == in->escape)
			unescape(in, quoted, keep_escapes, out);
		else if (c == '"')
			r = unquote_until(in, '"', keep_escapes, out);
		else if (c == '\'' && !quoted)
			r = unquote_single(in, out);
		else
			buf_putc(out, c);
		if (r < 0)
			return r;
	}
	return stop ? fail(in->call, -EINVAL, "a closing %c is missing", stop) : 0;
}

int word_unquote(struct call *call, const char *word, char escape, json_object *variables,
		 struct buf *out)
{
	struct unquoter in = { .call = call, .at = word, .escape = escape, .variables = variables };

	int r = unquote_until(&in, '\0', false, out);
	return r < 0 ? fail(call, r, "%s in %.80s", call->why, word) : 0;
}

static bool needs_quotes(const char *word)
{
	for (const char *at = word; *at; at++)
		if (!(isascii(*at) && isalnum((unsigned char)*at)) && !strchr("_@%+=:,./-", *at))
			return true;
	return !*word;
}

void buf_add_quoted(struct buf *buf, const char *word)
{
	if (!needs_quotes(word)) {
		buf_puts(buf, word);
		return;
	}

	buf_putc(buf, '\'');
	for (; *word; word++) {
		if (*word == '\'')
			buf_puts(buf, "'\"'\"'");
		else
			buf_putc(buf, *word);
	}
	buf_putc(buf, '\'');
}

void buf_add_joined(struct buf *buf, const struct words *words)
{
	for (size_t i = 0; i < words->count; i++) {
		if (i > 0)
			buf_putc(buf, ' ');
		buf_add_quoted(buf, words->items[i]);
	}
}
