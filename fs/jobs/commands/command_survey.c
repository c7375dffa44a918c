/* Finds the commands that other mounts have started, run again or removed. */
#include "commands.h"

#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

/* A survey that nobody waits for must not outstay an outage. */
#define BACKGROUND_PATIENCE 2.0
#define BACKGROUND_INTERVAL 1.0
/* After so much silence, a lookup makes do with what is known, and so do the next ones for a time.
 */
#define LONGEST_SILENCE 3.0
#define SILENCE_REMEMBERED 15.0

/* Returns whether it has seen all that there is. With a name, it need look for no more than that.
 */
typedef int surveyor(struct call *call, struct commands *commands, const char *name, double began);

bool is_callers_own(const struct call *call, const char *name)
{
	AUTO_FREE char *prefix = xasprintf("e2bctl-%d-", (int)call->pid);

	return call->pid && starts_with(name, prefix);
}

static int follow_found(struct call *call, struct job_run *run)
{
	struct keyboard *keyboard = ((struct command_run *)run->state)->keyboard;
	int r = command_follow_run(call, run);

	if (keyboard)
		keyboard_finish(keyboard);
	return r;
}

/* What this mount did after the survey began is newer than what the survey says. */
static bool is_news(struct job *job, uint64_t run, double began)
{
	struct commands *commands = commands_of(job);
	struct command *command = job->state;

	LOCKED(&commands->lock);
	if (command->named_at > began ||
	    memmem(buf_text(&commands->removed), commands->removed.length, &run, sizeof(run)))
		return false;
	command->named_at = began;
	command->confirmed_at = monotonic_now();
	return command->named_run != run;
}

static void adopt(struct job *job, const struct command_state *found)
{
	struct commands *commands = commands_of(job);
	AUTO_RUN *run = job_run_new(job);

	command_run_attach(run, found->run, LAUNCH_CONFIRMED, found->terminal);
	command_show_pid(run, found->session);
	for (unsigned i = 0; i < COMMAND_LOGS; i++)
		chunk_log_extend(run->logs[i], found->sizes[i]);
	if (found->phase != COMMAND_RUNNING) {
		struct call outcome = { 0 };
		int result = command_result(&outcome, found);
		job_run_end(run, result, outcome.why);
	}
	if (job_show(job, run) < 0)
		return;

	pthread_mutex_lock(&commands->lock);
	((struct command *)job->state)->named_run = found->run;
	pthread_mutex_unlock(&commands->lock);
	job_defer_inputs(job);
	if (found->phase == COMMAND_RUNNING)
		job_run_resume(run, follow_found);
}

/* A child that the command left behind may have printed more. */
static void extend_ended(struct job *job, const struct command_state *found)
{
	AUTO_RUN *run = job_current_run(job);
	enum job_status status = job_run_status(run);

	if (status != JOB_EXITED && status != JOB_FAILED)
		return;

	struct command_run *state = run->state;
	if (!state || state->id != found->run)
		return;
	for (unsigned i = 0; i < COMMAND_LOGS; i++)
		chunk_log_extend(run->logs[i], found->sizes[i]);
	state->logs_are_final = found->phase != COMMAND_RUNNING && !found->lingers;
}

static void learn(struct commands *commands, const struct command_entry *entry, double began)
{
	const struct command_state *found = &entry->state;
	AUTO_JOB *job = job_find(commands->directory, entry->name);

	if (!job) {
		job = job_new(commands->directory, entry->name);
		job->state = NEW(struct command);
	}
	if (is_news(job, found->run, began))
		adopt(job, found);
	else
		extend_ended(job, found);
}

static bool is_missing(struct job *job, double began)
{
	const struct command *command = job->state;

	LOCKED(&commands_of(job)->lock);
	return command->named_run && command->named_at < began;
}

static void forget_if_missing(void *began, struct job *job)
{
	if (is_missing(job, *(double *)began))
		job_forget(job);
}

static void end_single_survey(struct commands *commands, const char *name, double began)
{
	AUTO_JOB *job = job_find(commands->directory, name);

	if (!job)
		return;
	forget_if_missing(&began, job);

	LOCKED(&commands->lock);
	commands->last_single_survey = monotonic_now();
}

static int survey_spool(struct call *call, struct commands *commands, const char *name,
			double began)
{
	AUTO_ANSWER answer = { 0 };
	bool whole;

	int r = command_list(call, commands->sandbox, name, &whole, &answer);
	if (r < 0)
		return r;

	struct wire entries = wire_reader(answer.body.data, answer.body.length);
	while (wire_has_more(&entries)) {
		struct command_entry entry;
		wire_command_entry(&entries, &entry);
		if (!entries.broken && !is_foreign_name(entry.name))
			learn(commands, &entry, began);
	}
	r = channel_check(call, &entries);
	if (r < 0)
		return r;
	if (whole)
		job_each(commands->directory, forget_if_missing, &began);
	else if (name)
		end_single_survey(commands, name, began);
	return whole;
}

static int survey_processes(struct call *call, struct commands *commands, const char *name,
			    double began)
{
	int r = foreign_survey(call, commands, began);

	return r < 0 ? r : true;
}

/* Needs the lock. */
static void forget_removed(struct commands *commands)
{
	if (!commands->of_spool.under_way && !commands->removals)
		buf_free(&commands->removed);
}

struct removal {
	struct commands *commands;
	char *name;
	uint64_t run;
};

static void remove_in_background(void *context)
{
	AUTO_FREE struct removal *removal = context;
	AUTO_FREE char *name = removal->name;
	struct commands *commands = removal->commands;
	struct call call = { .stop = job_directory_stopping(commands->directory) };

	int r = command_remove(&call, commands->sandbox,
			       (struct command_removal){ name, removal->run });
	if (r < 0 && r != -ENODEV)
		log_warning("the job %s stays in the sandbox: %s", name, call_cause(&call, r));
	commands->undelivered--;

	LOCKED(&commands->lock);
	commands->removals--;
	forget_removed(commands);
}

static uint64_t named_run(struct job *job)
{
	LOCKED(&commands_of(job)->lock);
	return ((struct command *)job->state)->named_run;
}

int command_remove_runs(struct call *call, struct job *job)
{
	struct commands *commands = commands_of(job);
	AUTO_RUN *run = job_current_run(job);
	const struct command_run *state = run->state;
	uint64_t named = named_run(job), own = state ? state->id : 0;
	bool later = is_callers_own(call, job->name);
	int r = 0;

	if (!named && !own)
		return 0;
	if (!later)
		r = command_remove(call, commands->sandbox,
				   (struct command_removal){ job->name, own });
	if (r < 0 && r != -ENODEV)
		return r;

	LOCKED(&commands->lock);
	buf_add(&commands->removed, &named, sizeof(named));
	if (later) {
		struct removal *removal = NEW(struct removal);
		*removal = (struct removal){ commands, xstrdup(job->name), own };
		commands->removals++;
		commands->undelivered++;
		job_directory_spawn(commands->directory, remove_in_background, removal);
	}
	forget_removed(commands);
	return 0;
}

static bool is_fresh(const struct commands *commands, const struct survey *survey, double now)
{
	return survey->began && survey->began >= now - commands->mount->options.cache_timeout;
}

/* One at a time, so that all who wait share an answer. */
static int keep_fresh(struct call *call, struct commands *commands, struct survey *survey,
		      surveyor *ask, const char *name)
{
	double asked = monotonic_now();
	int r = 0;

	LOCKED(&commands->lock);
	while (r == 0 && survey->under_way && !is_fresh(commands, survey, asked))
		r = call_wait(call, &commands->changed, &commands->lock);
	if (r < 0 || is_fresh(commands, survey, asked))
		return r;

	double began = monotonic_now();
	survey->under_way = true;
	{
		UNLOCKED(&commands->lock);
		r = ask(call, commands, name, began);
	}
	survey->under_way = false;
	if (r > 0)
		survey->began = began;
	if (r >= 0)
		commands->silent_until = 0;
	forget_removed(commands);
	pthread_cond_broadcast(&commands->changed);
	return r < 0 ? r : 0;
}

static void survey_in_background(void *context)
{
	struct commands *commands = context;
	struct call call = {
		.stop = job_directory_stopping(commands->directory),
		.patience = BACKGROUND_PATIENCE,
	};

	if (keep_fresh(&call, commands, &commands->of_spool, survey_spool, NULL) < 0)
		log_debug("cannot list the commands: %s", call.why);
}

/* Whether another mount may have run it again or removed it. A running job is followed anyway. */
static bool is_stale(struct commands *commands, struct job *job)
{
	const struct command *command = job->state;
	bool ended = job_has_ended(job);

	LOCKED(&commands->lock);
	double age = monotonic_now() - MAX(command->named_at, command->confirmed_at);
	return ended && command->named_run && age >= commands->mount->options.cache_timeout;
}

static void refresh_in_background(struct commands *commands)
{
	double now = monotonic_now();

	LOCKED(&commands->lock);
	if (commands->of_spool.under_way || now < commands->next_background_survey)
		return;
	commands->next_background_survey = now + BACKGROUND_INTERVAL;
	job_directory_spawn(commands->directory, survey_in_background, commands);
}

struct lookup {
	struct call call, *asker;
	struct link_watch replies;
};

static bool is_given_up(struct call *call)
{
	struct lookup *lookup = CONTAINER_OF(call, struct lookup, call);

	return call_check(lookup->asker) < 0 || link_silence(&lookup->replies) > LONGEST_SILENCE;
}

/* A job that is known must be there even in an outage, since its logs are here. So this fails only
 * if the caller has left. */
static int refresh_known(struct call *call, struct commands *commands, struct job *job)
{
	const struct command *command = job->state;
	struct link *link = commands->sandbox->envd->link;
	struct lookup lookup = {
		.call = { .abandoned = is_given_up, .patience = LONGEST_SILENCE },
		.asker = call,
		.replies = { link, LINK_RECEIVED },
	};
	double now = monotonic_now();

	if (!is_stale(commands, job) || link_check(&lookup.call, link) < 0)
		return 0;

	pthread_mutex_lock(&commands->lock);
	bool waits = !command->is_private && now >= commands->silent_until;
	/* Whoever goes through thousands of jobs must not pay a round trip for each. */
	bool sweeps = now < commands->last_single_survey + commands->mount->options.cache_timeout;
	pthread_mutex_unlock(&commands->lock);
	if (!waits) {
		refresh_in_background(commands);
		return 0;
	}

	int r = keep_fresh(&lookup.call, commands, &commands->of_spool, survey_spool,
			   sweeps ? NULL : job->name);
	if (r == 0)
		return 0;

	int left = call_check(call);
	LOCKED(&commands->lock);
	if (!left && (r == -EINTR || r == -EHOSTUNREACH))
		commands->silent_until = monotonic_now() + SILENCE_REMEMBERED;
	return left;
}

static bool may_grow(struct job_run *run)
{
	const struct command *command = run->job->state;
	const struct command_run *state = run->state;

	LOCKED(&commands_of(run->job)->lock);
	return state && state->id == command->named_run && !state->logs_are_final;
}

/* For a reader such as tail -f, which looks up no name once it has its descriptor. */
void command_look(struct job *job)
{
	if (!job_has_ended(job))
		return;

	AUTO_RUN *run = job_current_run(job);
	if (job_run_status(run) != JOB_RUNNING && may_grow(run) && is_stale(commands_of(job), job))
		refresh_in_background(commands_of(job));
}

int commands_refresh(struct call *call, struct job_directory *directory, const char *name)
{
	struct commands *commands = job_directory_context(directory);
	AUTO_JOB *known = name ? job_find(directory, name) : NULL;
	bool foreign = name && is_foreign_name(name);
	int r = 0;

	if (known && !foreign)
		return refresh_known(call, commands, known);
	if (name && is_callers_own(call, name))
		return 0;
	if (!foreign)
		r = keep_fresh(call, commands, &commands->of_spool, survey_spool, name);
	if (r == 0 && (foreign || !name))
		r = keep_fresh(call, commands, &commands->of_processes, survey_processes, NULL);

	/* Of a sandbox that is gone, what we know is all there is. */
	return r == -ENODEV && (known || !name) ? 0 : r;
}

static int add_to_buf(void *context, const char *bytes, size_t length)
{
	buf_add(context, bytes, length);
	return 0;
}

int command_load_inputs(struct call *call, struct job *job)
{
	struct sandbox *sandbox = commands_of(job)->sandbox;
	struct retry retry = retry_begin(call, sandbox->envd->link);
	AUTO_RUN *run = job_current_run(job);
	const struct command_run *state = run->state;
	AUTO_BUF texts = { 0 };
	struct envd_range range = {
		.length = (COMMAND_ENV + 1) * (JOB_INPUT_LIMIT + 1),
		.take = add_to_buf,
		.context = &texts,
	};
	int r;

	do
		r = command_download(&retry, sandbox, state->id, "inputs", &range);
	while (retry_again(&retry, &r));
	if (r < 0)
		return r;

	struct wire fields = wire_reader(texts.data, texts.length);
	for (unsigned input = COMMAND_CMD; input <= COMMAND_ENV; input++) {
		const char *text;
		wire_text(&fields, &text, JOB_INPUT_LIMIT);
		job_set_input(job, input, text, strlen(text));
	}

	AUTO_FREE char *size = xasprintf("%u %u\n", state->terminal.columns, state->terminal.rows);
	job_set_input(job, COMMAND_TERMINAL, size, state->keyboard ? strlen(size) : 0);
	return 0;
}
