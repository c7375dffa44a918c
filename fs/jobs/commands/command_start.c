/* Turns a run's inputs into a start, and sends that until it is answered. */
#include "commands.h"

#include <limits.h>

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/text.h>

static bool all_lines_end_in_crlf(const char *text)
{
	for (const char *at = text; (at = strchr(at, '\n')); at++)
		if (at == text || at[-1] != '\r')
			return false;
	return true;
}

/* As bash needs it, however it was saved. A script with other line endings too is left alone. */
static void add_script(struct buf *body, const struct buf *cmd)
{
	const char *text = buf_text(cmd) + byte_order_mark_length(buf_text(cmd), cmd->length);
	bool crlf = all_lines_end_in_crlf(text);

	for (const char *end; crlf && (end = strchr(text, '\n')); text = end + 1) {
		buf_add(body, text, end - 1 - text);
		buf_putc(body, '\n');
	}
	buf_puts(body, text);
}

static char *working_directory(const struct job_run *run, const char *home)
{
	AUTO_FREE char *cwd = job_run_trimmed_input(run, COMMAND_CWD);

	if (*cwd == '/')
		return TAKE(cwd);
	if (!*cwd || streq(cwd, "~"))
		return xstrdup(home);
	return xasprintf("%s/%s", home, cwd + (starts_with(cwd, "~/") ? 2 : 0));
}

/* What other mounts show as `env`. Values would travel with snapshots and forks of the disk. A name
 * alone is no setting, so the job cannot run again as if it had had none. e2bctl knows such a
 * text by its first sentence. */
static void add_names(struct buf *body, const struct env_file *variables)
{
	if (variables->count)
		buf_puts(body,
			 "# The sandbox keeps no values. Give them again, or empty this file.\n");
	for (size_t i = 0; i < variables->count; i++)
		buf_printf(body, "%s\n", variables->entries[i].key);
}

static int refuse_nul(struct call *call, const struct buf *text, const char *name)
{
	if (strlen(buf_text(text)) == text->length)
		return 0;
	return fail(call, -EINVAL, "%s has a NUL byte, as UTF-16 text has: save it as UTF-8", name);
}

int command_parse_terminal(struct call *call, const char *text, struct terminal_size *out)
{
	text += byte_order_mark_length(text, strlen(text));
	*out = (struct terminal_size){ 0 };
	if (!text[strspn(text, " \t\r\n")] || terminal_size_parse(text, out))
		return 0;
	return fail(call, -EINVAL, "terminal must have COLUMNS and ROWS, as in 80 24, or be empty");
}

static int write_body(struct call *call, struct job_run *run, struct buf *body)
{
	const struct buf *cwd = &run->inputs[COMMAND_CWD], *env = &run->inputs[COMMAND_ENV];
	AUTO_ENV_FILE variables = { 0 };

	if (cwd->length > PATH_MAX)
		return fail(call, -ENAMETOOLONG, "cwd is too long to be a directory");

	int r = refuse_nul(call, &run->inputs[COMMAND_CMD], "cmd");
	if (r == 0)
		r = refuse_nul(call, cwd, "cwd");
	if (r == 0)
		r = env_file_parse(call, "env", env->data, env->length, &variables);
	if (r < 0)
		return r;

	AUTO_FREE char *directory =
		working_directory(run, commands_of(run->job)->sandbox->channel->user.home);
	add_script(body, &run->inputs[COMMAND_CMD]);
	buf_printf(body, "%c%s%c", '\0', buf_text(cwd), '\0');
	add_names(body, &variables);
	buf_printf(body, "%c%s%c", '\0', directory, '\0');
	for (size_t i = 0; i < variables.count; i++)
		buf_printf(body, "%s=%s%c", variables.entries[i].key, variables.entries[i].value,
			   '\0');
	return 0;
}

static int take_slot(struct call *call, struct commands *commands, struct command_start *start)
{
	int r = 0;

	LOCKED(&commands->lock);
	while (r == 0 && commands->busy_slots == (1U << START_SLOTS) - 1)
		r = link_check(call, commands->sandbox->envd->link)
			    ?: call_wait(call, &commands->may_start, &commands->lock);
	if (r < 0)
		return r;

	start->slot = (unsigned)__builtin_ctz(~commands->busy_slots);
	start->number = commands->last_start = next_number(commands->last_start);
	commands->busy_slots |= 1U << start->slot;
	return 0;
}

static void free_slot(struct commands *commands, unsigned slot)
{
	LOCKED(&commands->lock);
	commands->busy_slots &= ~(1U << slot);
	pthread_cond_signal(&commands->may_start);
}

/* A start is given up only if it cannot have happened, or if the sandbox itself refuses it. */
static int send_start(struct call *call, struct channel *channel, const struct question *question,
		      struct answer *answer)
{
	struct retry retry = retry_begin(call, channel->link);
	bool may_have_started = false, again = true;
	unsigned setbacks = 0;
	int r = 0;

	while (again) {
		r = channel->attempt(&retry, channel, question, answer);
		may_have_started |= retry.may_have_run;
		if (r == 0 || answer->refused)
			break;
		if (may_have_started)
			again = command_persist(&retry, &setbacks, &r);
		else
			again = retry_again(&retry, &r);
	}
	if (r == -EBUSY)
		return fail(call, r, "another mount is running a command of this name");
	return r < 0 ? fail(call, r, "the command could not be started: %s", call_cause(call, r))
		     : 0;
}

static int start_in_slot(struct call *call, struct command_run *state, struct command_start *start,
			 const struct buf *body)
{
	struct commands *commands = state->commands;
	struct command_report report;
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	if (!atomic_compare_exchange_strong(&state->launch, &(enum launch){ LAUNCH_PREPARING },
					    LAUNCH_SENT))
		return -ECANCELED;

	wire_command_start(WIRE_WRITER(&arguments), start);
	const struct question question = { REQUEST_COMMAND_START, arguments,
					   &(struct iovec){ body->data, body->length }, 1 };
	int r = send_start(call, commands->sandbox->channel, &question, &answer);
	if (r < 0)
		return r;

	struct wire head = wire_reader(answer.head.data, answer.head.length);
	wire_command_report(&head, &report);
	r = channel_check(call, &head);
	if (r == 0)
		listener_tell(commands->listener, &report);
	return r;
}

int command_start_run(struct call *call, struct job_run *run)
{
	struct command_run *state = run->state;
	struct command_start start = { .name = run->job->name, .run = state->id };
	AUTO_BUF body = { 0 };

	if (state->input)
		start.input = feed_id(state->input);

	int r = command_parse_terminal(call, buf_text(&run->inputs[COMMAND_TERMINAL]),
				       &start.terminal);
	if (r == 0)
		r = write_body(call, run, &body);
	job_run_forget_inputs(run);
	if (r == 0)
		r = take_slot(call, state->commands, &start);
	if (r < 0)
		return r;

	r = start_in_slot(call, state, &start, &body);
	free_slot(state->commands, start.slot);
	return r;
}
