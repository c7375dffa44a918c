/* RUN, SHELL, CMD and ENTRYPOINT. */
#include "dockerfile_parser.h"

#include <strings.h>

static int check_mount(struct parser *parser, const char *options)
{
	AUTO_FREE char *copy = xstrdup(options);
	const char *type = "bind", *source = ".";
	bool from_elsewhere = false;

	for (char *rest = copy; rest;) {
		char *value = strsep(&rest, ",");
		const char *key = strsep(&value, "=");

		if (value && !strcasecmp(key, "type"))
			type = value;
		else if (value && (!strcasecmp(key, "source") || !strcasecmp(key, "src")))
			source = value;
		else if (!strcasecmp(key, "from"))
			from_elsewhere = true;
	}

	if (from_elsewhere)
		return fail(parser->call, -EINVAL,
			    "E2B cannot mount another stage or image: fetch the files in the RUN, "
			    "or push the image that Docker builds and start FROM that");
	if (!strcasecmp(type, "bind"))
		return fail(parser->call, -EINVAL,
			    "E2B has no bind mounts: COPY %.200s first, and take --mount away",
			    source);
	if (!strcasecmp(type, "secret") || !strcasecmp(type, "ssh"))
		return fail(parser->call, -EINVAL,
			    "E2B has no %s mounts: fetch what needs one beforehand and COPY it, or "
			    "push the image that Docker builds and start FROM that",
			    type);
	if (strcasecmp(type, "cache") && strcasecmp(type, "tmpfs"))
		return fail(parser->call, -EINVAL,
			    "'%.80s' is not a type of mount: write cache or tmpfs", type);

	remark(parser, NOTE, "E2B has no %s mounts, so what is written there stays in the template",
	       type);
	return 0;
}

/* Adds a command that is meant for the Dockerfile's shell. */
static void add_for_shell(const struct parser *parser, const char *command, struct buf *out)
{
	if (parser->shell.count == 0) {
		buf_puts(out, command);
		return;
	}
	buf_add_joined(out, &parser->shell);
	buf_putc(out, ' ');
	buf_add_quoted(out, command);
}

/* Whether an echo with no -e is given a quoted \n or \t. Debian's sh expands those, and bash does
 * not. */
static bool echoes_escapes(const char *script)
{
	AUTO_BUF spaced = { 0 };
	bool in_echo = false;

	/* Makes a word of each line's end, unless the line goes on. */
	for (const char *at = script; *at; at++) {
		if (*at == '\n')
			buf_puts(&spaced, " \n ");
		else if (starts_with(at, "\\\n"))
			at++;
		else
			buf_putc(&spaced, *at);
	}

	for (const char *at = buf_text(&spaced); *(at = skip_blanks(at));) {
		if (*at == '\n' || *at == '#') {
			at += strcspn(at, "\n") ?: 1;
			in_echo = false;
			continue;
		}
		AUTO_FREE char *word = xstrndup(at, word_length(at, '\\', NULL));
		const char *quote = strpbrk(word, "'\"");

		at += strlen(word);
		if (in_echo && quote && (*word != '$' || word[1] != '\'') &&
		    (strstr(quote, "\\n") || strstr(quote, "\\t")))
			return true;
		if (ends_with(word, "echo"))
			in_echo = streq(word, "echo") || strchr(";&|(", word[strlen(word) - 5]);
		else if (strchr(";&|", *word) || ends_with(word, ";") ||
			 (*word == '-' && !word[1 + strspn(word + 1, "ne")] && strchr(word, 'e')))
			in_echo = false;
	}
	return false;
}

int parse_run(struct parser *parser)
{
	const struct instruction *now = parser->now;
	AUTO_WORDS words = { 0 };
	AUTO_BUF script = { 0 };
	AUTO_BUF command = { 0 };

	for (size_t i = 0; i < now->flags.count; i++) {
		const char *options = flag_value(now->flags.items[i], "--mount");
		int r = 0;
		if (options)
			r = check_mount(parser, options);
		if (r < 0)
			return r;
	}

	int is_json = words_from_json(parser->call, &words, now->arguments);
	if (is_json < 0)
		return is_json;
	if (is_json && words.count == 0)
		return fail(parser->call, -EINVAL, "RUN needs a command");

	if (is_json) {
		buf_add_joined(&command, &words);
	} else {
		bool is_body = heredoc_run_script(now->arguments, now->heredocs, now->heredoc_count,
						  &script);
		if (parser->shell.count == 0 && !parser->names_bash &&
		    echoes_escapes(is_body ? buf_text(&script) : now->arguments)) {
			remark(parser, NOTE,
			       "as in Docker, this runs in /bin/sh, since bash's echo would keep "
			       "its \\n or \\t: name bash with SHELL if you want that");
			buf_puts(&command, "/bin/sh -c ");
			buf_add_quoted(&command, buf_text(&script));
		} else {
			add_for_shell(parser, buf_text(&script), &command);
		}
	}
	steps_add(parser->recipe->steps, "RUN", buf_text(&command));
	return 0;
}

/* The server runs every command with bash -l -c. */
static bool is_servers_shell(const struct words *shell)
{
	const char *program = basename(shell->items[0]);

	for (size_t i = 1; i < shell->count; i++) {
		const char *word = shell->items[i];
		if (!streq(word, "-c") && !streq(word, "-l") && !streq(word, "-lc") &&
		    !streq(word, "--login"))
			return false;
	}
	return streq(program, "bash") || streq(program, "sh");
}

int parse_shell(struct parser *parser)
{
	words_free(&parser->shell);
	int r = words_from_json(parser->call, &parser->shell, parser->now->arguments);
	if (r < 0)
		return r;
	if (parser->shell.count == 0)
		return fail(parser->call, -EINVAL,
			    "SHELL needs a JSON array, such as [\"/bin/bash\", \"-c\"]");
	parser->names_bash = streq(basename(parser->shell.items[0]), "bash");
	if (is_servers_shell(&parser->shell))
		words_free(&parser->shell);
	return 0;
}

static int read_command(struct parser *parser, struct command *command)
{
	const char *text = parser->now->arguments;

	words_free(&command->words);
	int r = words_from_json(parser->call, &command->words, text);
	if (r == 0 && *text) {
		AUTO_BUF line = { 0 };

		add_for_shell(parser, text, &line);
		words_add(&command->words, line.data, line.length);
	}
	command->is_json = r > 0;
	command->given = true;
	return r < 0 ? r : 0;
}

int parse_cmd(struct parser *parser)
{
	parser->stage_has_command = true;
	return read_command(parser, &parser->command);
}

int parse_entrypoint(struct parser *parser)
{
	if (!parser->stage_has_command)
		words_free(&parser->command.words);

	struct words *words = &parser->entrypoint.words;
	int r = read_command(parser, &parser->entrypoint);
	/* Docker takes [""] for none. */
	if (words->count == 1 && !*words->items[0])
		words_free(words);
	return r;
}

char *start_command(const struct parser *parser)
{
	const struct command *entrypoint = &parser->entrypoint, *command = &parser->command;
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
