#include "words.h"

#include <ctype.h>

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

bool words_have(const struct words *words, const char *word)
{
	for (size_t i = 0; i < words->count; i++)
		if (streq(words->items[i], word))
			return true;
	return false;
}

const char *skip_spaces(const char *text)
{
	while (starts_with(text = skip_blanks(text), NO_BREAK_SPACE))
		text += strlen(NO_BREAK_SPACE);
	return text;
}

char *trim_spaces(char *text)
{
	char *start = text + (skip_spaces(text) - text), *end = start;

	for (const char *at = start; *at; at = skip_spaces(at + 1))
		end = start + (at - start) + 1;
	*end = '\0';
	return start;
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
