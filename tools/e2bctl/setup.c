#include "setup.h"

#include <ctype.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

#include "terminal.h"

/* Ends each line that we put in `env`, to tell it from those that the user wrote there. */
#define FOR_ONE_RUN " # for one run of e2bctl"
/* Begins an `env` from another mount, which has only names. */
#define ONLY_NAMES "# The sandbox keeps no values."

void setup_free(struct setup *setup)
{
	buf_free(&setup->variables);
}

static void add_setting(struct buf *text, const char *key, const char *value)
{
	buf_printf(text, "%s=\"", key);
	for (; *value; value++) {
		if (strchr("\"\\$", *value))
			buf_printf(text, "\\%c", *value);
		else if (*value == '\r')
			buf_puts(text, "\\r");
		else if (*value == '\n')
			buf_puts(text, "\\n");
		else
			buf_putc(text, *value);
	}
	buf_puts(text, "\"" FOR_ONE_RUN "\n");
}

static bool is_identifier(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && *at != '_')
			return false;
	return *text && !isdigit((unsigned char)*text);
}

int setup_add_variable(struct call *call, struct setup *setup, const char *argument)
{
	const char *end = strchrnul(argument, '=');
	AUTO_FREE char *key = xstrndup(argument, end - argument);
	const char *value = *end ? end + 1 : getenv(key);

	if (!is_identifier(key))
		return fail(
			call, -EINVAL,
			"-e needs KEY or KEY=VALUE, with a KEY of letters, digits and underscores");
	if (!value)
		return fail(call, -EINVAL, "%s is not set here: export it, or give -e %s=VALUE",
			    key, key);
	add_setting(&setup->variables, key, value);
	return 0;
}

/* A local path through the mount means what it leads to. The last slash keeps any blanks before it.
 */
static char *cwd_text(const struct local_job *job, const char *typed)
{
	const char *here = job->working_directory ?: "~";

	if (!typed)
		return xasprintf("%s/\n", here);
	if (path_is_within(typed, job->sandbox)) {
		AUTO_FREE char *real = realpath(typed, NULL);
		AUTO_FREE char *inside = real ? local_job_path_inside(job, real) : NULL;
		if (inside)
			return xasprintf("%s/\n", inside);
	}
	if (*typed == '/' || streq(typed, "~") || starts_with(typed, "~/"))
		return xasprintf("%s/\n", typed);
	return xasprintf("%s/%s/\n", here, typed);
}

/* Leaves in `env` only the settings that were written to it as a file. */
static int clear_variables(struct call *call, const struct local_job *job)
{
	AUTO_BUF env = { 0 };
	AUTO_BUF kept = { 0 };

	int r = local_job_read(call, job, "env", &env);
	if (r < 0)
		return r == -ENOENT ? 0 : r;

	const char *text = buf_text(&env);
	bool has_names = starts_with(text, ONLY_NAMES);
	/* The start refuses that, and says why. */
	if (strlen(text) != env.length)
		return 0;
	while (*text) {
		size_t length = strcspn(text, "\n"), whole = length + (text[length] == '\n');
		AUTO_FREE char *line = xstrndup(text, length);
		bool is_name = has_names && is_identifier(line);

		if (is_name && !streq(line, "TERM"))
			log_warning("this run has no %s, unlike the last: -e %s gives it", line,
				    line);
		if (!is_name && !starts_with(line, ONLY_NAMES) && !ends_with(line, FOR_ONE_RUN))
			buf_add(&kept, text, whole);
		text += whole;
	}
	if (kept.length == env.length)
		return 0;
	return local_job_write(call, job, "env", buf_text(&kept), kept.length);
}

/* Only if need be, since an older e2bfs has no such file. */
static int clear_terminal(struct call *call, const struct local_job *job)
{
	AUTO_BUF size = { 0 };

	int r = local_job_read(call, job, "terminal", &size);
	if (r == 0 && buf_text(&size)[strspn(buf_text(&size), " \t\r\n")])
		return local_job_write(call, job, "terminal", "", 0);
	return r == -ENOENT ? 0 : r;
}

static int ask_for_terminal(struct call *call, const struct local_job *job)
{
	int r = terminal_write_size(call, job, 0);

	if (r == -EPERM)
		return fail(call, r, "the e2bfs of %s is too old for terminals: mount it again",
			    job->sandbox);
	return r;
}

int setup_write(struct call *call, const struct setup *setup, const struct local_job *job)
{
	AUTO_FREE char *cwd = cwd_text(job, setup->directory);
	AUTO_BUF env = { 0 };

	if (setup->terminal && getenv("TERM"))
		add_setting(&env, "TERM", getenv("TERM"));
	buf_puts(&env, buf_text(&setup->variables));

	int r = local_job_write(call, job, "cwd", cwd, strlen(cwd));
	if (r == 0 && env.length)
		r = local_job_write(call, job, "env", env.data, env.length);
	else if (r == 0 && job->is_named)
		r = clear_variables(call, job);
	if (r < 0)
		return r;
	if (setup->terminal)
		return ask_for_terminal(call, job);
	if (job->is_named)
		return clear_terminal(call, job);
	return 0;
}
