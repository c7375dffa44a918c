#include "dockerfile_parser.h"

#include <ctype.h>
#include <strings.h>

struct instructions {
	struct instruction *items;
	size_t count, capacity;
};

static void instructions_free(struct instructions *instructions)
{
	for (size_t i = 0; i < instructions->count; i++)
		instruction_free(&instructions->items[i]);
	free(instructions->items);
}

static void parser_free(struct parser *parser)
{
	variables_free(&parser->variables);
	words_free(&parser->shell);
	words_free(&parser->command.words);
	words_free(&parser->entrypoint.words);
	free(parser->workdir);
}

static int parse_from(struct parser *parser)
{
	parser->stage_has_command = false;
	return 0;
}

static int parse_onbuild(struct parser *parser)
{
	if (!parser->in_last_stage)
		return fail(parser->call, -EINVAL,
			    "E2B has no ONBUILD: move its instruction to the next stage");
	return 0;
}

static const struct keyword {
	const char *name;
	int (*parse)(struct parser *parser); /* NULL: it makes no step. */
	/* Each with a space on either side, and an = if it needs a value. */
	const char *flags, *ignored_flags;
	bool may_be_empty, warns;
} keywords[] = {
	{ "FROM", parse_from, " --platform= " },
	{ "RUN", parse_run, " --mount= ", " --network --security --device " },
	{ "COPY", parse_copy, " --chown= --chmod= --from= --exclude= --link --parents " },
	{ "ADD", parse_copy,
	  " --chown= --chmod= --from= --exclude= --link --parents --unpack --keep-git-dir ",
	  " --checksum " },
	{ "ENV", parse_env },
	{ "ARG", parse_arg },
	{ "USER", parse_user },
	{ "WORKDIR", parse_workdir },
	{ "SHELL", parse_shell },
	{ "CMD", parse_cmd, .may_be_empty = true },
	{ "ENTRYPOINT", parse_entrypoint, .may_be_empty = true },
	{ "EXPOSE" },
	{ "LABEL" },
	{ "MAINTAINER" },
	{ "VOLUME" },
	{ "HEALTHCHECK", .warns = true },
	{ "ONBUILD", parse_onbuild, .warns = true },
	{ "STOPSIGNAL", .warns = true },
};

static const struct keyword *find_keyword(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(keywords); i++)
		if (!strcasecmp(name, keywords[i].name))
			return &keywords[i];
	return NULL;
}

static void warn_ignored(struct parser *parser, const char *what)
{
	remark(parser, WARNING, "%.200s is ignored: E2B does not support it", what);
}

static bool lists(const char *list, const char *name, const char *ending)
{
	AUTO_FREE char *padded = xasprintf(" %s%s ", name, ending);

	return list && !strchr(name, ' ') && strstr(list, padded);
}

static int check_flag(struct parser *parser, const struct keyword *keyword, const char *flag)
{
	AUTO_FREE char *name = xstrndup(flag, strcspn(flag, "="));
	bool needs_value = lists(keyword->flags, name, "=");

	if (lists(keyword->ignored_flags, name, "")) {
		warn_ignored(parser, name);
		return 0;
	}
	if (!needs_value && !lists(keyword->flags, name, ""))
		return fail(parser->call, -EINVAL, "%s has no flag %.80s", keyword->name, name);
	if (needs_value && streq(flag, name))
		return fail(parser->call, -EINVAL, "%s needs a value: write %s=VALUE", name, name);
	if (!lists(" --mount --exclude ", name, "") &&
	    instruction_flag(parser->now, name) != flag_value(flag, name))
		return fail(parser->call, -EINVAL, "%s is given twice", name);
	return 0;
}

static int check_form(struct parser *parser, const struct keyword *keyword)
{
	const struct instruction *now = parser->now;

	for (size_t i = 0; i < now->flags.count; i++) {
		int r = check_flag(parser, keyword, now->flags.items[i]);
		if (r < 0)
			return r;
	}
	if (!*now->arguments && !keyword->may_be_empty)
		return fail(parser->call, -EINVAL, "%s needs an argument", keyword->name);
	return 0;
}

/* Reads them all, since the last stage decides which are built. */
static int read_instructions(struct parser *parser, struct instructions *out)
{
	AUTO_FREE char *text = xstrdup(parser->file->text);
	struct instruction_reader reader = instruction_reader(text);

	for (;;) {
		if (out->count == out->capacity) {
			out->capacity = out->capacity * 2 + 16;
			out->items = xreallocarray(out->items, out->capacity, sizeof(*out->items));
		}
		struct instruction *instruction = &out->items[out->count];
		*instruction = (struct instruction){ 0 };
		parser->now = instruction;

		int r = instruction_read(parser->call, &reader, instruction);
		parser->escape = reader.escape;
		out->count += r != 0;
		if (r <= 0)
			return r;
		if (strstr(instruction->keyword, NO_BREAK_SPACE))
			return fail(parser->call, -EINVAL,
				    "this has a no-break space: type a plain one");
		if (!find_keyword(instruction->keyword))
			return fail(parser->call, -EINVAL,
				    "'%.80s' is not an instruction (a line that goes on must end "
				    "in %c)",
				    instruction->keyword, reader.escape);
	}
}

/* With no target, TARGETSTAGE is the name of the last stage, if that has one. */
static void name_target_stage(struct parser *parser, const struct instructions *instructions)
{
	AUTO_WORDS words = { 0 };

	for (size_t i = instructions->count; i-- > 0 && words.count == 0;)
		if (!strcasecmp(instructions->items[i].keyword, "FROM"))
			words_split(&words, instructions->items[i].arguments, parser->escape);
	if (parser->file->target || words.count != 3 ||
	    json_get_string(parser->file->arguments, "TARGETSTAGE", NULL))
		return;

	for (char *at = words.items[2]; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	json_set_string(parser->variables.global, "TARGETSTAGE", words.items[2]);
}

static int parse_preamble(struct parser *parser, const struct instructions *instructions)
{
	name_target_stage(parser, instructions);
	for (size_t i = 0; i < instructions->count; i++) {
		parser->now = &instructions->items[i];
		const struct keyword *keyword = find_keyword(parser->now->keyword);

		if (keyword->parse == parse_from)
			break;
		if (keyword->parse != parse_arg)
			return fail(parser->call, -EINVAL, "%s needs a FROM before it",
				    keyword->name);

		int r = check_form(parser, keyword);
		if (r == 0)
			r = parse_global_arg(parser);
		if (r < 0)
			return r;
	}
	return 0;
}

static int parse_instruction(struct parser *parser)
{
	const struct keyword *keyword = find_keyword(parser->now->keyword);

	if (keyword->warns)
		warn_ignored(parser, keyword->name);
	if (!keyword->parse)
		return 0;
	int r = check_form(parser, keyword);
	if (r == 0)
		r = keyword->parse(parser);
	if (r == 0)
		r = steps_check_count(parser->call,
				      json_object_array_length(parser->recipe->steps));
	return r;
}

static int parse_stages(struct parser *parser, const struct instructions *instructions)
{
	AUTO_FREE struct stage_range *stages = NULL;

	int count = choose_stages(parser, instructions->items, instructions->count, &stages);
	if (count < 0)
		return count;

	for (int i = 0; i < count; i++) {
		parser->in_last_stage = i == count - 1;
		for (size_t at = stages[i].first; at < stages[i].end; at++) {
			parser->now = &instructions->items[at];
			int r = parse_instruction(parser);
			if (r < 0)
				return r;
		}
	}
	return 0;
}

int dockerfile_parse(struct call *call, const struct dockerfile *file, struct recipe *out)
{
	AUTO(instructions_free) struct instructions instructions = { 0 };
	AUTO(parser_free)
	struct parser parser = {
		.call = call,
		.file = file,
		.recipe = out,
		.budget = EXPANSION_BUDGET,
		.workdir = xstrdup(""),
	};

	variables_init(&parser.variables, file);
	out->name = xstrdup(file->name);
	/* E2B starts as its default user, in that user's home; Docker starts as root, in /. */
	out->steps = must_have(json_object_new_array());
	steps_add(out->steps, "USER", "root");
	steps_add(out->steps, "WORKDIR", "/");

	int r = read_instructions(&parser, &instructions);
	if (r == 0)
		r = parse_preamble(&parser, &instructions);
	if (r == 0)
		r = parse_stages(&parser, &instructions);
	if (r < 0)
		return recipe_blame(call, out, parser.now ? parser.now->line : 1, r);

	finish_variables(&parser);
	if (!out->user)
		steps_add(out->steps, "USER", "user");
	if (!parser.has_workdir)
		steps_add(out->steps, "WORKDIR", "/home/user");
	out->start_command = start_command(&parser);
	return 0;
}
