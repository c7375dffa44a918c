/* FROM. The server builds one line of steps on one image, so the target is joined to the stages
 * that it extends. As in Docker, the others are not built. */
#include "dockerfile_parser.h"

#include <strings.h>

#define STAGE_LIMIT 1000
#define IMAGE_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/:@+[]"

struct stage {
	struct stage_range range;
	struct words words; /* IMAGE, and perhaps AS and NAME. */
};

struct stages {
	struct stage *items;
	size_t count;
};

static void stages_free(struct stages *stages)
{
	for (size_t i = 0; i < stages->count; i++)
		words_free(&stages->items[i].words);
	free(stages->items);
}

/* The last stage before `end` that has the name, or NULL. */
static const struct stage *stage_named(const struct stages *stages, const struct stage *end,
				       const char *name)
{
	while (end > stages->items) {
		end--;
		if (end->words.count == 3 && !strcasecmp(end->words.items[2], name))
			return end;
	}
	return NULL;
}

static int add_stage(struct parser *parser, size_t first, struct stages *stages)
{
	if (stages->count == STAGE_LIMIT)
		return fail(parser->call, -E2BIG, "there may be %d stages at most", STAGE_LIMIT);

	stages->items = xreallocarray(stages->items, stages->count + 1, sizeof(*stages->items));
	struct stage *stage = &stages->items[stages->count++];
	const struct words *words = &stage->words;

	*stage = (struct stage){ .range.first = first };
	words_split(&stage->words, parser->now->arguments, parser->escape);
	if (words->count != 1 && (words->count != 3 || strcasecmp(words->items[1], "AS")))
		return fail(parser->call, -EINVAL, "write FROM IMAGE, or FROM IMAGE AS NAME");
	return 0;
}

static int check_platform(struct parser *parser)
{
	const char *written = instruction_flag(parser->now, "--platform");
	const char *ours = json_get_string(parser->variables.global, "TARGETPLATFORM", "");
	AUTO_BUF platform = { 0 };

	int r = expand_globally(parser, written ?: "", &platform);
	const char *text = buf_text(&platform);
	if (r < 0 || !*text || starts_with(text, ours) || !strcasecmp(text, "linux") ||
	    strcasestr(text, "amd64") || strcasestr(text, "x86_64"))
		return r;
	return fail(parser->call, -EINVAL, "E2B builds for %.80s, not %.80s: take --platform away",
		    ours, text);
}

static int set_image(struct parser *parser, const char *written, const char *image)
{
	size_t length = strlen(image);

	if (streq(image, "scratch"))
		return fail(parser->call, -EINVAL,
			    "E2B cannot start from scratch, since it needs a distribution to boot: "
			    "use one such as debian:12-slim");
	if (length == 0 || strspn(image, IMAGE_CHARACTERS) != length || strchr(":@/", *image) ||
	    strchr(":@/", image[length - 1]) || strstr(image, ":-") || strstr(image, ":."))
		return fail(parser->call, -EINVAL, "'%.200s' is not the name of an image%s", image,
			    strchr(written, '$') ? ": give its variables values with an ARG before "
						   "FROM, and there a default or a build argument"
						 : "");
	parser->recipe->image = xstrdup(image);
	return 0;
}

static int follow_bases(struct parser *parser, const struct instruction *instructions,
			const struct stages *stages, const struct stage *stage,
			struct stage_range *chain)
{
	for (size_t count = 1;; count++) {
		const char *written = stage->words.items[0];
		AUTO_BUF base = { 0 };

		memmove(chain + 1, chain, (count - 1) * sizeof(*chain));
		chain[0] = stage->range;
		parser->now = &instructions[stage->range.first];
		int r = check_platform(parser);
		if (r == 0)
			r = expand_globally(parser, written, &base);
		if (r < 0)
			return r;
		if (!(stage = stage_named(stages, stage, buf_text(&base))))
			return set_image(parser, written, buf_text(&base)) ?: (int)count;
	}
}

static void note_unused(struct parser *parser, const struct instruction *instructions,
			const struct stages *stages, const struct stage_range *chain, size_t length)
{
	for (size_t i = 0, used = 0; i < stages->count; i++) {
		size_t first = stages->items[i].range.first;

		if (used < length && chain[used].first == first)
			used++;
		else if (!parser->file->target)
			recipe_remark(parser->recipe, NOTE, instructions[first].line,
				      "this stage is not built, since the last does not extend it");
	}
}

int choose_stages(struct parser *parser, const struct instruction *instructions, size_t count,
		  struct stage_range **out)
{
	AUTO(stages_free) struct stages stages = { 0 };
	const char *target = parser->file->target;

	for (size_t i = 0; i < count; i++) {
		parser->now = &instructions[i];
		int r = 0;
		if (strcasecmp(parser->now->keyword, "FROM") == 0)
			r = add_stage(parser, i, &stages);
		if (r < 0)
			return r;
		if (stages.count > 0)
			stages.items[stages.count - 1].range.end = i + 1;
	}

	parser->now = NULL;
	if (stages.count == 0)
		return fail(parser->call, -EINVAL, "there is no FROM: begin with FROM IMAGE");

	const struct stage *last = &stages.items[stages.count - 1];
	if (target && !(last = stage_named(&stages, last + 1, target)))
		return fail(parser->call, -EINVAL,
			    "the target %.80s is no stage: name one with FROM IMAGE AS NAME",
			    target);

	*out = xcalloc(stages.count, sizeof(**out));
	int length = follow_bases(parser, instructions, &stages, last, *out);
	if (length > 0)
		note_unused(parser, instructions, &stages, *out, length);
	return length;
}
