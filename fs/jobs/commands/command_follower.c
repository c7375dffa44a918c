/* Brings a command's output here: with the news while it trickles, by GET while it pours. Both go
 * on from the size of the local log, so no byte is lost or doubled whenever either breaks. */
#include "commands.h"

#include <e2bfs/base/text.h>

/* What the buffers of one GET may come to, here and in the kernel. */
#define DOWNLOAD_COST (2UL << 20)

/* A GET of a log, which passes on no byte that a terminal's supervisor may have freed. */
struct log_download {
	struct envd_range range;
	struct call *call;
	const struct command_log *log;
	struct log_sink sink;
};

static int take_downloaded(void *context, const char *bytes, size_t length)
{
	const struct log_download *download = context;

	if (download->log->run->keyboard &&
	    download->range.file_size > download->range.offset + TERMINAL_HISTORY)
		return fail(download->call, -ENODATA,
			    "only the last %lu MiB of a terminal's output are kept",
			    TERMINAL_HISTORY >> 20);
	return download->sink.take(download->sink.context, bytes, length);
}

static void prepare_download(struct log_download *download, uint64_t offset, uint64_t length)
{
	download->range = (struct envd_range){
		.offset = offset,
		.length = length,
		.take = take_downloaded,
		.context = download,
	};
}

static int try_download(struct retry *retry, struct log_download *download)
{
	const struct command_log *log = download->log;
	struct commands *commands = log->run->commands;

	int r = budget_take(retry->call, &commands->downloads, DOWNLOAD_COST);
	if (r < 0)
		return r;

	r = command_download_log(retry, commands->sandbox, log->run->id, log->which,
				 &download->range);
	budget_give(&commands->downloads, DOWNLOAD_COST);
	return r;
}

static int fetch_log(struct call *call, void *context, uint64_t offset, uint64_t length,
		     const struct log_sink *sink)
{
	struct log_download download = { .call = call, .log = context, .sink = *sink };
	struct retry retry = retry_begin(call, download.log->run->commands->sandbox->envd->link);
	int r;

	prepare_download(&download, offset, length);
	do
		r = try_download(&retry, &download);
	while (retry_again(&retry, &r));
	return r;
}

struct command_run *command_run_attach(struct job_run *run, uint64_t id, enum launch launch,
				       struct terminal_size terminal)
{
	struct command_run *state = NEW(struct command_run);

	state->commands = commands_of(run->job);
	state->id = id;
	state->launch = launch;
	state->terminal = terminal;
	if (terminal.columns)
		state->keyboard = keyboard_new(run);
	for (unsigned i = 0; id && i < COMMAND_LOGS; i++) {
		state->logs[i] = (struct command_log){ state, i };
		chunk_log_set_source(run->logs[i],
				     (struct log_source){ fetch_log, &state->logs[i] });
	}
	run->state = state;
	return state;
}

void command_show_pid(struct job_run *run, uint64_t pid)
{
	AUTO_FREE char *text = xasprintf("%" PRIu64, pid);

	if (pid)
		job_run_set_note(run, COMMAND_PID_NOTE, text);
}

static const char *sentence_for(const struct command_state *state)
{
	if (state->phase == COMMAND_LOST)
		return "the command's end is unknown: the sandbox was restarted, or the process "
		       "that "
		       "records it was killed";
	if (state->phase == COMMAND_DELETED)
		return "the command's end is unknown: its files in the sandbox were deleted, so "
		       "spare "
		       "e2bfs-* when you clear /var/tmp";
	if (streq(state->problem, PROBLEM_CWD))
		return "cwd is not a directory that the user can enter in the sandbox";
	if (streq(state->problem, PROBLEM_PROFILE))
		return "the command did not run, since the login shell's profile ended or replaced "
		       "the "
		       "shell: in ~/.bash_profile, keep exit and exec for when [[ $- == *i* ]]";
	if (strstr(state->problem, "No space left") || strstr(state->problem, "uota exceeded"))
		return "the sandbox's disk is full, so the command's output ends here";
	return NULL;
}

int command_result(struct call *call, const struct command_state *state)
{
	const char *sentence = sentence_for(state);

	if (sentence)
		return fail(call, -EIO, "%s", sentence);
	if (*state->problem)
		return fail(call, -EIO, "the command's output ends here: %s", state->problem);
	return state->exit_code;
}

/* Nothing that a survey has found before now is news. */
static void note_named(struct job *job, uint64_t run)
{
	struct command *command = job->state;

	LOCKED(&commands_of(job)->lock);
	command->named_run = run;
	command->named_at = monotonic_now();
}

static void confirm_launch(struct job_run *run)
{
	struct command_run *state = run->state;

	if (state->input)
		feed_connect(state->input, state->id);
	state->launch = LAUNCH_CONFIRMED;
	state->commands->undelivered--;
	note_named(run->job, state->id);
}

struct backlog {
	struct call *call;
	struct job_run *run;
	enum command_log_name which;
};

static int take_backlog(void *context, const char *bytes, size_t length)
{
	const struct backlog *backlog = context;

	return job_run_write(backlog->call, backlog->run, backlog->which, bytes, length);
}

static int download_backlog(struct backlog *backlog, uint64_t offset, uint64_t length)
{
	const struct command_run *state = backlog->run->state;
	struct retry retry = retry_begin(backlog->call, state->commands->sandbox->envd->link);
	struct log_download download = {
		.call = backlog->call,
		.log = &state->logs[backlog->which],
		.sink = { take_backlog, backlog },
	};
	unsigned setbacks = 0;
	int r;

	prepare_download(&download, offset, length);
	do
		r = try_download(&retry, &download);
	while (r != -ENODATA && command_persist(&retry, &setbacks, &r));
	if (r == 0 && download.range.filled < length)
		return fail(backlog->call, -ESTALE,
			    "the command's log has been cut short in the sandbox");
	return r;
}

/* What would only push itself out of the cache is left until it is read. */
static int catch_up(struct backlog *backlog, uint64_t size)
{
	struct chunk_log *log = backlog->run->logs[backlog->which];
	uint64_t have = chunk_log_size(log);
	int r = -ENODATA;

	if (size <= have)
		return 0;
	if (size - have <= commands_of(backlog->run->job)->mount->options.log_cache)
		r = download_backlog(backlog, have, size - have);
	if (r != -ENODATA)
		return r;
	chunk_log_extend(log, size);
	job_run_grew(backlog->run);
	return 0;
}

static int take_in(struct call *call, struct job_run *run, const struct tidings *tidings)
{
	int r = 0;

	command_show_pid(run, tidings->state.session);
	for (unsigned i = 0; i < COMMAND_LOGS && r == 0; i++) {
		const struct buf *tail = &tidings->tails[i];
		r = catch_up(&(struct backlog){ call, run, i },
			     tidings->state.sizes[i] - tail->length);
		if (r == 0 && tail->length)
			r = job_run_write(call, run, i, tail->data, tail->length);
	}
	return r;
}

static int follow_to_end(struct call *call, struct job_run *run, struct hearing *hearing)
{
	struct command_run *state = run->state;

	for (;;) {
		AUTO(tidings_free) struct tidings tidings = { 0 };

		int r = listener_await(call, state->commands->listener, hearing, &tidings);
		if (r == 0)
			r = take_in(call, run, &tidings);
		if (r < 0)
			return fail(call, r, "the command's end is unknown: %s",
				    call_cause(call, r));
		if (tidings.state.phase == COMMAND_RUNNING)
			continue;

		/* No survey will find one that was deleted, but what is here must stay. */
		note_named(run->job, tidings.state.phase == COMMAND_DELETED ? 0 : state->id);
		state->logs_are_final = !tidings.state.lingers;
		return command_result(call, &tidings.state);
	}
}

int command_follow_run(struct call *call, struct job_run *run)
{
	struct command_run *state = run->state;
	struct listener *listener = state->commands->listener;
	struct command_interest interest = { state->id, state->launch != LAUNCH_CONFIRMED };
	struct hearing hearing;

	for (unsigned i = 0; i < COMMAND_LOGS; i++)
		interest.offsets[i] = chunk_log_size(run->logs[i]);

	/* Before the start, so that the two requests travel together. */
	listener_add(listener, &hearing, &interest);
	int r = 0;
	if (interest.expected)
		r = command_start_run(call, run);
	if (r == 0 && interest.expected)
		confirm_launch(run);
	if (r == 0)
		r = follow_to_end(call, run, &hearing);
	listener_remove(listener, &hearing);
	return r;
}
