/* commands/: jobs that are bash scripts, run detached in the sandbox. */
#include "commands.h"

#include <e2bfs/base/text.h>

#define MOST_SETBACKS 10
#define SETBACK_SECONDS 0.5
#define LINK_POLL_SECONDS 0.2
#define LAUNCH_POLL_SECONDS 0.005
/* How long an unmount waits for a start or an input while no byte moves. */
#define CLOSING_SECONDS 5.0

struct command_run *command_run_attach(struct job_run *run, uint64_t id, enum launch launch)
{
	struct command_run *state = NEW(struct command_run);

	state->commands = commands_of(run->job);
	state->id = id;
	state->launch = launch;
	for (unsigned i = 0; id && i < COMMAND_LOGS; i++) {
		state->logs[i] = (struct command_log){ state, i };
		chunk_log_set_source(run->logs[i],
				     (struct log_source){ command_fetch_log, &state->logs[i] });
	}
	run->state = state;
	return state;
}

/* Sends nothing meanwhile, since a request could wake a sandbox that was paused. */
static int wait_for_link(struct call *call, struct link *link)
{
	for (;;) {
		int r = link_check(call, link);
		if (r == 0 || r == -ENODEV)
			return r;
		r = call_sleep(call, LINK_POLL_SECONDS);
		if (r < 0)
			return r;
	}
}

bool command_persist(struct retry *retry, unsigned *setbacks, int *result)
{
	struct call *call = retry->call;

	if (retry_again(retry, result))
		return true;
	if (*result >= 0 || call_check(call) < 0)
		return false;

	bool outage = *result == -EHOSTUNREACH || link_check(call, retry->link) < 0;
	if (!outage && (++*setbacks > MOST_SETBACKS || *result == -ENOSPC))
		return false;

	int r = call_sleep(call, outage ? 0 : SETBACK_SECONDS) ?: wait_for_link(call, retry->link);
	if (r < 0)
		*result = r;
	*retry = retry_begin(call, retry->link);
	return r == 0;
}

static void prepare(struct job_run *run)
{
	struct command *command = run->job->state;
	struct command_run *state = command_run_attach(run, random_u64() ?: 1, LAUNCH_PREPARING);

	state->commands->undelivered++;
	LOCKED(&state->commands->lock);
	state->input = TAKE(command->next_input);
	if (state->input)
		feed_seal(state->input);
}

static bool all_lines_end_in_crlf(const char *text)
{
	for (const char *at = text; (at = strchr(at, '\n')); at++)
		if (at == text || at[-1] != '\r')
			return false;
	return true;
}

/* As bash needs it, however it was saved. A script with other line endings too is left alone. */
static char *clean_script(const struct buf *cmd)
{
	const char *text = buf_text(cmd) + byte_order_mark_length(buf_text(cmd), cmd->length);
	bool crlf = all_lines_end_in_crlf(text);
	struct buf script = { 0 };

	for (; *text; text++)
		if (!crlf || !starts_with(text, "\r\n"))
			buf_putc(&script, *text);
	return buf_take(&script);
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

static int refuse_nul(struct call *call, const struct buf *text, const char *name)
{
	if (strlen(buf_text(text)) == text->length)
		return 0;
	return fail(call, -EINVAL, "%s has a NUL byte, as UTF-16 text has: save it as UTF-8", name);
}

static int upload_inputs(struct call *call, struct job_run *run, struct command_start *start)
{
	struct command_run *state = run->state;
	const struct spool *spool = &state->commands->spool;
	const struct buf *env = &run->inputs[COMMAND_ENV];
	AUTO_ENV_FILE variables = { 0 };

	int r = refuse_nul(call, &run->inputs[COMMAND_CMD], "cmd")
			?: refuse_nul(call, &run->inputs[COMMAND_CWD], "cwd")
			?: env_file_parse(call, "env", env->data, env->length, &variables);
	if (r < 0)
		return r;

	AUTO_FREE char *script = clean_script(&run->inputs[COMMAND_CMD]);
	AUTO_FREE char *directory = working_directory(run, spool->guest->home);
	const struct command_inputs inputs = {
		.cmd = script,
		.cwd = buf_text(&run->inputs[COMMAND_CWD]),
		.env = buf_text(env),
		.directory = directory,
		.variables = &variables,
	};
	return command_upload(call, spool, state->id, &inputs, start);
}

static int start_and_follow(struct call *call, struct job_run *run)
{
	struct command_run *state = run->state;
	struct command_start start = {
		.name = run->job->name,
		.input = state->input ? feed_id(state->input) : 0,
	};

	if (is_foreign_name(start.name))
		return fail(call, -EPERM, "%s is somebody else's command: make a job of your own",
			    start.name);

	int r = job_sync_files(call, run) ?: upload_inputs(call, run, &start);
	if (r < 0)
		return r;
	if (!atomic_compare_exchange_strong(&state->launch, &(enum launch){ LAUNCH_PREPARING },
					    LAUNCH_SENT))
		return -ECANCELED;
	return command_follow_run(call, run, &start);
}

static int run_command(struct call *call, struct job_run *run)
{
	struct command_run *state = run->state;
	int result = start_and_follow(call, run);
	struct call input = { 0 };

	if (state->launch != LAUNCH_CONFIRMED)
		state->commands->undelivered--;
	/* After an unmount, the command still has its input to read. */
	if (!state->input || *job_directory_stopping(run->job->directory))
		return result;

	int r = feed_finish(&input, state->input);
	return r < 0 ? fail(call, r, "the command was stopped, since its input was lost: %s",
			    input.why)
		     : result;
}

static int signal_command(struct call *call, struct job_run *run, int signal)
{
	struct command_run *state = run->state;
	const struct spool *spool = &commands_of(run->job)->spool;
	int r = 0;

	bool ended = job_run_status(run) != JOB_RUNNING;
	if (!state || (ended && (!state->id || state->launch != LAUNCH_CONFIRMED)))
		return -ESRCH;
	if (!state->id)
		return foreign_signal(call, run, signal);
	if (job_signal_ends(signal) &&
	    atomic_compare_exchange_strong(&state->launch, &(enum launch){ LAUNCH_PREPARING },
					   LAUNCH_CANCELLED)) {
		job_run_cancel(run, signal);
		return 0;
	}

	while (r == 0 && state->launch != LAUNCH_CONFIRMED) {
		if (job_run_status(run) != JOB_RUNNING)
			return 0;
		r = link_check(call, spool->envd->link) ?: call_sleep(call, LAUNCH_POLL_SECONDS);
	}
	return r ?: command_signal(call, spool, state->id, signal);
}

static int make_command(struct call *call, struct job *job)
{
	if (is_foreign_name(job->name))
		return fail(call, -EINVAL, "names like %s are for the commands of others",
			    job->name);
	job->state = NEW(struct command);
	return 0;
}

static uint64_t named_run(struct job *job)
{
	LOCKED(&commands_of(job)->lock);
	return ((struct command *)job->state)->named_run;
}

static int remove_command(struct call *call, struct job *job)
{
	struct commands *commands = commands_of(job);
	AUTO_RUN *run = job_current_run(job);
	const struct command_run *state = run->state;
	uint64_t named = named_run(job), own = state ? state->id : 0;

	int r = named || own ? command_remove(call, &commands->spool, job->name, own) : 0;
	if (r < 0 && r != -ENODEV)
		return r;

	stdin_discard(job);
	LOCKED(&commands->lock);
	if (commands->of_spool.under_way)
		buf_add(&commands->removed, &named, sizeof(named));
	return 0;
}

static void discard_input(void *context, struct job *job)
{
	stdin_discard(job);
}

/* A command that was asked for must start, and get all its input, even if the mount ends first. */
static void deliver_before_closing(void *context)
{
	struct commands *commands = context;
	struct call call = { 0 };
	struct link_watch input = { commands->spool.envd->link, LINK_DELIVERED };

	job_each(commands->directory, discard_input, NULL);
	while (commands->undelivered && link_silence(&input) < CLOSING_SECONDS) {
		enum link_state state = link_stats(input.link).state;
		if (state == LINK_DOWN || state == LINK_BLOCKED)
			break;
		call_sleep(&call, LAUNCH_POLL_SECONDS);
	}
}

static void free_commands(void *context)
{
	struct commands *commands = context;

	buf_free(&commands->removed);
	free(commands);
}

static void free_command(void *state)
{
	feed_drop(((struct command *)state)->next_input);
	free(state);
}

static void free_command_run(void *state)
{
	feed_drop(((struct command_run *)state)->input);
	free(state);
}

struct job_directory *commands_new(struct mount *mount, struct sandbox *sandbox)
{
	static const struct job_kind kind = {
		.inputs = { [COMMAND_CMD] = "cmd", [COMMAND_CWD] = "cwd", [COMMAND_ENV] = "env" },
		.logs = { [PROCESS_STDOUT] = "stdout", [PROCESS_STDERR] = "stderr" },
		.notes = { [COMMAND_PID_NOTE] = "pid" },
		.extras = { .lookup = stdin_lookup, .list = stdin_list, .unlink = stdin_unlink },
		.run = run_command,
		.prepare = prepare,
		.signal = signal_command,
		.make = make_command,
		.remove = remove_command,
		.refresh = commands_refresh,
		.load_inputs = command_load_inputs,
		.watch = foreign_watch,
		.look = command_look,
		.closing = deliver_before_closing,
		.free_context = free_commands,
		.free_job_state = free_command,
		.free_run_state = free_command_run,
	};
	struct commands *commands = NEW(struct commands);

	commands->mount = mount;
	commands->spool = (struct spool){ sandbox->envd, &sandbox->guest };
	budget_open(mount->budget, &commands->downloads);
	pthread_mutex_init(&commands->lock, NULL);
	pthread_cond_init(&commands->changed, NULL);
	pthread_cond_init(&commands->may_start, NULL);
	commands->directory = job_directory_new(mount, sandbox, &kind, commands);
	return commands->directory;
}
