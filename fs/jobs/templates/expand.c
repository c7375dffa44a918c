#include "expand.h"

#include <ctype.h>
#include <limits.h>

#include "deferred.h"
#include "pattern.h"

#define NESTING_LIMIT 32
/* Linux passes no longer variable to a program. */
#define VALUE_LIMIT (128UL << 10)

struct lexer {
	struct call *call;
	const struct expansion *expansion;
	const char *at;
	unsigned depth;
};

/* $NAME, or ${NAME} with perhaps a modifier and its words. */
struct reference {
	char *name;
	bool has_braces;
	char modifier[3];
	struct buf word, replacement;
};

static void reference_free(struct reference *reference)
{
	free(reference->name);
	buf_free(&reference->word);
	buf_free(&reference->replacement);
}

size_t variable_name_length(const char *text)
{
	const unsigned char *name = (const unsigned char *)text;
	size_t length = strspn(text, "0123456789");

	if (length > 0)
		return length;
	if (*text && strchr("@*#?-$!", *text))
		return 1;
	/* Beyond ASCII, take all for letters but Latin-1's signs, punctuation, symbols and emoji.
	 */
	while (isalnum(name[length]) || name[length] == '_' ||
	       (name[length] >= 0x80 && !strchr("\xc2\xe2\xf0", name[length])))
		length++;
	return length;
}

int variable_modifier_length(const char *text)
{
	static const char *const modifiers[] = {
		":-", ":+", ":?", "##", "%%", "//", "-", "+", "?", "#", "%", "/",
	};

	for (size_t i = 0; i < COUNT_OF(modifiers); i++)
		if (starts_with(text, modifiers[i]))
			return (int)strlen(modifiers[i]);
	return !*text || *text == '}' ? 0 : -1;
}

/* One of - + ? # % /, or NUL. */
static char operation_of(const struct reference *reference)
{
	return reference->modifier[reference->modifier[0] == ':'];
}

static bool has_pattern(const struct reference *reference)
{
	return operation_of(reference) && strchr("#%/", operation_of(reference));
}

static int spend(struct lexer *lexer, size_t cost)
{
	if (cost > *lexer->expansion->budget)
		return fail(lexer->call, -E2BIG, "this file's variables are too much to expand");
	*lexer->expansion->budget -= cost;
	return 0;
}

static int add_text(struct lexer *lexer, const char *text, struct buf *out)
{
	if (out->length + strlen(text) > VALUE_LIMIT)
		return fail(lexer->call, -E2BIG, "a value may be %lu KiB long at most",
			    VALUE_LIMIT >> 10);
	buf_puts(out, text);
	return spend(lexer, strlen(text));
}

/* Returns 1 if the pattern matches a beginning of the text. */
static int match_start(struct lexer *lexer, const struct buf *pattern, const char *text,
		       struct match_lengths *found)
{
	size_t places = strchr(buf_text(pattern), '*') ? strlen(text) + 1 : 1;

	int r = spend(lexer, places * (pattern->length + 1));
	if (r == 0)
		r = pattern_matches_start(buf_text(pattern), text, PATTERN_VALUE, found);
	return r;
}

static size_t character_length(const char *text)
{
	return utf8_character_length(text, strnlen(text, 4)) ?: 1;
}

static int trim_start(struct lexer *lexer, const struct reference *reference, const char *value,
		      struct buf *out)
{
	struct match_lengths found = { 0 };

	int r = match_start(lexer, &reference->word, value, &found);
	if (r < 0)
		return r;
	return add_text(lexer, value + (reference->modifier[1] ? found.longest : found.shortest),
			out);
}

static int trim_end(struct lexer *lexer, const struct reference *reference, const char *value,
		    struct buf *out)
{
	size_t length = strlen(value), kept = length;

	for (size_t at = 0; at <= length; at += character_length(value + at)) {
		struct match_lengths found = { 0 };

		int r = match_start(lexer, &reference->word, value + at, &found);
		if (r < 0)
			return r;
		if (r == 0 || at + found.longest != length)
			continue;
		kept = at;
		if (reference->modifier[1])
			break;
	}

	AUTO_FREE char *start = xstrndup(value, kept);
	return add_text(lexer, start, out);
}

static int replace(struct lexer *lexer, const struct reference *reference, const char *value,
		   struct buf *out)
{
	for (const char *at = value, *last_end = NULL;;) {
		struct match_lengths found = { 0 };

		int r = match_start(lexer, &reference->word, at, &found);
		if (r > 0 && (found.longest > 0 || at != last_end)) {
			r = add_text(lexer, buf_text(&reference->replacement), out);
			last_end = at += found.longest;
			if (!reference->modifier[1])
				return r ?: add_text(lexer, at, out);
		}
		if (r < 0 || !*at)
			return r < 0 ? r : 0;
		if (found.longest == 0) {
			buf_add(out, at, character_length(at));
			at += character_length(at);
		}
	}
}

static int depends_on_image(struct lexer *lexer, const struct reference *reference)
{
	return fail(lexer->call, -EINVAL,
		    "E2B cannot work out this ${%.80s%s...} from the base image's variables: give "
		    "them values with ARG or ENV, or do it in a RUN",
		    reference->name, reference->modifier);
}

static int apply_pattern(struct lexer *lexer, const struct reference *reference, const char *value,
			 struct buf *out)
{
	const char *pattern = buf_text(&reference->word);

	if (has_deferred(value) || has_deferred(pattern))
		return depends_on_image(lexer, reference);
	if (strlen(value) >= PATH_MAX)
		return fail(lexer->call, -E2BIG, "%.80s is too long to match against a pattern",
			    reference->name);
	for (const char *at = pattern; (at = strchr(at, '\\')); at += 2)
		if (!at[1] || !strchr("*?\\}/", at[1]))
			return fail(lexer->call, -EINVAL,
				    "a \\ in a pattern must come before *, ?, \\, } or /");

	switch (operation_of(reference)) {
	case '#':
		return trim_start(lexer, reference, value, out);
	case '%':
		return trim_end(lexer, reference, value, out);
	default:
		return replace(lexer, reference, value, out);
	}
}

static int refuse_missing(struct lexer *lexer, const struct reference *reference)
{
	AUTO_BUF message = { 0 };

	buf_add_for_reading(&message, buf_text(&reference->word));
	return fail(lexer->call, -EINVAL, "%.80s has no value%s%.200s", reference->name,
		    message.length > 0 ? ": " : "", buf_text(&message));
}

/* `value` is NULL if the variable is unset. */
static int substitute(struct lexer *lexer, const struct reference *reference, const char *value,
		      struct buf *out)
{
	const char *word = buf_text(&reference->word);
	bool counts = value;

	if (has_pattern(reference))
		return apply_pattern(lexer, reference, value ?: "", out);
	if (value && reference->modifier[0] == ':') {
		counts = has_literal_text(value);
		if (!counts && has_deferred(value))
			return depends_on_image(lexer, reference);
	}

	switch (operation_of(reference)) {
	case '-':
		return add_text(lexer, counts ? value : word, out);
	case '+':
		return add_text(lexer, counts ? word : "", out);
	case '?':
		return counts ? add_text(lexer, value, out) : refuse_missing(lexer, reference);
	default:
		return add_text(lexer, value ?: "", out);
	}
}

/* Whether the server's shell would take a word inside ${...} as Docker does. */
static bool shell_reads_alike(const struct reference *reference, const char *word)
{
	size_t depth = 0;

	for (; *word; word++) {
		depth += (*word == *DEFERRED_BEGIN) - (*word == *DEFERRED_END);
		if (depth == 0 &&
		    strchr(has_pattern(reference) ? "\\\"'`$}[&~" : "\\\"'`$}", *word))
			return false;
	}
	return true;
}

static int defer(struct lexer *lexer, const struct reference *reference, struct buf *out)
{
	const char *word = buf_text(&reference->word);
	const char *replacement = buf_text(&reference->replacement);
	AUTO_BUF text = { 0 };

	if (!shell_reads_alike(reference, word) || !shell_reads_alike(reference, replacement))
		return depends_on_image(lexer, reference);

	if (reference->has_braces)
		buf_printf(&text, DEFERRED_BEGIN "{%s%s%s%s%s}" DEFERRED_END, reference->name,
			   reference->modifier, word, operation_of(reference) == '/' ? "/" : "",
			   replacement);
	else
		buf_printf(&text, DEFERRED_BEGIN "%s" DEFERRED_END, reference->name);
	return add_text(lexer, text.data, out);
}

static bool is_shell_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!isascii(*at) || !(isalnum((unsigned char)*at) || *at == '_'))
			return false;
	return !isdigit((unsigned char)*name);
}

static int resolve(struct lexer *lexer, const struct reference *reference, struct buf *out)
{
	enum unknown_variable unknown = lexer->expansion->unknown;
	char operation = operation_of(reference);
	json_object *member = NULL;

	bool known = json_object_object_get_ex(lexer->expansion->values, reference->name, &member);
	const char *value = json_object_get_string(member);

	if (unknown == UNKNOWN_DEFERS_ITS_USERS && value && has_deferred(value))
		known = false;
	if (unknown == UNKNOWN_TAKES_DEFAULT && (operation == '-' || operation == '+'))
		known = true;
	/* The server would fail on it, since its shell has none of the base image's variables. */
	if (unknown != UNKNOWN_DEFERS_ITS_USERS && operation == '?' &&
	    !streq(reference->name, "PATH") && !streq(reference->name, "HOME"))
		known = true;
	if (known || unknown == UNKNOWN_IS_UNSET || !is_shell_name(reference->name))
		return substitute(lexer, reference, value, out);
	return defer(lexer, reference, out);
}

static int expand_until(struct lexer *lexer, char stop, bool keep_escapes, struct buf *out);

static int read_braces(struct lexer *lexer, struct reference *reference)
{
	int length = variable_modifier_length(lexer->at);
	int r = 0;

	if (!*reference->name)
		return fail(lexer->call, -EINVAL, "a variable's name must follow ${");
	if (length < 0)
		return fail(lexer->call, -EINVAL, "a Dockerfile has no such form of ${...}");
	if (lexer->depth == NESTING_LIMIT)
		return fail(lexer->call, -EINVAL, "variables nest more than %d deep",
			    NESTING_LIMIT);

	memcpy(reference->modifier, lexer->at, length);
	lexer->at += length;
	lexer->depth++;
	if (operation_of(reference) == '/')
		r = expand_until(lexer, '/', true, &reference->word)
			    ?: expand_until(lexer, '}', true, &reference->replacement);
	else
		r = expand_until(lexer, '}', has_pattern(reference), &reference->word);
	lexer->depth--;
	return r;
}

static int expand_variable(struct lexer *lexer, struct buf *out)
{
	AUTO(reference_free) struct reference reference = { .has_braces = *lexer->at == '{' };

	lexer->at += reference.has_braces;
	reference.name = xstrndup(lexer->at, variable_name_length(lexer->at));
	lexer->at += strlen(reference.name);

	if (reference.has_braces)
		return read_braces(lexer, &reference) ?: resolve(lexer, &reference, out);
	if (*reference.name)
		return resolve(lexer, &reference, out);
	buf_putc(out, '$');
	return 0;
}

static int take_single_quoted(struct lexer *lexer, struct buf *out)
{
	const char *end = strchr(lexer->at, '\'');
	if (!end)
		return fail(lexer->call, -EINVAL, "a closing ' is missing");

	buf_add(out, lexer->at, end - lexer->at);
	lexer->at = end + 1;
	return 0;
}

static void unescape(struct lexer *lexer, bool quoted, bool keep_escapes, struct buf *out)
{
	char next = *lexer->at, escape = lexer->expansion->escape;
	bool escapes = !quoted || next == '"' || next == '$' || next == escape;

	if (keep_escapes || !escapes)
		buf_putc(out, escape);
	if (escapes && next)
		buf_putc(out, *lexer->at++);
}

/* Goes up to and past `stop`: a double quote, a slash, a brace, or NUL for the end of the word. */
static int expand_until(struct lexer *lexer, char stop, bool keep_escapes, struct buf *out)
{
	bool quoted = stop == '"';

	while (*lexer->at) {
		char c = *lexer->at++;
		int r = 0;

		if (c == stop)
			return 0;
		if (c == '$' && lexer->expansion->values)
			r = expand_variable(lexer, out);
		else if (c == lexer->expansion->escape)
			unescape(lexer, quoted, keep_escapes, out);
		else if (c == '"')
			r = expand_until(lexer, '"', keep_escapes, out);
		else if (c == '\'' && !quoted)
			r = take_single_quoted(lexer, out);
		else
			buf_putc(out, c);
		if (r < 0)
			return r;
	}
	return stop ? fail(lexer->call, -EINVAL, "a closing %c is missing", stop) : 0;
}

int word_expand(struct call *call, const struct expansion *expansion, const char *word,
		struct buf *out)
{
	struct lexer lexer = { call, expansion, word };

	int r = expand_until(&lexer, '\0', false, out);
	return r < 0 ? fail(call, r, "%s (in %.80s)", call->why, word) : 0;
}

char *word_unquote(const char *word)
{
	struct call quiet = { 0 };
	AUTO_BUF text = { 0 };

	if (word_expand(&quiet, &(struct expansion){ .escape = '\\' }, word, &text) < 0)
		return NULL;
	return buf_take(&text);
}
