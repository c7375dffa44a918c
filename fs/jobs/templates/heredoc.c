#include "heredoc.h"

#include <ctype.h>

#include "deferred.h"
#include "expand.h"
#include "recipe.h"

#define TARGET "\"$E2B_HEREDOC_DEST\""

void heredoc_free(struct heredoc *heredoc)
{
	free(heredoc->name);
	buf_free(&heredoc->body);
}

size_t heredoc_parse_marker(const char *text, struct heredoc *out)
{
	const char *at = text + strspn(text, "0123456789");
	if (!starts_with(at, "<<"))
		return 0;

	bool strips_tabs = at[2] == '-';
	at = strips_tabs ? at + 3 : skip_blanks(at + 2);

	AUTO_FREE char *word = xstrndup(at, word_length(at, '\\', NULL));
	AUTO_FREE char *name = word_unquote(word);
	if (strchr(word, '<') || !name || !*name)
		return 0;

	if (out)
		*out = (struct heredoc){
			.name = TAKE(name),
			.strips_tabs = strips_tabs,
			.expands = !strpbrk(word, "'\""),
		};
	return at - text + strlen(word);
}

/* The caller owns the result. */
static char *content_of(const struct heredoc *heredoc)
{
	AUTO_BUF content = { 0 };

	for (const char *line = buf_text(&heredoc->body); *line;) {
		if (heredoc->strips_tabs)
			line += strspn(line, "\t");
		size_t length = strcspn(line, "\n") + 1;
		buf_add(&content, line, length);
		line += length;
	}
	return buf_take(&content);
}

/* A word that is nowhere in the content. The caller owns it. */
static char *end_word(const char *name, const char *content)
{
	AUTO_BUF word = { 0 };
	size_t padding = 0;

	buf_puts(&word, "E2B_HEREDOC_");
	for (const unsigned char *at = (const unsigned char *)name; *at; at++)
		if ((*at & 0xc0) != 0x80)
			buf_putc(&word, isascii(*at) && isalnum(*at) ? (char)*at : '_');

	for (const char *at = content; (at = strstr(at, word.data)); at += word.length) {
		size_t taken = strspn(at + word.length, "_");
		padding = taken < padding ? padding : taken + 1;
	}
	while (padding-- > 0)
		buf_putc(&word, '_');
	return buf_take(&word);
}

static void add_program_script(const char *name, const char *content, struct buf *script)
{
	AUTO_FREE char *end = end_word(name, content);
	AUTO_FREE char *path = xasprintf("/tmp/%s", name);
	AUTO_BUF quoted = { 0 };

	buf_add_quoted(&quoted, path);
	buf_printf(script, "cat <<'%s' >%s\n%s%s\n", end, quoted.data, content, end);
	buf_printf(script, "chmod +x %s && %s\n", quoted.data, quoted.data);
	buf_printf(script, "E2B_EXIT=$?; rm -f %s; exit $E2B_EXIT", quoted.data);
}

bool heredoc_run_script(const char *command, const struct heredoc *heredocs, size_t count,
			struct buf *script)
{
	if (count == 1 && heredoc_parse_marker(command, NULL) == strlen(command)) {
		AUTO_FREE char *content = content_of(heredocs);
		bool is_program = starts_with(content, "#!");

		if (is_program)
			add_program_script(heredocs->name, content, script);
		else
			buf_puts(script, content);
		return !is_program;
	}

	buf_puts(script, command);
	for (size_t i = 0; i < count; i++)
		buf_printf(script, "\n%s%s", buf_text(&heredocs[i].body), heredocs[i].name);
	return false;
}

static bool is_substitution(const char *text)
{
	size_t name = variable_name_length(text);

	return name > 0 && variable_modifier_length(text + name) >= 0;
}

/* Docker expands variables in a copied here-document, but runs no command. This has a shell do the
 * same, by escaping the rest. The caller owns the result, which is NULL if a ${...} is not valid.
 */
static char *with_variables_only(const char *text)
{
	AUTO_BUF out = { 0 };
	size_t braces = 0;

	while (*text) {
		char c = *text++;
		size_t name = c == '$' ? variable_name_length(text) : 0;
		bool special = c == '`' || (c == '$' && !name && *text != '{');

		if (c == '\\' && *text) {
			c = *text++;
			special = strchr(braces ? "\\`$}" : "\\`$", c);
		} else if (c == '$' && *text == '{') {
			if (!is_substitution(text + 1))
				return NULL;
			braces++;
		} else if (c == '}' && braces) {
			braces--;
		}

		if (special)
			buf_putc(&out, '\\');
		buf_putc(&out, c);
		/* Else "$$(" would end up as a command substitution. */
		buf_add(&out, text, name);
		text += name;
	}
	return braces ? NULL : buf_take(&out);
}

static void add_target(const char *destination, const char *name, struct buf *script)
{
	bool is_directory = ends_with(destination, "/");
	AUTO_FREE char *path = xasprintf("%s%s", destination, is_directory ? name : "");

	buf_puts(script, "E2B_HEREDOC_DEST=");
	buf_add_for_script(script, path);
	if (!is_directory) {
		buf_puts(script, "\nif [ -d " TARGET " ]; then E2B_HEREDOC_DEST=" TARGET "/");
		buf_add_quoted(script, name);
		buf_puts(script, "; fi");
	}
	buf_putc(script, '\n');
}

int heredoc_copy_script(struct call *call, const struct heredoc *heredoc, const char *destination,
			const char *owner, const char *mode, struct buf *script)
{
	AUTO_FREE char *written = content_of(heredoc);
	AUTO_FREE char *content = heredoc->expands ? with_variables_only(written) : TAKE(written);
	if (!content)
		return fail(call, -EINVAL,
			    "the here-document has a ${ that is no variable: write <<'%.80s' to "
			    "copy it as it is",
			    heredoc->name);

	AUTO_FREE char *end = end_word(heredoc->name, content);
	const char *quote = heredoc->expands ? "" : "'";

	add_target(destination, heredoc->name, script);
	buf_puts(script, "mkdir -p \"$(dirname " TARGET ")\" && ");
	buf_printf(script, "cat <<%s%s%s >" TARGET "\n%s%s", quote, end, quote, content, end);
	if (*owner && !strchr(owner, ':') && !streq(owner, "root")) {
		buf_puts(script, "\nowner=");
		buf_add_for_script(script, owner);
		buf_puts(script, "\n" ADD_OWNERS_GROUP "chown \"$owner\" " TARGET);
	} else if (*owner) {
		buf_puts(script, "\nchown ");
		buf_add_for_script(script, owner);
		buf_puts(script, " " TARGET);
	}
	while (mode[0] == '0' && mode[1])
		mode++;
	if (*mode)
		buf_printf(script, "\nchmod %s " TARGET, mode);
	return 0;
}
