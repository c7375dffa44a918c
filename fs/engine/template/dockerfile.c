#include "dockerfile.h"

#include <limits.h>
#include <strings.h>

#include "instruction.h"
#include "pattern.h"

#define STEP_LIMIT 2000
#define WARNING_LIMIT 100
/* Values are expanded for --chmod alone. Cutting them short defuses ENV A=$A$A. */
#define VALUE_LIMIT 16

/* A CMD or an ENTRYPOINT: the words of a JSON array, or else at most one, for a shell. */
struct command {
	struct words words;
	bool is_json, given;
};

struct parser {
	struct call *call;
	const char *name;
	struct recipe *recipe;
	struct instruction_reader reader;
	const struct instruction *now;
	json_object *variables;
	struct command command, entrypoint;
	bool has_user, has_workdir;
};

void recipe_free(struct recipe *recipe)
{
	free(recipe->image);
	free(recipe->start_command);
	json_object_put(recipe->steps);
	free(recipe->copies);
	words_free(&recipe->warnings);
}

static void parser_free(struct parser *parser)
{
	json_object_put(parser->variables);
	words_free(&parser->command.words);
	words_free(&parser->entrypoint.words);
}

static void warn_ignored(struct parser *parser, const char *what)
{
	AUTO_FREE char *warning = xasprintf("%s:%u: %s is ignored: E2B does not support it",
					    parser->name, parser->now->line, what);

	if (parser->recipe->warnings.count < WARNING_LIMIT)
		words_add(&parser->recipe->warnings, warning, strlen(warning));
}

static void add_argument(json_object *step, const char *text)
{
	json_object_array_add(json_get(step, "args", json_type_array),
			      must_have(json_object_new_string(text)));
}

static const char *argument_of(json_object *step, size_t index)
{
	json_object *arguments = json_get(step, "args", json_type_array);

	return json_object_get_string(json_object_array_get_idx(arguments, index));
}

/* `argument` may be NULL. */
static json_object *add_step(struct parser *parser, const char *type, const char *argument)
{
	json_object *step = json_append_object(parser->recipe->steps);

	json_set_string(step, "type", type);
	json_set_array(step, "args");
	json_set_bool(step, "force", false);
	if (argument)
		add_argument(step, argument);
	return step;
}

static int check_step_count(struct parser *parser)
{
	if (json_object_array_length(parser->recipe->steps) <= STEP_LIMIT)
		return 0;
	return fail(parser->call, -E2BIG, "a build may have %d steps at most", STEP_LIMIT);
}

static int unquote(struct parser *parser, const char *word, struct buf *out)
{
	return word_unquote(parser->call, word, parser->reader.escape, NULL, out);
}

static int expand(struct parser *parser, const char *word, struct buf *out)
{
	return word_unquote(parser->call, word, parser->reader.escape, parser->variables, out);
}

/* The value of a flag that check_flags() has passed, or NULL. */
static const char *flag_value(const struct parser *parser, const char *prefix)
{
	for (size_t i = 0; i < parser->now->flags.count; i++)
		if (starts_with(parser->now->flags.items[i], prefix))
			return parser->now->flags.items[i] + strlen(prefix);
	return NULL;
}

static int parse_from(struct parser *parser)
{
	AUTO_WORDS words = { 0 };
	AUTO_BUF image = { 0 };

	if (parser->recipe->image)
		return fail(parser->call, -EINVAL,
			    "a second FROM, but E2B has no multi-stage builds: use one stage");

	words_split(&words, parser->now->arguments, parser->reader.escape);
	if (words.count != 1 && (words.count != 3 || strcasecmp(words.items[1], "AS")))
		return fail(parser->call, -EINVAL, "write FROM IMAGE, or FROM IMAGE AS NAME");

	int r = unquote(parser, words.items[0], &image);
	parser->recipe->image = buf_take(&image);
	return r;
}

static int parse_run(struct parser *parser)
{
	const struct instruction *now = parser->now;
	AUTO_WORDS words = { 0 };
	AUTO_BUF script = { 0 };

	int is_json = words_from_json(parser->call, &words, now->arguments);
	if (is_json < 0)
		return is_json;
	if (is_json && words.count == 0)
		return fail(parser->call, -EINVAL, "RUN needs a command");

	if (is_json)
		buf_add_joined(&script, &words);
	else
		heredoc_run_script(now->arguments, now->heredocs, now->heredoc_count, &script);
	add_step(parser, "RUN", buf_text(&script));
	return 0;
}

static int add_unquoted_step(struct parser *parser, const char *type)
{
	AUTO_BUF value = { 0 };

	int r = unquote(parser, parser->now->arguments, &value);
	add_step(parser, type, buf_text(&value));
	return r;
}

static int parse_user(struct parser *parser)
{
	parser->has_user = true;
	return add_unquoted_step(parser, "USER");
}

static int parse_workdir(struct parser *parser)
{
	parser->has_workdir = true;
	return add_unquoted_step(parser, "WORKDIR");
}

static int assign(struct parser *parser, json_object *pairs, const char *name, const char *value)
{
	AUTO_BUF key = { 0 };
	AUTO_BUF written = { 0 };
	AUTO_BUF expanded = { 0 };
	int r;

	if ((r = unquote(parser, name, &key)) < 0 || (r = unquote(parser, value, &written)) < 0 ||
	    (r = expand(parser, value, &expanded)) < 0)
		return r;
	if (key.length == 0)
		return fail(parser->call, -EINVAL,
			    "a name is missing: write NAME=VALUE, with no space before the =");

	if (expanded.length > VALUE_LIMIT)
		buf_truncate(&expanded, VALUE_LIMIT);
	json_set_string(pairs, key.data, buf_text(&written));
	json_set_string(parser->variables, key.data, buf_text(&expanded));
	return 0;
}

static int assign_words(struct parser *parser, json_object *pairs, struct words *words,
			bool needs_values)
{
	for (size_t i = 0; i < words->count; i++) {
		char *value = words->items[i];
		const char *name = strsep(&value, "=");
		if (!value && needs_values)
			return fail(
				parser->call, -EINVAL,
				"'%.80s' has no =: write NAME=VALUE, and quote a value with spaces",
				name);

		int r = assign(parser, pairs, name, value ? value : "");
		if (r < 0)
			return r;
	}
	return 0;
}

/* ENV NAME and then the value, to the end of the line. */
static int assign_rest(struct parser *parser, json_object *pairs)
{
	const char *text = parser->now->arguments;
	AUTO_FREE char *name = xstrndup(text, strcspn(text, BLANKS));
	const char *value = skip_blanks(text + strlen(name));

	if (!*value)
		return fail(parser->call, -EINVAL, "'%.80s' has no value: write NAME=VALUE", name);
	return assign(parser, pairs, name, value);
}

static int parse_variables(struct parser *parser, bool is_env)
{
	/* An object keeps a repeated key in its first place, with its last value. */
	AUTO_JSON *pairs = must_have(json_object_new_object());
	AUTO_WORDS words = { 0 };

	words_split(&words, parser->now->arguments, parser->reader.escape);
	int r = is_env && !strchr(words.items[0], '=')
			? assign_rest(parser, pairs)
			: assign_words(parser, pairs, &words, is_env);

	json_object *step = add_step(parser, "ENV", NULL);
	json_object_object_foreach(pairs, name, value) {
		add_argument(step, name);
		add_argument(step, json_object_get_string(value));
	}
	return r;
}

static int parse_env(struct parser *parser)
{
	return parse_variables(parser, true);
}

static int parse_arg(struct parser *parser)
{
	return parse_variables(parser, false);
}

static int read_command(struct parser *parser, struct command *command)
{
	const char *text = parser->now->arguments;

	words_free(&command->words);
	int r = words_from_json(parser->call, &command->words, text);
	if (r == 0 && *text)
		words_add(&command->words, text, strlen(text));
	command->is_json = r > 0;
	command->given = true;
	return r;
}

static int parse_cmd(struct parser *parser)
{
	return read_command(parser, &parser->command);
}

static int parse_entrypoint(struct parser *parser)
{
	return read_command(parser, &parser->entrypoint);
}

/* What the sources of one COPY share. */
struct copy_target {
	struct buf destination, owner;
	bool has_owner;
	int mode; /* Negative if not given. */
	size_t heredocs_used;
};

static void copy_target_free(struct copy_target *target)
{
	buf_free(&target->destination);
	buf_free(&target->owner);
}

static int read_mode(struct parser *parser, const char *written, int *mode)
{
	AUTO_BUF text = { 0 };

	int r = expand(parser, written, &text);
	if (r < 0)
		return r;
	if (text.length < 3 || text.length > 4 || text.data[strspn(text.data, "01234567")])
		return fail(parser->call, -EINVAL,
			    "--chmod=%.80s is not an octal mode, such as 0755", written);
	*mode = (int)strtol(text.data, NULL, 8);
	return 0;
}

static int read_target(struct parser *parser, const char *destination, struct copy_target *target)
{
	const char *owner = flag_value(parser, "--chown="), *mode = flag_value(parser, "--chmod=");
	int r;

	if (heredoc_parse_marker(destination, NULL))
		return fail(parser->call, -EINVAL, "the destination must follow the here-document");
	if (strlen(destination) >= PATH_MAX || (owner && strlen(owner) >= PATH_MAX))
		return fail(parser->call, -ENAMETOOLONG,
			    "the destination or its owner is too long");

	target->has_owner = owner;
	if (owner && (r = unquote(parser, owner, &target->owner)) < 0)
		return r;
	if (mode && (r = read_mode(parser, mode, &target->mode)) < 0)
		return r;
	return unquote(parser, destination, &target->destination);
}

static int copy_heredoc(struct parser *parser, struct copy_target *target)
{
	AUTO_BUF script = { 0 };

	if (target->heredocs_used == parser->now->heredoc_count)
		return fail(parser->call, -EINVAL, "a here-document cannot be in a JSON array");

	int r = heredoc_copy_script(parser->call, &parser->now->heredocs[target->heredocs_used++],
				    buf_text(&target->destination),
				    target->has_owner ? buf_text(&target->owner) : NULL,
				    target->mode, &script);
	add_argument(add_step(parser, "RUN", buf_text(&script)), "root");
	return r;
}

static int check_source(struct call *call, const char *source)
{
	AUTO_FREE char *clean = path_clean(source);
	const char *separator = strchrnul(source, '/');

	if (separator > source && starts_with(separator - 1, "://"))
		return fail(call, -EINVAL, "E2B cannot fetch %.200s: use RUN with curl or git",
			    source);
	if (*source == '/')
		return fail(call, -EINVAL,
			    "the source %.200s is absolute: give its path from the context",
			    source);
	if (path_climbs_out(clean))
		return fail(call, -EINVAL,
			    "the source %.200s is outside the context: move it inside", source);
	if (!*source || strlen(source) >= PATH_MAX)
		return fail(call, -EINVAL, "a source is empty or too long");
	return 0;
}

static int copy_source(struct parser *parser, const char *word, const struct copy_target *target)
{
	struct recipe *recipe = parser->recipe;
	AUTO_BUF source = { 0 };
	int r;

	if ((r = unquote(parser, word, &source)) < 0 ||
	    (r = check_source(parser->call, buf_text(&source))) < 0)
		return r;

	AUTO_FREE char *mode = target->mode < 0 ? xstrdup("") : xasprintf("%04o", target->mode);
	json_object *step = add_step(parser, "COPY", source.data);
	add_argument(step, buf_text(&target->destination));
	add_argument(step, buf_text(&target->owner));
	add_argument(step, mode);

	recipe->copies =
		xreallocarray(recipe->copies, recipe->copy_count + 1, sizeof(struct copy_step));
	recipe->copies[recipe->copy_count++] = (struct copy_step){
		.step = step,
		.source = argument_of(step, 0),
		.destination = argument_of(step, 1),
		.line = parser->now->line,
	};
	return 0;
}

static int parse_copy(struct parser *parser)
{
	AUTO(copy_target_free) struct copy_target target = { .mode = -1 };
	AUTO_WORDS words = { 0 };

	if (flag_value(parser, "--from="))
		return fail(parser->call, -EINVAL,
			    "E2B has no COPY --from: make or fetch the files with RUN instead");

	int r = words_from_json(parser->call, &words, parser->now->arguments);
	if (r < 0)
		return r;
	if (r == 0)
		words_split(&words, parser->now->arguments, parser->reader.escape);
	if (words.count < 2)
		return fail(parser->call, -EINVAL, "%s needs a source and a destination",
			    parser->now->keyword);

	r = read_target(parser, words.items[words.count - 1], &target);
	for (size_t i = 0; r == 0 && i < words.count - 1; i++) {
		r = heredoc_parse_marker(words.items[i], NULL)
			    ? copy_heredoc(parser, &target)
			    : copy_source(parser, words.items[i], &target);
		if (r == 0)
			r = check_step_count(parser);
	}
	return r;
}

static const struct keyword {
	const char *name;
	int (*parse)(struct parser *parser); /* NULL: it makes no step. */
	/* Each with a space on either side. */
	const char *flags, *ignored_flags;
	bool may_be_empty, warns;
} keywords[] = {
	{ "FROM", parse_from, .ignored_flags = " --platform " },
	{ "RUN", parse_run, .ignored_flags = " --mount --network --security --device " },
	{ "COPY", parse_copy, " --chown --chmod --from ", " --link --exclude --parents " },
	{ "ADD", parse_copy, " --chown --chmod --from ",
	  " --link --exclude --parents --checksum --keep-git-dir --unpack " },
	{ "ENV", parse_env },
	{ "ARG", parse_arg },
	{ "USER", parse_user },
	{ "WORKDIR", parse_workdir },
	{ "CMD", parse_cmd, .may_be_empty = true },
	{ "ENTRYPOINT", parse_entrypoint, .may_be_empty = true },
	{ "EXPOSE" },
	{ "LABEL" },
	{ "MAINTAINER" },
	{ "VOLUME" },
	{ "HEALTHCHECK", .warns = true },
	{ "ONBUILD", .warns = true },
	{ "SHELL", .warns = true },
	{ "STOPSIGNAL", .warns = true },
};

static const struct keyword *find_keyword(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(keywords); i++)
		if (!strcasecmp(name, keywords[i].name))
			return &keywords[i];
	return NULL;
}

static int check_flag(struct parser *parser, const struct keyword *keyword, const char *flag)
{
	AUTO_FREE char *name = xstrndup(flag, strcspn(flag, "="));
	AUTO_FREE char *padded = xasprintf(" %s ", name);
	AUTO_FREE char *prefix = xasprintf("%s=", name);

	if (keyword->ignored_flags && strstr(keyword->ignored_flags, padded)) {
		warn_ignored(parser, name);
		return 0;
	}
	if (!keyword->flags || !strstr(keyword->flags, padded))
		return fail(parser->call, -EINVAL, "%s has no flag %.80s", keyword->name, name);
	if (!starts_with(flag, prefix))
		return fail(parser->call, -EINVAL, "%s needs a value: write %sVALUE", name, prefix);
	if (flag_value(parser, prefix) != flag + strlen(prefix))
		return fail(parser->call, -EINVAL, "%s is given twice", name);
	return 0;
}

static int parse_instruction(struct parser *parser)
{
	const struct instruction *now = parser->now;
	const struct keyword *keyword = find_keyword(now->keyword);

	if (!keyword)
		return fail(parser->call, -EINVAL,
			    "'%.80s' is not an instruction (a line that goes on must end in %c)",
			    now->keyword, parser->reader.escape);
	if (!parser->recipe->image && keyword->parse != parse_from && keyword->parse != parse_arg)
		return fail(parser->call, -EINVAL, "%s needs a FROM before it", keyword->name);
	if (keyword->warns)
		warn_ignored(parser, keyword->name);
	if (!keyword->parse)
		return 0;

	for (size_t i = 0; i < now->flags.count; i++) {
		int r = check_flag(parser, keyword, now->flags.items[i]);
		if (r < 0)
			return r;
	}
	if (!*now->arguments && !keyword->may_be_empty)
		return fail(parser->call, -EINVAL, "%s needs an argument", keyword->name);

	int r = keyword->parse(parser);
	return r < 0 ? r : check_step_count(parser);
}

static char *start_command(const struct command *entrypoint, const struct command *command)
{
	const struct command *first = entrypoint->given ? entrypoint : command;
	AUTO_BUF text = { 0 };

	if (first->is_json)
		buf_add_joined(&text, &first->words);
	else if (first->words.count > 0)
		buf_puts(&text, first->words.items[0]);

	if (entrypoint->is_json && command->words.count > 0) {
		buf_puts(&text, text.length > 0 ? " " : "");
		buf_puts(&text, command->is_json ? "" : "/bin/sh -c ");
		buf_add_joined(&text, &command->words);
	}
	return text.length > 0 ? buf_take(&text) : NULL;
}

static int parse_instructions(struct parser *parser)
{
	for (;;) {
		AUTO_INSTRUCTION instruction = { 0 };

		int r = instruction_read(parser->call, &parser->reader, &instruction);
		if (r == 0)
			return 0;
		parser->now = &instruction;
		if (r > 0)
			r = parse_instruction(parser);
		parser->now = NULL;
		if (r < 0)
			return fail(parser->call, r, "%s:%u: %s", parser->name, instruction.line,
				    parser->call->why);
	}
}

int dockerfile_parse(struct call *call, const char *name, const char *text, struct recipe *out)
{
	AUTO_FREE char *copy = xstrdup(text);
	AUTO(parser_free)
	struct parser parser = {
		.call = call,
		.name = name,
		.recipe = out,
		.reader = instruction_reader(copy),
		.variables = must_have(json_object_new_object()),
	};

	/* E2B starts as its default user, in that user's home; Docker starts as root, in /. */
	out->steps = must_have(json_object_new_array());
	add_step(&parser, "USER", "root");
	add_step(&parser, "WORKDIR", "/");

	int r = parse_instructions(&parser);
	if (r < 0)
		return r;
	if (!out->image)
		return fail(call, -EINVAL, "%s:1: there is no FROM: begin with FROM IMAGE", name);

	if (!parser.has_user)
		add_step(&parser, "USER", "user");
	if (!parser.has_workdir)
		add_step(&parser, "WORKDIR", "/home/user");
	out->start_command = start_command(&parser.entrypoint, &parser.command);
	return 0;
}
