/* commands/pid-N: processes that somebody else started through envd. It keeps none of their output,
 * and a subscriber that stops reading stalls them, so one is attached only while it is watched. */
#include "commands.h"

#include <signal.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/process.h>

#define PREFIX "pid-"
#define LONGEST_TEXT 4096UL

bool is_foreign_name(const char *name)
{
	uint64_t pid;

	return starts_with(name, PREFIX) && parse_u64(name + strlen(PREFIX), &pid);
}

static uint32_t pid_of(const struct job *job)
{
	return ((const struct command *)job->state)->foreign_pid;
}

/* The script, if it is a shell's, or else the words. */
static void add_command_line(struct buf *line, json_object *config)
{
	json_object *arguments = json_get(config, "args", json_type_array);
	size_t count = arguments ? json_object_array_length(arguments) : 0;

	buf_puts(line, json_get_string(config, "cmd", ""));
	for (size_t i = 0; i < count; i++) {
		const char *word = json_object_get_string(json_object_array_get_idx(arguments, i));
		if (i == count - 1 && ends_with(buf_text(line), " -c"))
			buf_truncate(line, 0);
		else
			buf_putc(line, ' ');
		buf_puts(line, word ?: "");
	}
}

static void set_line(struct job *job, unsigned input, const char *text)
{
	AUTO_FREE char *line = xasprintf("%.*s%s", (int)LONGEST_TEXT, text, *text ? "\n" : "");

	job_set_input(job, input, line, strlen(line));
}

static void note_seen(struct job *job, double when)
{
	LOCKED(&commands_of(job)->lock);
	((struct command *)job->state)->named_at = when;
}

static void learn(struct commands *commands, json_object *process, double began)
{
	json_object *config = json_get(process, "config", json_type_object);
	int64_t pid = json_get_int(process, "pid", 0);
	AUTO_BUF line = { 0 };

	add_command_line(&line, config);
	if (pid <= 0 || pid > UINT32_MAX || channel_owns_script(buf_text(&line)))
		return;

	AUTO_FREE char *name = xasprintf(PREFIX "%u", (unsigned)pid);
	AUTO_JOB *job = job_find(commands->directory, name);
	if (job) {
		note_seen(job, began);
		return;
	}

	job = job_new(commands->directory, name);
	job->state = NEW(struct command);
	*(struct command *)job->state =
		(struct command){ .named_at = began, .foreign_pid = (uint32_t)pid };
	set_line(job, COMMAND_CMD, buf_text(&line));
	set_line(job, COMMAND_CWD, json_get_string(config, "cwd", ""));

	AUTO_RUN *run = job_run_new(job);
	command_run_attach(run, 0, LAUNCH_CONFIRMED, (struct terminal_size){ 0 });
	command_show_pid(run, pid);
	job_show(job, run);
}

static bool has_vanished(struct job_run *run, double began)
{
	const struct command *command = run->job->state;
	const struct command_run *state = run->state;

	LOCKED(&commands_of(run->job)->lock);
	return command->named_at < began && !state->attached;
}

/* One that was watched to its end stays until it is removed, like any job. */
static void forget_if_vanished(void *began, struct job *job)
{
	if (!pid_of(job))
		return;

	AUTO_RUN *run = job_current_run(job);
	if (job_run_status(run) != JOB_RUNNING || !run->state ||
	    !has_vanished(run, *(double *)began))
		return;
	job_run_end(run, -ESRCH, "the process ended while nobody was watching it");
	job_forget(job);
}

int foreign_survey(struct call *call, struct commands *commands, double began)
{
	struct retry retry = retry_begin(call, commands->sandbox->envd->link);
	AUTO_JSON *reply = NULL;
	int r;

	do
		r = process_call(&retry, commands->sandbox->envd, "List", NULL, &reply);
	while (retry_again(&retry, &r));
	if (r < 0)
		return r;

	json_object *processes = json_get(reply, "processes", json_type_array);
	for (size_t i = 0; processes && i < json_object_array_length(processes); i++)
		learn(commands, json_object_array_get_idx(processes, i), began);
	job_each(commands->directory, forget_if_vanished, &began);
	return 0;
}

struct attachment {
	struct call call;
	struct job_run *run;
	bool connected;
};

static bool is_unwatched(struct call *call)
{
	const struct job_run *run = CONTAINER_OF(call, struct attachment, call)->run;

	return ((const struct command_run *)run->state)->watchers == 0;
}

static int on_started(void *context, uint32_t pid)
{
	((struct attachment *)context)->connected = true;
	return 0;
}

static int on_output(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct attachment *attachment = context;

	return job_run_write(&attachment->call, attachment->run,
			     which == PROCESS_STDOUT ? COMMAND_STDOUT : COMMAND_STDERR, bytes,
			     length);
}

/* Returns the exit code, or -EINTR once nobody watches. */
static int follow(struct attachment *attachment)
{
	struct envd *envd = commands_of(attachment->run->job)->sandbox->envd;
	struct retry retry = retry_begin(&attachment->call, envd->link);
	struct process_stream stream = {
		.started = on_started,
		.output = on_output,
		.context = attachment,
	};
	unsigned setbacks = 0;
	int r;

	do {
		attachment->connected = false;
		r = process_connect(&retry, envd, pid_of(attachment->run->job), &stream);
		if (r == -ENOENT)
			return fail(&attachment->call, r,
				    "the process ended while nobody was watching it");
		if (attachment->connected)
			retry = retry_begin(&attachment->call, envd->link);
	} while (command_persist(&retry, &setbacks, &r));
	return r ?: stream.exit_code;
}

static bool detach_if_unwatched(struct command_run *state)
{
	LOCKED(&state->commands->lock);
	state->attached = state->watchers > 0;
	return !state->attached;
}

static void attach(void *context)
{
	AUTO_RUN *run = context;
	struct attachment attachment = {
		.call = { .abandoned = is_unwatched,
			  .stop = job_directory_stopping(run->job->directory) },
		.run = run,
	};
	int r;

	while ((r = follow(&attachment)) == -EINTR)
		if (detach_if_unwatched(run->state))
			return;
	job_run_end(run, r, r < 0 ? call_cause(&attachment.call, r) : NULL);
}

void foreign_watch(struct job_run *run, int change)
{
	if (!pid_of(run->job))
		return;

	struct command_run *state = run->state;
	bool running = job_run_status(run) == JOB_RUNNING;
	if (!state || state->id)
		return;

	LOCKED(&state->commands->lock);
	state->watchers += change;
	if (running && state->watchers && !state->attached) {
		state->attached = true;
		job_run_hold(run);
		job_directory_spawn(run->job->directory, attach, run);
	}
}

int foreign_signal(struct call *call, struct job_run *run, int signal)
{
	struct envd *envd = commands_of(run->job)->sandbox->envd;
	struct retry retry = retry_begin(call, envd->link);
	int r;

	if (signal != SIGTERM && signal != SIGKILL)
		return fail(call, -EINVAL, "envd can send only TERM or KILL to %s", run->job->name);

	do
		r = process_signal(&retry, envd, pid_of(run->job), signal == SIGKILL);
	while (retry_again(&retry, &r));
	return r == -ENOENT ? -ESRCH : r;
}
