#include "pattern.h"

#include <limits.h>

char *path_clean(const char *path)
{
	AUTO_BUF clean = { 0 };
	size_t climbed = 0; /* The length of the leading ".." segments, which cannot fold. */

	for (const char *at = path, *end; *at; at = end + (*end == '/')) {
		end = strchrnul(at, '/');
		bool up = end - at == 2 && starts_with(at, "..");

		if (up && clean.length > climbed) {
			const char *slash = memrchr(clean.data, '/', clean.length);
			buf_truncate(&clean, slash ? slash - clean.data : 0);
		} else if (end - at > (*at == '.') && !(up && *path == '/')) {
			buf_puts(&clean, clean.length > 0 ? "/" : "");
			buf_add(&clean, at, end - at);
			climbed = up ? clean.length : climbed;
		}
	}
	return buf_take(&clean);
}

bool path_climbs_out(const char *path)
{
	return path_below(path, "..");
}

const char *path_below(const char *path, const char *directory)
{
	if (!starts_with(path, directory))
		return NULL;

	const char *rest = path + strlen(directory);
	if (*rest == '/')
		return rest + 1;
	return !*rest || !*directory ? rest : NULL;
}

char *path_join(const char *directory, const char *path)
{
	return xasprintf("%s%s%s", directory, *directory && *path ? "/" : "", path);
}

char *path_parent(const char *path)
{
	return xstrndup(path, (strrchr(path, '/') ?: path) - path);
}

/* UTF-16 puts U+E000..U+FFFF, which begin with these two bytes, after all other characters. */
static int utf16_rank(unsigned char byte)
{
	return byte == 0xee || byte == 0xef ? byte + 0x100 : byte;
}

int path_compare(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return utf16_rank(*a) - utf16_rank(*b);
}

/* Takes one character, as a number that sorts like its code point. A stray byte is a character. */
static uint32_t take_character(const char **text)
{
	size_t length = utf8_character_length(*text, strnlen(*text, 4));
	uint32_t value = 0;

	for (size_t i = 0; i < length || i == 0; i++)
		value = value << 8 | (unsigned char)*(*text)++;
	return value;
}

static uint32_t take_escaped(const char **pattern)
{
	if (**pattern == '\\' && (*pattern)[1])
		++*pattern;
	return take_character(pattern);
}

/* Tests a character against the class whose "[" is at pattern. Returns what follows the class, or
 * NULL if it is not closed. */
static const char *test_class(const char *pattern, enum pattern_dialect dialect, uint32_t character,
			      bool *matches)
{
	bool negated = pattern[1] == '^' || (pattern[1] == '!' && dialect == PATTERN_SDK);
	const char *first = pattern + 1 + negated, *at = first;

	*matches = negated;
	while (*at && (*at != ']' || at == first)) {
		uint32_t low = take_escaped(&at), high = low;
		if (at[0] == '-' && at[1] && at[1] != ']') {
			at++;
			high = take_escaped(&at);
		}
		if (low <= character && character <= high)
			*matches = !negated;
	}
	return *at ? at + 1 : NULL;
}

/* Tests a character against the next thing in the pattern, which is not a star. Returns what
 * follows that thing. */
static const char *test_character(const char *pattern, enum pattern_dialect dialect,
				  uint32_t character, bool *matches)
{
	if (*pattern == '[' && dialect != PATTERN_VALUE) {
		const char *end = test_class(pattern, dialect, character, matches);
		if (end)
			return end;
	}
	if (*pattern == '?') {
		*matches = character != '/' || dialect == PATTERN_VALUE;
		return pattern + 1;
	}
	*matches = take_escaped(&pattern) == character;
	return pattern;
}

/* The places in a text at which the pattern so far can end, in order. Keeping them all at once,
 * rather than trying each in turn, is what bounds the time. */
struct places {
	uint16_t at[PATH_MAX];
	size_t count;
};

enum star {
	STAR_NAME,        /* Anything within one segment. */
	STAR_DIRECTORIES, /* Nothing, or anything that ends in a slash. */
	STAR_ANYTHING,
};

static const char *take_star(const char *pattern, bool is_first, enum pattern_dialect dialect,
			     enum star *star)
{
	*star = dialect == PATTERN_VALUE ? STAR_ANYTHING : STAR_NAME;
	if (dialect != PATTERN_IGNORE || pattern[1] != '*')
		return pattern + 1;

	const char *rest = pattern + 2 + (pattern[2] == '/');
	/* Docker takes "**.log" for a suffix. */
	bool is_suffix = is_first && pattern[2] != '/' && pattern_is_literal(rest);
	*star = !*rest || is_suffix ? STAR_ANYTHING : STAR_DIRECTORIES;
	return rest;
}

static void pass_star(enum star star, const char *text, const struct places *from,
		      struct places *to)
{
	bool running = false;

	for (size_t at = from->at[0], next = 0;; at++) {
		bool starts = next < from->count && from->at[next] == at;
		next += starts;
		if (starts || (star == STAR_DIRECTORIES ? text[at - 1] == '/' : running))
			to->at[to->count++] = at;
		if (!text[at])
			return;
		running = (running || starts) && (text[at] != '/' || star != STAR_NAME);
	}
}

static const char *pass_character(const char *pattern, enum pattern_dialect dialect,
				  const char *text, const struct places *from, struct places *to)
{
	const char *rest = pattern;

	for (size_t i = 0; i < from->count && text[from->at[i]]; i++) {
		const char *at = text + from->at[i];
		bool matches;

		/* A star may have stopped inside the character that was just passed. */
		if (to->count > 0 && from->at[i] < to->at[to->count - 1])
			continue;
		rest = test_character(pattern, dialect, take_character(&at), &matches);
		if (matches)
			to->at[to->count++] = at - text;
	}
	return rest;
}

/* Most patterns end in plain text, and most paths end otherwise. */
static bool endings_differ(const char *pattern, const char *text, size_t length)
{
	for (const char *end = strchr(pattern, '\0'); end > pattern && !strchr("*?]/\\", end[-1]);)
		if (length == 0 || *--end != text[--length])
			return true;
	return false;
}

bool pattern_matches_start(const char *pattern, const char *text, enum pattern_dialect dialect,
			   struct match_lengths *out)
{
	if (strnlen(text, PATH_MAX) == PATH_MAX)
		return false;

	struct places both[2], *from = &both[0], *to = &both[1];
	from->at[0] = 0;
	from->count = 1;

	for (const char *at = pattern; *at && from->count > 0;) {
		to->count = 0;
		if (*at == '*') {
			enum star star;
			at = take_star(at, at == pattern, dialect, &star);
			pass_star(star, text, from, to);
		} else {
			at = pass_character(at, dialect, text, from, to);
		}

		struct places *spent = from;
		from = to;
		to = spent;
	}
	if (from->count == 0)
		return false;
	*out = (struct match_lengths){ from->at[0], from->at[from->count - 1] };
	return true;
}

bool pattern_matches(const char *pattern, const char *text, enum pattern_dialect dialect)
{
	size_t length = strlen(text);
	struct match_lengths found;

	return !endings_differ(pattern, text, length) &&
	       pattern_matches_start(pattern, text, dialect, &found) && found.longest == length;
}

bool pattern_is_whole(const char *pattern)
{
	while (pattern && *pattern) {
		bool matches;
		if (*pattern == '[')
			pattern = test_class(pattern, PATTERN_IGNORE, 0, &matches);
		else if (streq(pattern, "\\"))
			return false;
		else
			take_escaped(&pattern);
	}
	return pattern;
}
