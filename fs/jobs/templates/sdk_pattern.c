#include "sdk_pattern.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <sys/param.h>

#include "pattern.h"

#define BRACE_LIMIT 32
#define NUMBER_WIDTH_LIMIT 9

/* The next "," or "}" that is not inside other braces, or NULL. */
static const char *alternative_end(const char *at)
{
	for (size_t depth = 0; *at; at++) {
		if (*at == '\\' && at[1])
			at++;
		else if (depth == 0 && (*at == ',' || *at == '}'))
			return at;
		else
			depth += (*at == '{') - (*at == '}');
	}
	return NULL;
}

/* {1..9}, {01..10..2} or {a..e} */
struct range {
	long first, last, step;
	int width; /* Of the longer end. */
	bool is_padded, of_letters;
};

static bool take_number(const char **text, long *number, bool *is_padded)
{
	const char *digits = *text + (**text == '-');
	int length = (int)strspn(digits, "0123456789");

	if (length == 0 || length > NUMBER_WIDTH_LIMIT)
		return false;
	*is_padded |= *digits == '0' && length > 1;
	*number = strtol(*text, NULL, 10);
	*text = digits + length;
	return true;
}

static bool take_dots(const char **text)
{
	if (!starts_with(*text, ".."))
		return false;
	*text += 2;
	return true;
}

/* `text` follows a "{". */
static bool parse_range(const char *text, struct range *out)
{
	const char *start = text;

	*out = (struct range){ .step = 1 };
	if (isalpha((unsigned char)text[0]) && starts_with(text + 1, "..") &&
	    isalpha((unsigned char)text[3]) && (text[0] >= 'a') == (text[3] >= 'a')) {
		*out = (struct range){ text[0], text[3], 1, .of_letters = true };
		text += 4;
	} else if (!take_number(&text, &out->first, &out->is_padded) || !take_dots(&text) ||
		   !take_number(&text, &out->last, &out->is_padded)) {
		return false;
	}

	int first_width = (int)strcspn(start, ".");
	out->width = MAX(first_width, (int)(text - start) - first_width - 2);
	if (take_dots(&text) && !take_number(&text, &out->step, &out->is_padded))
		return false;

	out->step = labs(out->step) ?: 1;
	return *text == '}';
}

static void add_range(const struct range *range, size_t limit, struct words *choices)
{
	long count = labs(range->last - range->first) / range->step + 1;
	long step = range->last < range->first ? -range->step : range->step;

	for (long i = 0; i < count && choices->count <= limit; i++) {
		long value = range->first + i * step;
		char text[32] = { (char)value };

		if (!range->of_letters)
			snprintf(text, sizeof(text), "%0*ld", range->is_padded ? range->width : 0,
				 value);
		words_add(choices, text, strlen(text));
	}
}

/* Adds what the braces at `open` stand for and returns their "}", or NULL if they are plain text.
 */
static const char *read_choices(const char *open, size_t limit, struct words *choices)
{
	const char *end = alternative_end(open + 1);
	struct range range;

	if (parse_range(open + 1, &range)) {
		add_range(&range, limit, choices);
		return end;
	}
	if (!end || *end != ',')
		return NULL;

	for (const char *at = open; end; at = end, end = alternative_end(at + 1)) {
		words_add(choices, at + 1, end - at - 1);
		if (*end == '}')
			return end;
	}
	return NULL;
}

static void expand_braces(const char *pattern, size_t limit, struct words *out)
{
	for (const char *at = pattern; *at; at++) {
		AUTO_WORDS choices = { 0 };
		const char *close;

		if ((*at == '\\' && at[1]) || starts_with(at, "${")) {
			at++;
			continue;
		}
		if (*at != '{' || !(close = read_choices(at, limit, &choices)))
			continue;

		for (size_t i = 0; i < choices.count && out->count <= limit; i++) {
			AUTO_FREE char *choice = xasprintf("%.*s%s%s", (int)(at - pattern), pattern,
							   choices.items[i], close + 1);
			expand_braces(choice, limit, out);
		}
		return;
	}
	words_add(out, pattern, strlen(pattern));
}

bool sdk_pattern_expand(const char *pattern, size_t limit, struct words *out)
{
	size_t braces = 0;

	for (const char *at = pattern; (at = strchr(at, '{')); at++)
		if (++braces > BRACE_LIMIT)
			return false;
	expand_braces(pattern, limit, out);
	return out->count <= limit;
}

/* The first group, such as "@(a|b)", or NULL. It has no parenthesis inside. */
static const char *find_group(const char *pattern)
{
	for (const char *at = pattern; *at; at++) {
		if (*at == '\\' && at[1])
			at++;
		else if (strchr("@?+*!", *at) && at[1] == '(' &&
			 at[2 + strcspn(at + 2, "()")] == ')')
			return at;
	}
	return NULL;
}

bool sdk_pattern_has_group(const char *pattern)
{
	return find_group(pattern);
}

const char *sdk_pattern_oddity(const char *segment)
{
	if (strstr(segment, "[:"))
		return "a class such as [:digit:]";
	if (strchr(segment, '{') && strstr(segment, ".."))
		return "a range that is not of numbers, or of letters in one case";
	if (!pattern_is_whole(segment))
		return "a [ with no ]";

	for (const char *at = segment; *at; at++) {
		if (!strchr("@?+*!", *at) || at[1] != '(')
			continue;

		const char *end = at + 2 + strcspn(at + 2, "()");
		if (*end == '(')
			return "parentheses inside a group";
		if (*at == '!' && strpbrk(end, "*?[("))
			return "a wildcard after !(...)";
	}
	return NULL;
}

static bool any_matches(const struct words *patterns, const char *bytes, size_t length)
{
	char part[NAME_MAX + 1];

	snprintf(part, sizeof(part), "%.*s", (int)length, bytes);
	for (size_t i = 0; i < patterns->count; i++)
		if (pattern_matches(patterns->items[i], part, PATTERN_SDK))
			return true;
	return false;
}

/* reached[N]: the pattern so far can match the name's first N bytes. This moves on by one group.
 * fnmatch(3) has these groups too, but may take exponential time over them. */
static void pass_group(char kind, const struct words *patterns, const char *name, bool *reached)
{
	bool next[NAME_MAX + 1] = { 0 };
	size_t length = strlen(name);

	for (size_t from = 0; from <= length; from++) {
		next[from] |= reached[from] && (kind == '?' || kind == '*');
		if (!reached[from] && !(next[from] && (kind == '+' || kind == '*')))
			continue;
		for (size_t to = from; to <= length; to++)
			if (!next[to] && ((unsigned char)name[to] & 0xc0) != 0x80)
				next[to] = any_matches(patterns, name + from, to - from) !=
					   (kind == '!');
	}
	memcpy(reached, next, sizeof(next));
}

bool sdk_pattern_matches(const char *segment, const char *name)
{
	bool reached[NAME_MAX + 1] = { true };

	if (!find_group(segment) || strlen(name) > NAME_MAX)
		return pattern_matches(segment, name, PATTERN_SDK);

	while (*segment) {
		const char *group = find_group(segment) ?: strchr(segment, '\0');
		AUTO_WORDS patterns = { 0 };
		char kind = '@';

		if (group > segment) {
			words_add(&patterns, segment, group - segment);
			segment = group;
		} else {
			kind = *segment++;
			for (; *segment != ')'; segment += 1 + strcspn(segment + 1, "|)"))
				words_add(&patterns, segment + 1, strcspn(segment + 1, "|)"));
			segment++;
		}
		pass_group(kind, &patterns, name, reached);
	}
	return reached[strlen(name)];
}
