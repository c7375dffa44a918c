/* ARG and ENV, and the variables that they give to later instructions. */
#include "dockerfile_parser.h"

static json_object *new_object(void)
{
	return must_have(json_object_new_object());
}

static bool has_key(json_object *object, const char *key)
{
	return json_object_object_get_ex(object, key, NULL);
}

static void add_key(json_object *set, const char *key)
{
	json_set_string(set, key, NULL);
}

void variables_init(struct variables *variables, const struct dockerfile *file)
{
	static const char *const platform[][2] = {
		{ "PLATFORM", "linux/amd64" }, { "OS", "linux" }, { "OSVERSION", "" },
		{ "ARCH", "amd64" },           { "VARIANT", "" },
	};

	*variables = (struct variables){ new_object(), new_object(), new_object(), new_object(),
					 new_object(), new_object(), new_object() };
	for (size_t i = 0; i < 2 * COUNT_OF(platform); i++) {
		AUTO_FREE char *name =
			xasprintf("%s%s", i % 2 ? "BUILD" : "TARGET", platform[i / 2][0]);

		json_set_string(variables->global, name,
				json_get_string(file->arguments, name, platform[i / 2][1]));
		add_key(variables->declared, name);
	}
	json_set_string(variables->global, "TARGETSTAGE",
			json_get_string(file->arguments, "TARGETSTAGE", file->target ?: "default"));
	add_key(variables->declared, "TARGETSTAGE");
}

void variables_free(struct variables *variables)
{
	json_object_put(variables->global);
	json_object_put(variables->exact);
	json_object_put(variables->assumed);
	json_object_put(variables->hidden);
	json_object_put(variables->from_env);
	json_object_put(variables->declared);
	json_object_put(variables->noted);
}

static int expand(struct parser *parser, json_object *values, enum unknown_variable unknown,
		  const char *word, struct buf *out)
{
	struct expansion expansion = { parser->escape, values, unknown, &parser->budget };

	return word_expand(parser->call, &expansion, word, out);
}

int expand_globally(struct parser *parser, const char *word, struct buf *out)
{
	return expand(parser, parser->variables.global, UNKNOWN_IS_UNSET, word, out);
}

/* Says once for each variable of the text that only the base image can give it a value. */
static void note_unknown(struct parser *parser, const char *text, const char *consequence)
{
	struct variables *variables = &parser->variables;

	for (char *name; (name = take_deferred_name(&text)); free(name)) {
		if (has_key(variables->noted, name) || has_key(variables->exact, name))
			continue;
		add_key(variables->noted, name);
		if (has_key(variables->global, name))
			remark(parser, WARNING,
			       "%.80s is not set in this stage: to use it, write ARG %.80s after "
			       "FROM",
			       name, name);
		else
			remark(parser, NOTE, "%.80s is not set in this file, so %s", name,
			       consequence);
	}
}

int expand_for_server(struct parser *parser, const char *word, struct buf *out)
{
	int r = expand(parser, parser->variables.exact, UNKNOWN_DEFERS_ITS_USERS, word, out);

	note_unknown(parser, buf_text(out), "it is left to the base image");
	return r;
}

int expand_with_defaults(struct parser *parser, const char *word, struct buf *out)
{
	AUTO_BUF exact = { 0 };

	int r = expand(parser, parser->variables.assumed, UNKNOWN_TAKES_DEFAULT, word, out);
	if (r == 0 && !has_deferred(buf_text(out)) &&
	    expand(parser, parser->variables.exact, UNKNOWN_IS_DEFERRED, word, &exact) == 0)
		note_unknown(parser, buf_text(&exact), "it is taken to be unset");
	if (r == 0)
		parser->call->why[0] = '\0';
	return r;
}

int expand_fully(struct parser *parser, const char *word, struct buf *out)
{
	int r = expand_with_defaults(parser, word, out);
	const char *text = buf_text(out);
	AUTO_FREE char *name = take_deferred_name(&text);

	if (r < 0 || !name)
		return r;
	return fail(parser->call, -EINVAL,
		    "%.200s needs the value of %.80s, which is not set here: set it after FROM, "
		    "with ARG or ENV",
		    word, name);
}

static int expand_name(struct parser *parser, const char *word, struct buf *name)
{
	int r = expand_fully(parser, word, name);

	if (r == 0 && name->length == 0)
		return fail(parser->call, -EINVAL,
			    "a name is missing: write NAME=VALUE, with no space before the =");
	return r;
}

/* The values that one instruction gives. An object keeps a repeated key in its first place. */
struct assignments {
	json_object *exact, *assumed;
};

static void assignments_free(struct assignments *assignments)
{
	json_object_put(assignments->exact);
	json_object_put(assignments->assumed);
}

static int assign(struct parser *parser, const char *name, const char *word,
		  struct assignments *out)
{
	AUTO_BUF exact = { 0 };
	AUTO_BUF assumed = { 0 };

	int r = expand(parser, parser->variables.exact, UNKNOWN_IS_DEFERRED, word, &exact);
	if (r == 0)
		r = expand(parser, parser->variables.assumed, UNKNOWN_TAKES_DEFAULT, word,
			   &assumed);
	if (r < 0)
		return r;

	note_unknown(
		parser, buf_text(&exact),
		"the server takes it from root's login shell, which lacks the base image's ENV");
	json_set_string(out->exact, name, buf_text(&exact));
	json_set_string(out->assumed, name, buf_text(&assumed));
	return 0;
}

static void add_env_step(struct parser *parser, json_object *values)
{
	if (json_object_object_length(values) == 0)
		return;

	json_object *step = steps_add(parser->recipe->steps, "ENV", NULL);
	json_object_object_foreach(values, name, value) {
		AUTO_BUF text = { 0 };

		buf_add_for_env(&text, json_object_get_string(value));
		step_add_argument(step, name);
		step_add_argument(step, buf_text(&text));
	}
}

static void adopt(struct variables *variables, const struct assignments *from, const char *name)
{
	json_set_string(variables->exact, name, json_get_string(from->exact, name, ""));
	json_set_string(variables->assumed, name, json_get_string(from->assumed, name, ""));
}

static int assign_pair(struct parser *parser, const char *name_word, const char *value,
		       struct assignments *out)
{
	AUTO_BUF name = { 0 };

	int r = expand_name(parser, name_word, &name);
	if (r == 0)
		r = assign(parser, name.data, value, out);
	return r;
}

static int assign_pairs(struct parser *parser, struct words *words, struct assignments *out)
{
	for (size_t i = 0; i < words->count; i++) {
		char *value = words->items[i];
		const char *name = strsep(&value, "=");
		if (!value)
			return fail(
				parser->call, -EINVAL,
				"'%.80s' has no =: write NAME=VALUE, and quote a value with spaces",
				name);

		int r = assign_pair(parser, name, value, out);
		if (r < 0)
			return r;
	}
	return 0;
}

/* ENV NAME and then the value, to the end of the line. */
static int assign_rest(struct parser *parser, struct assignments *out)
{
	const char *text = parser->now->arguments;
	AUTO_FREE char *name = xstrndup(text, strcspn(text, BLANKS));
	const char *value = skip_blanks(text + strlen(name));

	if (!*value)
		return fail(parser->call, -EINVAL, "'%.80s' has no value: write NAME=VALUE", name);
	return assign_pair(parser, name, value, out);
}

/* The values of an ENV do not see one another. */
int parse_env(struct parser *parser)
{
	AUTO(assignments_free) struct assignments given = { new_object(), new_object() };
	AUTO_WORDS words = { 0 };
	int r;

	words_split(&words, parser->now->arguments, parser->escape);
	if (strchr(words.items[0], '='))
		r = assign_pairs(parser, &words, &given);
	else
		r = assign_rest(parser, &given);
	if (r < 0)
		return r;

	json_object_object_foreach(given.exact, name, value) {
		(void)value;
		adopt(&parser->variables, &given, name);
		add_key(parser->variables.from_env, name);
		json_object_object_del(parser->variables.hidden, name);
	}
	add_env_step(parser, given.exact);
	return 0;
}

/* `fallback` is the word after the =, or NULL. */
static int declare_globally(struct parser *parser, const char *name, const char *fallback)
{
	const char *chosen = json_get_string(parser->file->arguments, name, NULL);
	AUTO_BUF value = { 0 };
	int r = 0;

	if (chosen)
		buf_puts(&value, chosen);
	else if (fallback)
		r = expand_globally(parser, fallback, &value);

	if (chosen || fallback)
		json_set_string(parser->variables.global, name, buf_text(&value));
	else if (!has_key(parser->variables.global, name))
		add_key(parser->variables.global, name);
	return r;
}

static int declare(struct parser *parser, const char *name, const char *fallback,
		   struct assignments *given)
{
	struct variables *variables = &parser->variables;
	const char *chosen = json_get_string(parser->file->arguments, name, NULL);

	if (!chosen && !fallback)
		chosen = json_get_string(variables->global, name, NULL);

	if (chosen) {
		json_set_string(given->exact, name, chosen);
		json_set_string(given->assumed, name, chosen);
	} else if (fallback) {
		int r = assign(parser, name, fallback, given);
		if (r < 0)
			return r;
	} else {
		if (!has_key(variables->exact, name)) {
			add_key(variables->exact, name);
			add_key(variables->assumed, name);
		}
		return 0;
	}

	if (has_key(variables->from_env, name) && !has_key(variables->hidden, name))
		json_set_string(variables->hidden, name,
				json_get_string(variables->exact, name, ""));
	adopt(variables, given, name);
	return 0;
}

/* `given` is NULL before the first FROM. */
static int declare_each(struct parser *parser, struct assignments *given)
{
	AUTO_WORDS words = { 0 };

	words_split(&words, parser->now->arguments, parser->escape);
	for (size_t i = 0; i < words.count; i++) {
		char *fallback = words.items[i];
		AUTO_BUF name = { 0 };

		int r = expand_name(parser, strsep(&fallback, "="), &name);
		if (r < 0)
			return r;

		add_key(parser->variables.declared, name.data);
		if (given)
			r = declare(parser, name.data, fallback, given);
		else
			r = declare_globally(parser, name.data, fallback);
		if (r < 0)
			return r;
	}
	return 0;
}

int parse_global_arg(struct parser *parser)
{
	return declare_each(parser, NULL);
}

/* The server has no arguments, so one that has a value becomes a variable. */
int parse_arg(struct parser *parser)
{
	AUTO(assignments_free) struct assignments given = { new_object(), new_object() };

	int r = declare_each(parser, &given);
	add_env_step(parser, given.exact);
	return r;
}

void finish_variables(struct parser *parser)
{
	add_env_step(parser, parser->variables.hidden);
	if (!parser->file->arguments)
		return;

	json_object_object_foreach(parser->file->arguments, name, value) {
		(void)value;
		if (!has_key(parser->variables.declared, name))
			recipe_remark(parser->recipe, WARNING, 0,
				      "the build argument %.80s is not used: write ARG %.80s in %s",
				      name, name, parser->recipe->name);
	}
}
