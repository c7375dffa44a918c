#include "command_private.h"

#include <stdio.h>

#include <e2bfs/base/text.h>

#define LIST_LIMIT (8UL << 20)
#define SHORT_REPLY 1024

extern const char guest_command_state_sh[], guest_command_control_sh[];

const char *command_format_id(char text[static 17], uint64_t id)
{
	if (id)
		snprintf(text, 17, ID_FORMAT, id);
	return text;
}

void command_script_begin(struct buf *script, const char *library)
{
	script_begin(script, guest_command_state_sh);
	buf_puts(script, library);
}

static bool parse_id(const char *text, uint64_t *id)
{
	*id = strtoull(text, NULL, 16);
	return strlen(text) == 16 && strspn(text, "0123456789abcdef") == 16 && *id;
}

static bool parse_log_size(const char *text, uint64_t *size)
{
	return parse_u64(text, size) && *size <= INT64_MAX / 2;
}

/* `problem` is a word of the supervisor's, or the complaint of a tool. */
static void explain_problem(struct command_state *state, const char *problem)
{
	const char *sentence = NULL;

	if (streq(problem, "cwd"))
		sentence = "cwd is not a directory that the user can enter in the sandbox";
	else if (errno_from_message(problem) == ENOSPC || errno_from_message(problem) == EDQUOT)
		sentence = "the sandbox's disk is full, so the command's output ends here";

	state->phase = COMMAND_FAILED;
	if (sentence)
		snprintf(state->why, sizeof(state->why), "%s", sentence);
	else
		snprintf(state->why, sizeof(state->why), "the command's output ends here: %.256s",
			 problem);
}

static bool parse_phase(const char *word, const char *problem, struct command_state *state)
{
	uint64_t code;

	if (streq(word, "running")) {
		state->phase = COMMAND_RUNNING;
	} else if (streq(word, "lost")) {
		state->phase = COMMAND_FAILED;
		snprintf(state->why, sizeof(state->why),
			 "the command's end is unknown: the sandbox was restarted, or the process "
			 "that records it was killed");
	} else if (streq(word, "deleted")) {
		state->phase = COMMAND_FAILED;
		state->deleted = true;
		snprintf(state->why, sizeof(state->why),
			 "the command's end is unknown: its files in the sandbox were deleted, so "
			 "spare e2bfs-* when you clear /var/tmp");
	} else if (parse_u64(word, &code) && code <= 255) {
		state->phase = COMMAND_EXITED;
		state->exit_code = (int)code;
		if (*problem)
			explain_problem(state, problem);
	} else {
		return false;
	}
	return true;
}

int command_parse_state(struct fields *fields, struct command_state *out)
{
	enum {
		NAME,
		RUN,
		PHASE,
		PROBLEM,
		SESSION,
		PUMPS,
		STDOUT_SIZE,
		STDERR_SIZE,
		COUNT
	};
	const char *field[COUNT];

	for (size_t i = 0; i < COUNT; i++)
		if (!(field[i] = fields_next(fields)))
			return 0;

	*out = (struct command_state){ .name = field[NAME] };
	bool valid =
		parse_id(field[RUN], &out->run) && parse_phase(field[PHASE], field[PROBLEM], out) &&
		parse_u64(field[SESSION], &out->session) && parse_u64(field[PUMPS], &out->pumps) &&
		parse_log_size(field[STDOUT_SIZE], &out->sizes[PROCESS_STDOUT]) &&
		parse_log_size(field[STDERR_SIZE], &out->sizes[PROCESS_STDERR]);
	return valid ? 1 : -EPROTO;
}

int command_list(struct call *call, const struct spool *spool, struct buf *states)
{
	AUTO_BUF script = { 0 };

	command_script_begin(&script, guest_command_control_sh);
	script_call(&script, "list_commands", spool->guest->spool, NULL);
	return script_run(call, spool->envd, &script, states, LIST_LIMIT);
}

static void add_field(struct buf *fields, const char *text)
{
	buf_add(fields, text, strlen(text) + 1);
}

static uint64_t fresh_id(void)
{
	return random_u64() ?: 1;
}

int command_upload(struct call *call, const struct spool *spool, uint64_t run,
		   const struct command_inputs *inputs, struct command_start *start)
{
	struct retry retry = retry_begin(call, spool->envd->link);
	AUTO_BUF body = { 0 };
	int r;

	add_field(&body, inputs->cmd);
	add_field(&body, inputs->cwd);
	add_field(&body, inputs->env);
	add_field(&body, inputs->directory);
	for (size_t i = 0; i < inputs->variables->count; i++) {
		buf_printf(&body, "%s=", inputs->variables->entries[i].key);
		add_field(&body, inputs->variables->entries[i].value);
	}

	const struct http_request request = { .body = body.data, .body_length = body.length };
	do {
		start->upload = fresh_id();
		AUTO_FREE char *path = xasprintf("%s/runs/" ID_FORMAT "/" UPLOAD_FORMAT,
						 spool->guest->spool, run, start->upload);
		r = envd_upload(&retry, spool->envd, path, &request);
	} while (retry_again(&retry, &r));
	return r;
}

static int read_run_file(struct retry *retry, const struct spool *spool, uint64_t run,
			 const char *name, struct envd_range *range)
{
	AUTO_FREE char *path =
		xasprintf("%s/runs/" ID_FORMAT "/%s", spool->guest->spool, run, name);

	range->path = path;
	int r = envd_download(retry, spool->envd, range);
	range->path = NULL;
	return r == -ENOENT ? fail(retry->call, -ESTALE,
				   "the command's files are gone from the sandbox: it was removed, "
				   "or has run again")
			    : r;
}

int command_read_log(struct retry *retry, const struct spool *spool, uint64_t run,
		     enum process_output which, struct envd_range *range)
{
	return read_run_file(retry, spool, run, which == PROCESS_STDOUT ? "stdout" : "stderr",
			     range);
}

static int add_to_buf(void *context, const char *bytes, size_t length)
{
	buf_add(context, bytes, length);
	return 0;
}

int command_download_inputs(struct call *call, const struct spool *spool, uint64_t run,
			    size_t limit, struct buf *fields)
{
	struct retry retry = retry_begin(call, spool->envd->link);
	struct envd_range range = { .length = 3 * (limit + 1),
				    .take = add_to_buf,
				    .context = fields };
	int r;

	do
		r = read_run_file(&retry, spool, run, "inputs", &range);
	while (retry_again(&retry, &r));
	return r;
}

static int run_control(struct call *call, const struct spool *spool, const struct buf *script)
{
	AUTO_BUF output = { 0 };

	return script_run(call, spool->envd, script, &output, SHORT_REPLY);
}

int command_signal(struct call *call, const struct spool *spool, uint64_t run, int signal)
{
	AUTO_BUF script = { 0 };

	command_script_begin(&script, guest_command_control_sh);
	script_call(&script, "signal_command", spool->guest->spool, SCRIPT_ID(run),
		    SCRIPT_NUMBER(signal), SCRIPT_ID(fresh_id()), NULL);
	return run_control(call, spool, &script);
}

int command_remove(struct call *call, const struct spool *spool, const char *name, uint64_t run)
{
	AUTO_BUF script = { 0 };

	command_script_begin(&script, guest_command_control_sh);
	script_call(&script, "remove_command", spool->guest->spool, name, SCRIPT_ID(run), NULL);
	return run_control(call, spool, &script);
}

static char *upload_name(const struct input_part *part)
{
	return part->upload ? xasprintf("upload.%" PRIu64 "." ID_FORMAT, part->number, part->upload)
			    : xstrdup("");
}

int command_upload_input(struct retry *retry, const struct spool *spool, struct input_part *part,
			 const char *bytes, size_t length)
{
	part->upload = fresh_id();

	AUTO_FREE char *name = upload_name(part);
	AUTO_FREE char *path =
		xasprintf("%s/inputs/" ID_FORMAT "/%s", spool->guest->spool, part->input, name);
	return envd_upload(retry, spool->envd, path,
			   &(struct http_request){ .body = bytes, .body_length = length });
}

int command_deliver_input(struct retry *retry, const struct spool *spool,
			  const struct input_part *part, uint64_t run)
{
	AUTO_FREE char *name = upload_name(part);
	AUTO_BUF script = { 0 };
	AUTO_BUF output = { 0 };

	command_script_begin(&script, guest_command_control_sh);
	script_call(&script, "deliver_input", spool->guest->spool, SCRIPT_ID(part->input),
		    SCRIPT_NUMBER(part->number), name, SCRIPT_ID(run), NULL);
	int r = script_try(retry, spool->envd, &script, &output, SHORT_REPLY);
	return r == 0 && output.length ? -EBUSY : r;
}

int command_discard_input(struct call *call, const struct spool *spool, uint64_t input)
{
	AUTO_BUF script = { 0 };

	command_script_begin(&script, guest_command_control_sh);
	script_call(&script, "discard_input", spool->guest->spool, SCRIPT_ID(input), NULL);
	return run_control(call, spool, &script);
}
