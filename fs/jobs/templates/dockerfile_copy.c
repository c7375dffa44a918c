/* COPY and ADD. */
#include "dockerfile_parser.h"

#include <limits.h>

#include "pattern.h"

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

	int r = parser_expand(parser, written, &text);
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
	const char *owner = parser_flag(parser, "--chown="),
		   *mode = parser_flag(parser, "--chmod=");
	int r;

	if (heredoc_parse_marker(destination, NULL))
		return fail(parser->call, -EINVAL, "the destination must follow the here-document");
	if (strlen(destination) >= PATH_MAX || (owner && strlen(owner) >= PATH_MAX))
		return fail(parser->call, -ENAMETOOLONG,
			    "the destination or its owner is too long");

	target->has_owner = owner;
	if (owner && (r = parser_unquote(parser, owner, &target->owner)) < 0)
		return r;
	if (mode && (r = read_mode(parser, mode, &target->mode)) < 0)
		return r;
	return parser_unquote(parser, destination, &target->destination);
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
	step_add_argument(parser_add_step(parser, "RUN", buf_text(&script)), "root");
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

static const char *argument_of(json_object *step, size_t index)
{
	json_object *arguments = json_get(step, "args", json_type_array);

	return json_object_get_string(json_object_array_get_idx(arguments, index));
}

static int copy_source(struct parser *parser, const char *word, const struct copy_target *target)
{
	struct recipe *recipe = parser->recipe;
	AUTO_BUF source = { 0 };
	int r;

	if ((r = parser_unquote(parser, word, &source)) < 0 ||
	    (r = check_source(parser->call, buf_text(&source))) < 0)
		return r;

	AUTO_FREE char *mode = target->mode < 0 ? xstrdup("") : xasprintf("%04o", target->mode);
	json_object *step = parser_add_step(parser, "COPY", source.data);
	step_add_argument(step, buf_text(&target->destination));
	step_add_argument(step, buf_text(&target->owner));
	step_add_argument(step, mode);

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

int parse_copy(struct parser *parser)
{
	AUTO(copy_target_free) struct copy_target target = { .mode = -1 };
	AUTO_WORDS words = { 0 };

	if (parser_flag(parser, "--from="))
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
			r = parser_check_step_count(parser);
	}
	return r;
}
