/* COPY and ADD, as far as they do not depend on the context. */
#include "dockerfile_parser.h"

#include <limits.h>
#include <strings.h>

#include "pattern.h"

#define EXCLUSION_LIMIT 64

/* What the sources of one COPY share. */
struct copy_target {
	struct buf destination, owner; /* As in deferred.h. */
	struct buf mode;
	struct words excluded;
	bool keeps_parents, unpacks;
	size_t heredocs_used;
};

static void copy_target_free(struct copy_target *target)
{
	buf_free(&target->destination);
	buf_free(&target->owner);
	buf_free(&target->mode);
	words_free(&target->excluded);
}

/* Takes "u+x,go=r". A clause for nobody in particular is made one for all, or chmod would heed its
 * umask. */
static bool add_symbolic_mode(const char *text, struct buf *mode)
{
	for (;; text++) {
		size_t who = strspn(text, "ugoa");
		size_t length = who + strspn(text + who, "+-=rwxXstugo");

		if (length == who || !strchr("+-=", text[who]))
			return false;
		buf_printf(mode, "%s%.*s", who ? "" : "a", (int)length, text);
		text += length;
		if (*text != ',')
			return !*text;
		buf_putc(mode, ',');
	}
}

static int read_mode(struct parser *parser, const char *written, struct buf *mode)
{
	AUTO_BUF text = { 0 };
	char *end;

	int r = expand_fully(parser, written, &text);
	if (r < 0 || text.length == 0)
		return r;

	unsigned long number = strtoul(text.data, &end, 8);
	if (!*end && number <= 07777 && !strchr("+- ", *text.data))
		buf_printf(mode, "%04lo", number);
	else if (text.length > NAME_MAX || !add_symbolic_mode(text.data, mode))
		return fail(parser->call, -EINVAL,
			    "--chmod=%.80s is not a mode, such as 755 or u+x", written);
	return 0;
}

static int read_switch(struct parser *parser, const char *name, bool *setting)
{
	const char *value = instruction_flag(parser->now, name);

	if (!value)
		return 0;
	*setting = !*value || !strcasecmp(value, "true");
	if (*setting || !strcasecmp(value, "false"))
		return 0;
	return fail(parser->call, -EINVAL, "%s must be true or false, not '%.40s'", name, value);
}

static int read_exclusions(struct parser *parser, struct words *excluded)
{
	for (size_t i = 0; i < parser->now->flags.count; i++) {
		const char *pattern = flag_value(parser->now->flags.items[i], "--exclude");
		if (!pattern)
			continue;
		if (excluded->count == EXCLUSION_LIMIT || strlen(pattern) > NAME_MAX)
			return fail(parser->call, -E2BIG,
				    "--exclude may be given %d times, with %d bytes each",
				    EXCLUSION_LIMIT, NAME_MAX);
		words_add(excluded, pattern, strlen(pattern));
	}
	return 0;
}

static int read_target(struct parser *parser, const char *destination, struct copy_target *target)
{
	const struct instruction *now = parser->now;

	if (heredoc_parse_marker(destination, NULL))
		return fail(parser->call, -EINVAL, "the destination must follow the here-document");

	target->unpacks = !strcasecmp(now->keyword, "ADD");
	int r = expand_for_server(parser, destination, &target->destination);
	if (r == 0)
		r = expand_for_server(parser, instruction_flag(now, "--chown") ?: "",
				      &target->owner);
	if (r == 0)
		r = read_mode(parser, instruction_flag(now, "--chmod") ?: "", &target->mode);
	if (r == 0)
		r = read_switch(parser, "--parents", &target->keeps_parents);
	if (r == 0)
		r = read_switch(parser, "--unpack", &target->unpacks);
	if (r == 0)
		r = read_exclusions(parser, &target->excluded);
	if (r == 0 && (target->destination.length >= PATH_MAX || target->owner.length >= PATH_MAX))
		return fail(parser->call, -ENAMETOOLONG,
			    "the destination or its owner is too long");
	return r;
}

/* The caller owns the result. */
static char *for_quotes(const struct buf *text)
{
	AUTO_BUF quoted = { 0 };

	buf_add_for_quotes(&quoted, buf_text(text));
	return buf_take(&quoted);
}

/* Whether the destination, or its parent, is a directory in any image. It then needs no step to
 * make it, and the build goes on sharing the SDK's cache. */
static bool surely_exists(const struct parser *parser, const struct copy_target *target,
			  bool only_parent)
{
	static const char *const usual[] = {
		"bin", "etc", "home/user", "opt", "root", "tmp", "usr/bin", "usr/local/bin", "var",
	};
	const char *path = buf_text(&target->destination);
	AUTO_FREE char *wanted = xasprintf("%s%s", path, only_parent ? "/.." : "");
	AUTO_FREE char *relative = path_clean(wanted);

	if (has_deferred(path))
		return false;
	if (*path != '/' && !parser->workdir)
		return !*relative;

	AUTO_FREE char *joined = xasprintf("/%s/%s", *path == '/' ? "" : parser->workdir, wanted);
	AUTO_FREE char *clean = path_clean(joined);
	for (size_t i = 0; i < COUNT_OF(usual); i++)
		if (path_below(usual[i], clean))
			return true;
	return parser->workdir && path_below(parser->workdir, clean);
}

static int copy_heredoc(struct parser *parser, struct copy_target *target)
{
	AUTO_BUF script = { 0 };

	if (target->heredocs_used == parser->now->heredoc_count)
		return fail(parser->call, -EINVAL, "a here-document cannot be in a JSON array");

	AUTO_FREE char *destination = for_quotes(&target->destination);
	AUTO_FREE char *owner = for_quotes(&target->owner);
	bool only_parent = !ends_with(destination, "/");
	if (!surely_exists(parser, target, only_parent))
		steps_add_directories(parser->recipe->steps, destination, only_parent, owner);

	int r = heredoc_copy_script(parser->call, &parser->now->heredocs[target->heredocs_used++],
				    buf_text(&target->destination), buf_text(&target->owner),
				    buf_text(&target->mode), &script);
	steps_add_script_for_root(parser->recipe->steps, buf_text(&script));
	return r;
}

static bool is_remote(const char *source)
{
	const char *separator = strchrnul(source, '/');

	return (separator > source && starts_with(separator - 1, "://")) ||
	       (starts_with(source, "git@") && strchr(source, ':'));
}

static int refuse_remote(struct call *call, const char *source)
{
	/* Neither the password nor the query of an address belongs in a log. */
	const char *host = strstr(source, "://") ? strstr(source, "://") + 3 : source;
	const char *user_end = memrchr(host, '@', strcspn(host, "/"));
	const char *shown = user_end ? user_end + 1 : host;

	if (starts_with(source, "git") || ends_with(source, ".git") || strstr(source, ".git#"))
		return fail(call, -EINVAL, "E2B cannot fetch %.*s: use RUN git clone URL DIRECTORY",
			    (int)strcspn(shown, "?"), shown);
	return fail(call, -EINVAL, "E2B cannot fetch %.*s: use RUN curl -fsSL -o FILE URL",
		    (int)strcspn(shown, "?"), shown);
}

static bool is_directory(const struct parser *parser, const char *destination)
{
	const char *last = basename(destination);
	AUTO_FREE char *clean = path_clean(destination);

	if (!*last || streq(last, ".") || streq(last, ".."))
		return true;
	return *destination == '/' && parser->workdir && path_below(parser->workdir, clean);
}

static int copy_source(struct parser *parser, const char *word, const struct copy_target *target)
{
	struct recipe *recipe = parser->recipe;
	AUTO_BUF source = { 0 };

	if (is_remote(word))
		return refuse_remote(parser->call, word);
	int r = expand_fully(parser, word, &source);
	if (r < 0)
		return r;
	if (source.length == 0 || source.length >= PATH_MAX)
		return fail(parser->call, -EINVAL, "the source %.200s is %s", word,
			    source.length == 0 ? "empty: give its variable a value" : "too long");
	if (is_remote(source.data))
		return refuse_remote(parser->call, source.data);

	recipe->copies = xreallocarray(recipe->copies, recipe->copy_count + 1, sizeof(struct copy));
	struct copy *copy = &recipe->copies[recipe->copy_count++];
	*copy = (struct copy){
		.line = parser->now->line,
		.position = json_object_array_length(recipe->steps),
		.source = buf_take(&source),
		.destination = for_quotes(&target->destination),
		.owner = for_quotes(&target->owner),
		.mode = xstrdup(buf_text(&target->mode)),
		.into_directory = is_directory(parser, buf_text(&target->destination)),
		.follows_user = recipe->user && !streq(recipe->user, "root"),
		.keeps_parents = target->keeps_parents,
		.unpacks = target->unpacks,
		.destination_exists = surely_exists(parser, target, false),
		.parent_exists = surely_exists(parser, target, true),
	};
	for (size_t i = 0; i < target->excluded.count; i++)
		words_add(&copy->excluded, target->excluded.items[i],
			  strlen(target->excluded.items[i]));
	return 0;
}

int parse_copy(struct parser *parser)
{
	AUTO(copy_target_free) struct copy_target target = { 0 };
	const struct recipe *recipe = parser->recipe;
	AUTO_WORDS words = { 0 };

	if (instruction_flag(parser->now, "--from"))
		return fail(parser->call, -EINVAL,
			    "E2B has no COPY --from: make or fetch the files with RUN, or run "
			    "docker build --platform linux/amd64 --push -t IMAGE . and build the "
			    "template from a Dockerfile that says FROM IMAGE");

	int r = words_from_json(parser->call, &words, parser->now->arguments);
	if (r < 0)
		return r;
	if (r == 0)
		words_split(&words, parser->now->arguments, parser->escape);
	if (words.count < 2)
		return fail(parser->call, -EINVAL, "%s needs a source and a destination",
			    parser->now->keyword);

	r = read_target(parser, words.items[words.count - 1], &target);
	for (size_t i = 0; r == 0 && i < words.count - 1; i++) {
		if (heredoc_parse_marker(words.items[i], NULL))
			r = copy_heredoc(parser, &target);
		else
			r = copy_source(parser, words.items[i], &target);
		if (r == 0)
			r = steps_check_count(parser->call,
					      json_object_array_length(recipe->steps) +
						      recipe->copy_count);
	}
	return r;
}
