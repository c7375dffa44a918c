/* What the parts of commands/ share.
 * Threads: the lock guards the fields that say so. It comes after the job model's, so nothing
 * that takes that one may be called with it held. */
#pragma once

#include <e2bfs/base/thread.h>

#include "command_listener.h"

enum {
	COMMAND_CMD = JOB_TRIGGER,
	COMMAND_CWD,
	COMMAND_ENV,
	COMMAND_TERMINAL
};
enum {
	COMMAND_PID_NOTE
};

struct feed;
struct keyboard;

/* When something was last asked of the sandbox. Guarded. */
struct survey {
	double began;
	bool under_way;
};

struct commands {
	struct job_directory *directory;
	struct mount *mount;
	struct sandbox *sandbox;
	struct listener *listener;
	struct budget_account downloads;
	atomic_int undelivered; /* Starts, inputs and removals, which an unmount waits for. */

	pthread_mutex_t lock;
	pthread_cond_t changed, may_start;
	unsigned busy_slots; /* A bit for each. */
	uint64_t last_start;
	struct survey of_spool, of_processes;
	double next_background_survey;
	double last_single_survey; /* When one ended that had looked for one name alone. */
	double silent_until;       /* Before then, lookups do not wait for a survey again. */
	unsigned removals;         /* Those that go on in the background. */
	struct buf removed; /* The IDs of runs that a survey may find though they were removed. */
};

/* A job's state. All guarded, but for the last two. */
struct command {
	uint64_t named_run; /* The run that had its name in the sandbox when we last knew. */
	double named_at;
	double confirmed_at; /* When a survey's word of it last arrived. */
	struct feed *next_input;
	uint32_t foreign_pid; /* If somebody else started it. */
	bool is_private;      /* Its name is one that its maker made up for itself. */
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
	struct terminal_size terminal; /* As it was at first. */
	struct keyboard *keyboard;     /* If it has a terminal. */
	struct command_log {
		struct command_run *run;
		enum command_log_name which;
	} logs[COMMAND_LOGS];

	/* Of a foreign command. Changed with the lock held. */
	atomic_int watchers;
	bool attached;
};

static inline struct commands *commands_of(const struct job *job)
{
	return job_directory_context(job->directory);
}

/* command_start.c */

/* A text of blanks gives no terminal. */
int command_parse_terminal(struct call *call, const char *text, struct terminal_size *out);
/* Starts the run once, and gives the listener its first report. */
int command_start_run(struct call *call, struct job_run *run);

/* command_follower.c */

/* Sets run->state. A run with an ID fetches its logs from the spool. */
struct command_run *command_run_attach(struct job_run *run, uint64_t id, enum launch launch,
				       struct terminal_size terminal);
/* Starts a run unless it is confirmed, follows it to its end, and returns as the run hook does. */
int command_follow_run(struct call *call, struct job_run *run);
/* The same result, for a run that has ended. */
int command_result(struct call *call, const struct command_state *state);
void command_show_pid(struct job_run *run, uint64_t pid);

/* command_survey.c */

/* Whether the name is e2bctl-PID-..., with the caller's PID: one that it has made up for itself. */
bool is_callers_own(const struct call *call, const char *name);
/* Removes a job's runs from the spool. That of a caller's own job is not waited for. */
int command_remove_runs(struct call *call, struct job *job);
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

/* command_keyboard.c: what is typed at a run's terminal. It lives as long as the run, and its lock
 * comes after all others but the link's. */

struct keyboard *keyboard_new(struct job_run *run);
/* Accepts NULL. */
void keyboard_free(struct keyboard *keyboard);
/* As feed_write() and feed_flush(). */
int keyboard_write(struct call *call, struct keyboard *keyboard, const char *bytes, size_t length);
int keyboard_flush(struct call *call, struct keyboard *keyboard);
void keyboard_finish(struct keyboard *keyboard);
