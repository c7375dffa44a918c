/* What the parts of commands/ share.
 * Threads: the lock guards the fields that say so. It comes after the job model's, so nothing
 * that takes that one may be called with it held. */
#pragma once

#include <e2bfs/base/thread.h>
#include <e2bfs/e2b/command.h>
#include <e2bfs/jobs/job.h>

enum {
	COMMAND_CMD = JOB_TRIGGER,
	COMMAND_CWD,
	COMMAND_ENV
};
enum {
	COMMAND_PID_NOTE
};

struct feed;

/* When something was last asked of the sandbox. Guarded. */
struct survey {
	double began;
	bool under_way;
};

struct commands {
	struct job_directory *directory;
	struct mount *mount;
	struct spool spool;
	struct budget_account downloads;
	atomic_int followers;
	atomic_int undelivered; /* Starts and inputs, which an unmount waits for. */

	pthread_mutex_t lock;
	pthread_cond_t changed, may_start;
	unsigned starting;
	struct survey of_spool, of_processes;
	double next_background_survey;
	struct buf removed; /* The IDs of runs removed during the survey of the spool. */
};

/* A job's state. All guarded, but for foreign_pid. */
struct command {
	uint64_t named_run; /* The run that had its name in the sandbox when we last knew. */
	double named_at;
	struct feed *next_input;
	uint32_t foreign_pid; /* If somebody else started it. */
};

enum launch {
	LAUNCH_PREPARING,
	LAUNCH_CANCELLED,
	LAUNCH_SENT, /* The command may have started. */
	LAUNCH_CONFIRMED,
};

/* A run's state. */
struct command_run {
	struct commands *commands;
	uint64_t id;
	_Atomic enum launch launch;
	atomic_bool logs_are_final;
	struct feed *input;
	struct command_log {
		struct command_run *run;
		enum process_output which;
	} logs[COMMAND_LOGS];

	/* Of a foreign command. Changed with the lock held. */
	atomic_int watchers;
	bool attached;
};

static inline struct commands *commands_of(const struct job *job)
{
	return job_directory_context(job->directory);
}

/* commands.c */

/* Sets run->state. A run with an ID fetches its logs from the spool. */
struct command_run *command_run_attach(struct job_run *run, uint64_t id, enum launch launch);
/* retry_again(), for work that must outlast any outage or pause. *setbacks, at first 0, counts
 * other errors, of which a few in a row are borne too. */
bool command_persist(struct retry *retry, unsigned *setbacks, int *result);

/* command_follower.c */

/* Follows a run to its end, and returns as the run hook does. `start` is optional. */
int command_follow_run(struct call *call, struct job_run *run, const struct command_start *start);
void command_show_state(struct job_run *run, const struct command_state *state);
/* A log's source, whose context is a command_log. */
int command_fetch_log(struct call *call, void *context, uint64_t offset, uint64_t length,
		      const struct log_sink *sink);

/* command_survey.c */

int commands_refresh(struct call *call, struct job_directory *directory, const char *name);
void command_look(struct job *job);
int command_load_inputs(struct call *call, struct job *job);

/* command_foreign.c */

bool is_foreign_name(const char *name);
int foreign_survey(struct call *call, struct commands *commands, double began);
void foreign_watch(struct job_run *run, int change);
int foreign_signal(struct call *call, struct job_run *run, int signal);

/* command_stdin.c */

int stdin_lookup(struct call *call, struct job *job, const char *name, struct entry *out);
int stdin_list(struct call *call, struct job *job, struct listing *out);
int stdin_unlink(struct call *call, struct job *job, const char *name);
/* Throws away what was written for the next run. */
void stdin_discard(struct job *job);

/* command_feed.c: an input on its way to the sandbox. Counted; its lock comes after all others but
 * the budget's. */

/* With one reference and no writer. */
struct feed *feed_new(struct commands *commands);
/* Accepts NULL. */
void feed_drop(struct feed *feed);
uint64_t feed_id(const struct feed *feed);

/* A writer holds a reference. False if the input has ended. */
bool feed_add_writer(struct feed *feed);
void feed_remove_writer(struct feed *feed);
/* Both wait while the command is behind. Once it has ended, a write gives -EPIPE. */
int feed_write(struct call *call, struct feed *feed, const char *bytes, size_t length);
int feed_flush(struct call *call, struct feed *feed);

/* From now on, the input ends when it has no writer. */
void feed_seal(struct feed *feed);
void feed_connect(struct feed *feed, uint64_t run);
/* Nobody is going to read any more. Fails if some of the input was lost. */
int feed_finish(struct call *call, struct feed *feed);
