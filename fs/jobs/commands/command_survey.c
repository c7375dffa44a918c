/* Finds the commands that other mounts have started, run again or removed. */
#include "commands.h"

#include <limits.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

/* A survey that nobody waits for must not outstay an outage. */
#define BACKGROUND_PATIENCE 2.0
#define BACKGROUND_INTERVAL 1.0

typedef int surveyor(struct call *call, struct commands *commands, double began);

static int follow_found(struct call *call, struct job_run *run)
{
	return command_follow_run(call, run, NULL);
}

static bool is_job_name(const char *name)
{
	return *name && !streq(name, ".") && !streq(name, "..") && !strchr(name, '/') &&
	       strlen(name) <= NAME_MAX && !is_foreign_name(name);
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
	return command->named_run != run;
}

static void adopt(struct job *job, const struct command_state *found)
{
	struct commands *commands = commands_of(job);
	AUTO_RUN *run = job_run_new(job);

	command_run_attach(run, found->run, LAUNCH_CONFIRMED);
	command_show_state(run, found);
	for (unsigned i = 0; i < COMMAND_LOGS; i++)
		chunk_log_extend(run->logs[i], found->sizes[i]);
	if (found->phase != COMMAND_RUNNING)
		job_run_end(run, found->phase == COMMAND_FAILED ? -EIO : found->exit_code,
			    found->why);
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
	state->logs_are_final = found->phase != COMMAND_RUNNING && found->pumps == 0;
}

static void learn(struct commands *commands, const struct command_state *found, double began)
{
	AUTO_JOB *job = job_find(commands->directory, found->name);

	if (!job) {
		job = job_new(commands->directory, found->name);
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

static int survey_spool(struct call *call, struct commands *commands, double began)
{
	AUTO_BUF states = { 0 };
	struct command_state found;

	int r = command_list(call, &commands->spool, &states);
	if (r < 0)
		return r;

	struct fields fields = fields_of(&states);
	while ((r = command_parse_state(&fields, &found)))
		if (r > 0 && is_job_name(found.name))
			learn(commands, &found, began);
	job_each(commands->directory, forget_if_missing, &began);
	return 0;
}

static bool is_fresh(const struct commands *commands, const struct survey *survey, double now)
{
	return survey->began && survey->began >= now - commands->mount->options.cache_timeout;
}

/* One at a time, so that all who wait share an answer. */
static int keep_fresh(struct call *call, struct commands *commands, struct survey *survey,
		      surveyor *ask)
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
		r = ask(call, commands, began);
	}
	survey->under_way = false;
	if (r == 0)
		survey->began = began;
	if (!commands->of_spool.under_way)
		buf_free(&commands->removed);
	pthread_cond_broadcast(&commands->changed);
	return r;
}

static void survey_in_background(void *context)
{
	struct commands *commands = context;
	struct call call = {
		.stop = job_directory_stopping(commands->directory),
		.patience = BACKGROUND_PATIENCE,
	};

	if (keep_fresh(&call, commands, &commands->of_spool, survey_spool) < 0)
		log_debug("cannot list the commands: %s", call.why);
}

/* A job that is known must be there at once, even in an outage: its logs are here. */
static void refresh_known(struct commands *commands, struct job *job)
{
	const struct command *command = job->state;
	bool ended = job_has_ended(job);
	double now = monotonic_now();

	LOCKED(&commands->lock);
	if (!ended || !command->named_run || commands->of_spool.under_way ||
	    now < commands->next_background_survey || is_fresh(commands, &commands->of_spool, now))
		return;
	commands->next_background_survey = now + BACKGROUND_INTERVAL;
	job_directory_spawn(commands->directory, survey_in_background, commands);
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
	if (job_run_status(run) != JOB_RUNNING && may_grow(run))
		refresh_known(commands_of(job), job);
}

int commands_refresh(struct call *call, struct job_directory *directory, const char *name)
{
	struct commands *commands = job_directory_context(directory);
	AUTO_JOB *known = name ? job_find(directory, name) : NULL;
	bool foreign = name && is_foreign_name(name);
	int r = 0;

	if (known && !foreign) {
		refresh_known(commands, known);
		return 0;
	}
	if (!foreign)
		r = keep_fresh(call, commands, &commands->of_spool, survey_spool);
	if (r == 0 && (foreign || !name))
		r = keep_fresh(call, commands, &commands->of_processes, foreign_survey);

	/* Of a sandbox that is gone, what we know is all there is. */
	return r == -ENODEV && (known || !name) ? 0 : r;
}

int command_load_inputs(struct call *call, struct job *job)
{
	AUTO_RUN *run = job_current_run(job);
	const struct command_run *state = run->state;
	AUTO_BUF texts = { 0 };

	int r = command_download_inputs(call, &commands_of(job)->spool, state->id, JOB_INPUT_LIMIT,
					&texts);
	if (r < 0)
		return r;

	struct fields fields = fields_of(&texts);
	for (unsigned input = COMMAND_CMD; input <= COMMAND_ENV; input++) {
		const char *text = fields_next(&fields) ?: "";
		job_set_input(job, input, text, strnlen(text, JOB_INPUT_LIMIT));
	}
	return 0;
}
