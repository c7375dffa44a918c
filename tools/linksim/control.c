#include "control.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "connection.h"

static const char BLANKS[] = " \t\r\n";

/* Where the value of a KEY=VALUE word goes: into a number, or else into text. */
struct field {
	const char *key;
	double *number;
	char *text;
	size_t text_size;
};

#define NUMBER(name, variable)                                                                     \
	{                                                                                          \
		.key = (name), .number = &(variable)                                               \
	}
#define TEXT(name, array)                                                                          \
	{                                                                                          \
		.key = (name), .text = (array), .text_size = sizeof(array)                         \
	}

static const char *complain(const char *word, const char *problem)
{
	static char sentence[256];

	snprintf(sentence, sizeof(sentence), "'%.80s' %s (see --help)", word, problem);
	return sentence;
}

static const char *parse_word(const struct field *field, const char *word)
{
	size_t key_length = strcspn(word, "=");
	const char *value = word + key_length + 1;
	char *end;

	while (field->key &&
	       (strlen(field->key) != key_length || strncmp(field->key, word, key_length) != 0))
		field++;
	if (!field->key || word[key_length] != '=')
		return complain(word, "is not a known KEY=VALUE");

	if (field->text) {
		if ((size_t)snprintf(field->text, field->text_size, "%s", value) >=
		    field->text_size)
			return complain(word, "is too long");
		return NULL;
	}
	*field->number = strtod(value, &end);
	if (end == value || *end || !(*field->number >= 0 && *field->number <= 1e15))
		return complain(word, "needs a number from 0 to 1e15");
	return NULL;
}

static const char *parse_words(const struct field *fields, char *words)
{
	const char *problem = NULL;

	for (const char *word; !problem && (word = strsep(&words, BLANKS));)
		if (*word)
			problem = parse_word(fields, word);
	return problem;
}

const char *control_set(struct link *link, char *words)
{
	struct settings next = link->settings;
	double seed = -1;
	const struct field fields[] = {
		NUMBER("rtt", next.rtt),
		NUMBER("rate", next.rate),
		NUMBER("window", next.window),
		NUMBER("cut_every", next.cut_every),
		NUMBER("max_age", next.max_age),
		NUMBER("request_cap", next.request_cap),
		NUMBER("silent", next.silent),
		NUMBER("refuse", next.refuse),
		NUMBER("seed", seed),
		{ 0 },
	};

	const char *problem = parse_words(fields, words);
	if (problem)
		return problem;
	if (next.window < 1)
		return complain("window", "must be at least one byte");

	if (seed >= 0) {
		/* Spread out, or all small seeds would begin with much the same draw. */
		uint64_t bits = (uint64_t)seed * 0x9e3779b97f4a7c15;
		memcpy(link->random, &bits, sizeof(link->random));
	}
	if (next.cut_every != link->settings.cut_every)
		link->last_cut = link->now;
	link->settings = next;
	return NULL;
}

static const char *add_injection(struct link *link, char *words)
{
	struct injection rule = { .retry_after = -1, .probability = 1, .count = INFINITY };
	char status[8] = "", when[8] = "before";
	const struct field fields[] = {
		TEXT("status", status),
		TEXT("when", when),
		TEXT("method", rule.method),
		TEXT("path", rule.path),
		NUMBER("retry_after", rule.retry_after),
		NUMBER("probability", rule.probability),
		NUMBER("skip", rule.skip),
		NUMBER("every", rule.every),
		NUMBER("count", rule.count),
		{ 0 },
	};

	const char *problem = parse_words(fields, words);
	if (problem)
		return problem;
	if (strcmp(status, "cut") != 0) {
		rule.status = (int)strtol(status, NULL, 10);
		if (rule.status < 400 || rule.status > 599)
			return complain("status", "must be from 400 to 599, or cut");
	}
	rule.after = strcmp(when, "after") == 0;
	if (!rule.after && strcmp(when, "before") != 0)
		return complain("when", "must be before or after");
	if (link->injection_count == MAX_INJECTIONS)
		return complain("inject", "has too many rules: clear them first");

	link->injections[link->injection_count++] = rule;
	return NULL;
}

const char *control_run(struct link *link, char *line)
{
	line += strspn(line, BLANKS);
	const char *command = strsep(&line, BLANKS);

	if (strcmp(command, "set") == 0)
		return control_set(link, line);
	if (strcmp(command, "inject") == 0)
		return add_injection(link, line);

	if (strcmp(command, "clear") == 0)
		link->injection_count = 0;
	else if (strcmp(command, "cut") == 0)
		connections_cut(link);
	else if (strcmp(command, "strand") == 0)
		connections_strand(link);
	else if (strcmp(command, "counters") != 0)
		return complain(command, "is not a command");
	return NULL;
}
