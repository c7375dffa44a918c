/* Brings a command's output here: by a stream while it trickles, by GET while it pours. Both go on
 * from the size of the local log, so no byte is lost or doubled whenever either breaks. */
#include "commands.h"

#include <e2bfs/e2b/script.h>

#define MOST_INOTIFY_FOLLOWERS 32
/* Scripts that have yet to answer. Hundreds at once would be so slow that each looked stalled, and
 * its retry would add to the load. */
#define MOST_STARTING 8
/* What the buffers of one GET may come to, here and in the kernel. */
#define DOWNLOAD_COST (2UL << 20)
/* Followers that keep ending at once, and for nothing, are started no more often than this. */
#define IDLE_ROUND_SECONDS 0.2

struct following {
	struct call *call;
	struct job_run *run;
	struct command_run *state;
	struct command_follower follower;
	bool described; /* In this attempt. */
	bool may_have_started;
	unsigned idle_rounds, setbacks;
};

static int download(struct retry *retry, const struct command_log *log, struct envd_range *range)
{
	struct commands *commands = log->run->commands;

	int r = budget_take(retry->call, &commands->downloads, DOWNLOAD_COST);
	if (r < 0)
		return r;

	r = command_read_log(retry, &commands->spool, log->run->id, log->which, range);
	budget_give(&commands->downloads, DOWNLOAD_COST);
	return r;
}

int command_fetch_log(struct call *call, void *context, uint64_t offset, uint64_t length,
		      const struct log_sink *sink)
{
	const struct command_log *log = context;
	struct retry retry = retry_begin(call, log->run->commands->spool.envd->link);
	struct envd_range range = {
		.offset = offset,
		.length = length,
		.take = sink->take,
		.context = sink->context,
	};
	int r;

	do
		r = download(&retry, log, &range);
	while (retry_again(&retry, &r));
	return r;
}

void command_show_state(struct job_run *run, const struct command_state *state)
{
	if (state->session)
		job_run_set_note(run, COMMAND_PID_NOTE, SCRIPT_NUMBER(state->session));
}

static void confirm_launch(struct following *following)
{
	struct command_run *state = following->state;
	struct command *command = following->run->job->state;

	if (state->input)
		feed_connect(state->input, state->id);
	state->launch = LAUNCH_CONFIRMED;
	state->commands->undelivered--;

	LOCKED(&state->commands->lock);
	command->named_run = state->id;
	command->named_at = monotonic_now();
}

/* No survey is going to find it, but what this mount has of it must stay until it is removed. */
static void keep_locally(struct job *job)
{
	LOCKED(&commands_of(job)->lock);
	((struct command *)job->state)->named_run = 0;
}

static int begin_starting(struct call *call, struct commands *commands)
{
	int r = 0;

	LOCKED(&commands->lock);
	while (r == 0 && commands->starting == MOST_STARTING)
		r = call_wait(call, &commands->may_start, &commands->lock);
	commands->starting += r == 0;
	return r;
}

static void end_starting(struct commands *commands)
{
	LOCKED(&commands->lock);
	commands->starting--;
	pthread_cond_signal(&commands->may_start);
}

static void on_state(void *context, const struct command_state *state)
{
	struct following *following = context;

	following->described = true;
	end_starting(following->state->commands);
	if (following->state->launch != LAUNCH_CONFIRMED)
		confirm_launch(following);
	command_show_state(following->run, state);
}

static int on_output(void *context, enum process_output which, const char *bytes, size_t length)
{
	struct following *following = context;

	return job_run_write(following->call, following->run, which, bytes, length);
}

struct backlog {
	struct following *following;
	enum process_output which;
};

static int on_backlog(void *context, const char *bytes, size_t length)
{
	const struct backlog *backlog = context;

	return on_output(backlog->following, backlog->which, bytes, length);
}

static int catch_up(struct retry *retry, struct following *following, enum process_output which)
{
	struct chunk_log *log = following->run->logs[which];
	uint64_t have = chunk_log_size(log), size = following->follower.last.sizes[which];

	if (size <= have)
		return 0;
	/* It would only push itself out of the cache. */
	if (size - have > following->state->commands->mount->options.log_cache) {
		chunk_log_extend(log, size);
		job_run_grew(following->run);
		return 0;
	}

	struct envd_range range = {
		.offset = have,
		.length = size - have,
		.take = on_backlog,
		.context = &(struct backlog){ following, which },
	};
	int r = download(retry, &following->state->logs[which], &range);
	if (r == 0 && range.filled < range.length)
		return fail(retry->call, -ESTALE,
			    "the command's log has been cut short in the sandbox");
	return r;
}

static uint64_t total_size(const struct job_run *run)
{
	return chunk_log_size(run->logs[PROCESS_STDOUT]) +
	       chunk_log_size(run->logs[PROCESS_STDERR]);
}

static int stream(struct retry *retry, struct following *following)
{
	struct command_follower *follower = &following->follower;
	struct commands *commands = following->state->commands;

	for (unsigned i = 0; i < COMMAND_LOGS; i++)
		follower->offsets[i] = chunk_log_size(following->run->logs[i]);
	following->described = false;

	int r = begin_starting(retry->call, commands);
	if (r < 0)
		return r;

	r = command_follow(retry, &commands->spool, follower);
	if (!following->described) {
		end_starting(commands);
		return r;
	}
	follower->start = NULL;
	/* The time that it stood open is no part of an outage. */
	*retry = retry_begin(retry->call, retry->link);
	return r;
}

/* 1 once the run has ended and all of its output is in. */
static int follow_once(struct retry *retry, struct following *following)
{
	uint64_t size_before = total_size(following->run);
	double began = monotonic_now();
	int r = stream(retry, following);

	for (unsigned i = 0; r == 0 && i < COMMAND_LOGS; i++)
		r = catch_up(retry, following, i);

	if (r == 0 && following->follower.last.phase != COMMAND_RUNNING)
		return 1;

	bool idle = following->described && total_size(following->run) == size_before;
	following->idle_rounds = idle ? following->idle_rounds + 1 : 0;
	if (following->idle_rounds > 2 && monotonic_now() - began < IDLE_ROUND_SECONDS)
		return call_sleep(retry->call, IDLE_ROUND_SECONDS) ?: r;
	return r;
}

/* A start is given up only if it cannot have happened, or if the sandbox itself refuses it. */
static bool should_go_on(struct retry *retry, struct following *following, int *result)
{
	struct call probe = { 0 };

	if (!following->follower.start)
		return command_persist(retry, &following->setbacks, result);

	following->may_have_started |= retry->may_have_run;
	if (!following->may_have_started)
		return retry_again(retry, result);
	if (*result == -EAGAIN || link_check(&probe, retry->link) < 0)
		return command_persist(retry, &following->setbacks, result);
	return false;
}

static int explain_refusal(struct call *call, int error)
{
	if (error == -EBUSY)
		return fail(call, error, "another mount is running a command of this name");
	return fail(call, error, "the command could not be started: %s", call_cause(call, error));
}

int command_follow_run(struct call *call, struct job_run *run, const struct command_start *start)
{
	struct command_run *state = run->state;
	struct commands *commands = state->commands;
	struct following following = { .call = call, .run = run, .state = state };
	struct retry retry = retry_begin(call, commands->spool.envd->link);
	int r;

	following.follower = (struct command_follower){
		.run = state->id,
		.start = start,
		.state = on_state,
		.output = on_output,
		.context = &following,
		.may_use_inotify = ++commands->followers <= MOST_INOTIFY_FOLLOWERS,
	};
	do {
		while ((r = follow_once(&retry, &following)) == 0)
			following.setbacks = 0;
	} while (r < 0 && should_go_on(&retry, &following, &r));
	commands->followers--;

	const struct command_state *last = &following.follower.last;
	if (r < 0 && following.follower.start)
		return explain_refusal(call, r);
	if (r < 0)
		return fail(call, r, "the command's end is unknown: %s", call_cause(call, r));
	if (last->deleted)
		keep_locally(run->job);
	return last->phase == COMMAND_FAILED ? fail(call, -EIO, "%s", last->why) : last->exit_code;
}
