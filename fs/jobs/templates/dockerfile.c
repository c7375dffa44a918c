#include "dockerfile_parser.h"

#include <strings.h>

#define STEP_LIMIT 2000
#define WARNING_LIMIT 100
/* Values are expanded for --chmod alone. Cutting them short defuses ENV A=$A$A. */
#define VALUE_LIMIT 16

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

static void warn(struct parser *parser, const char *subject, const char *remark)
{
	AUTO_FREE char *warning =
		xasprintf("%s:%u: %.200s %s", parser->name, parser->now->line, subject, remark);

	if (parser->recipe->warnings.count < WARNING_LIMIT)
		words_add(&parser->recipe->warnings, warning, strlen(warning));
}

static void warn_ignored(struct parser *parser, const char *what)
{
	warn(parser, what, "is ignored: E2B does not support it");
}

void step_add_argument(json_object *step, const char *text)
{
	json_object_array_add(json_get(step, "args", json_type_array),
			      must_have(json_object_new_string(text)));
}

json_object *parser_add_step(struct parser *parser, const char *type, const char *argument)
{
	json_object *step = json_append_object(parser->recipe->steps);

	json_set_string(step, "type", type);
	json_set_array(step, "args");
	json_set_bool(step, "force", false);
	if (argument)
		step_add_argument(step, argument);
	return step;
}

int parser_check_step_count(struct parser *parser)
{
	if (json_object_array_length(parser->recipe->steps) <= STEP_LIMIT)
		return 0;
	return fail(parser->call, -E2BIG, "a build may have %d steps at most", STEP_LIMIT);
}

int parser_unquote(struct parser *parser, const char *word, struct buf *out)
{
	return word_unquote(parser->call, word, parser->reader.escape, NULL, out);
}

int parser_expand(struct parser *parser, const char *word, struct buf *out)
{
	return word_unquote(parser->call, word, parser->reader.escape, parser->variables, out);
}

const char *parser_flag(const struct parser *parser, const char *prefix)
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

	int r = parser_unquote(parser, words.items[0], &image);
	parser->recipe->image = buf_take(&image);
	if (strchr(parser->recipe->image, '$'))
		warn(parser, parser->recipe->image,
		     "goes to the server with its variables unexpanded: write the image's name "
		     "out");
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
	parser_add_step(parser, "RUN", buf_text(&script));
	return 0;
}

static int add_unquoted_step(struct parser *parser, const char *type)
{
	AUTO_BUF value = { 0 };

	int r = parser_unquote(parser, parser->now->arguments, &value);
	parser_add_step(parser, type, buf_text(&value));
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

	if ((r = parser_unquote(parser, name, &key)) < 0 ||
	    (r = parser_unquote(parser, value, &written)) < 0 ||
	    (r = parser_expand(parser, value, &expanded)) < 0)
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

	json_object *step = parser_add_step(parser, "ENV", NULL);
	json_object_object_foreach(pairs, name, value) {
		step_add_argument(step, name);
		step_add_argument(step, json_object_get_string(value));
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
	if (parser_flag(parser, prefix) != flag + strlen(prefix))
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
	return r < 0 ? r : parser_check_step_count(parser);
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
	parser_add_step(&parser, "USER", "root");
	parser_add_step(&parser, "WORKDIR", "/");

	int r = parse_instructions(&parser);
	if (r < 0)
		return r;
	if (!out->image)
		return fail(call, -EINVAL, "%s:1: there is no FROM: begin with FROM IMAGE", name);

	if (!parser.has_user)
		parser_add_step(&parser, "USER", "user");
	if (!parser.has_workdir)
		parser_add_step(&parser, "WORKDIR", "/home/user");
	out->start_command = start_command(&parser.entrypoint, &parser.command);
	return 0;
}
