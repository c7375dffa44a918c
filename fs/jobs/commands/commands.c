/* commands/: jobs that are bash scripts, run detached in the sandbox. */
#include "commands.h"

#include <e2bfs/base/text.h>

#define LAUNCH_POLL_SECONDS 0.005
/* How long an unmount waits for a start or an input while no byte moves. */
#define CLOSING_SECONDS 5.0

static void prepare(struct job_run *run)
{
	struct command *command = run->job->state;
	struct terminal_size terminal;

	/* If it makes no sense, the start says so. */
	command_parse_terminal(&(struct call){ 0 }, buf_text(&run->inputs[COMMAND_TERMINAL]),
			       &terminal);

	struct command_run *state =
		command_run_attach(run, random_u64() ?: 1, LAUNCH_PREPARING, terminal);
	state->commands->undelivered++;
	LOCKED(&state->commands->lock);
	state->input = TAKE(command->next_input);
	if (state->input)
		feed_seal(state->input);
}

static int start_and_follow(struct call *call, struct job_run *run)
{
	if (is_foreign_name(run->job->name))
		return fail(call, -EPERM, "%s is somebody else's command: make a job of your own",
			    run->job->name);
	int r = job_sync_files(call, run);
	if (r == 0)
		r = command_follow_run(call, run);
	return r;
}

static int run_command(struct call *call, struct job_run *run)
{
	struct command_run *state = run->state;
	int result = start_and_follow(call, run);
	struct call input = { 0 };

	if (state->launch != LAUNCH_CONFIRMED)
		state->commands->undelivered--;
	if (state->keyboard)
		keyboard_finish(state->keyboard);
	/* After an unmount, the command still has its input to read. */
	if (!state->input || *job_directory_stopping(run->job->directory))
		return result;

	int r = feed_finish(&input, state->input);
	return r < 0 ? fail(call, r, "the command was stopped, since its input was lost: %s",
			    input.why)
		     : result;
}

/* 1 once it has started, and 0 if it never will. */
static int await_launch(struct call *call, struct job_run *run)
{
	const struct command_run *state = run->state;
	int r = 0;

	while (r == 0 && state->launch != LAUNCH_CONFIRMED) {
		if (job_run_status(run) != JOB_RUNNING)
			return 0;
		r = link_check(call, state->commands->sandbox->envd->link);
		if (r == 0)
			r = call_sleep(call, LAUNCH_POLL_SECONDS);
	}
	return r < 0 ? r : 1;
}

static int signal_command(struct call *call, struct job_run *run, int signal)
{
	struct command_run *state = run->state;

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

	int r = await_launch(call, run);
	if (r <= 0)
		return r;
	return command_send_signal(call, state->commands->sandbox, state->id, signal);
}

static int resize_terminal(struct call *call, struct job_run *run, const char *text)
{
	const struct command_run *state = run->state;
	struct terminal_size size;

	if (!state || !state->keyboard)
		return 0;

	int r = command_parse_terminal(call, text, &size);
	if (r == 0 && size.columns)
		r = await_launch(call, run);
	if (r > 0)
		r = command_resize(call, state->commands->sandbox,
				   (struct command_resize){ state->id, size });
	return r == -EPIPE ? 0 : r;
}

static int make_command(struct call *call, struct job *job)
{
	if (is_foreign_name(job->name))
		return fail(call, -EINVAL, "names like %s are for the commands of others",
			    job->name);

	struct command *command = NEW(struct command);
	command->is_private = is_callers_own(call, job->name);
	job->state = command;
	return 0;
}

static int remove_command(struct call *call, struct job *job)
{
	int r = command_remove_runs(call, job);

	if (r == 0)
		stdin_discard(job);
	return r;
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
	struct link_watch input = { commands->sandbox->envd->link, LINK_DELIVERED };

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

	listener_free(commands->listener);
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
	keyboard_free(((struct command_run *)state)->keyboard);
	free(state);
}

struct job_directory *commands_new(struct mount *mount, struct sandbox *sandbox)
{
	static const struct job_kind kind = {
		.inputs = { [COMMAND_CMD] = "cmd",
			    [COMMAND_CWD] = "cwd",
			    [COMMAND_ENV] = "env",
			    [COMMAND_TERMINAL] = "terminal" },
		.logs = { [COMMAND_STDOUT] = "stdout", [COMMAND_STDERR] = "stderr" },
		.notes = { [COMMAND_PID_NOTE] = "pid" },
		.extras = { .lookup = stdin_lookup, .list = stdin_list, .unlink = stdin_unlink },
		.run = run_command,
		.prepare = prepare,
		.signal = signal_command,
		.live_input = COMMAND_TERMINAL,
		.adjust = resize_terminal,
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
	commands->sandbox = sandbox;
	budget_open(mount->budget, &commands->downloads);
	pthread_mutex_init(&commands->lock, NULL);
	pthread_cond_init(&commands->changed, NULL);
	pthread_cond_init(&commands->may_start, NULL);
	commands->directory = job_directory_new(mount, sandbox, &kind, commands);
	commands->listener = listener_new(commands->directory, sandbox);
	return commands->directory;
}
