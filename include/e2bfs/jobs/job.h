/* The model that commands, cells and template builds share. It makes a job's files and keeps their
 * promises; a kind says what the files are called, and does the work.
 *
 * A job has inputs, and shows one run. A run has the logs and the outcome, and is replaced when the
 * job runs again. Both are counted, and holding a run holds its job.
 *
 * Threads: call from any thread. Hooks run with no lock held, many at once, unless they say
 * otherwise. The directory's lock guards the private fields, and comes before a log's. */
#pragma once

#include <e2bfs/base/table.h>
#include <e2bfs/jobs/chunk_log.h>
#include <e2bfs/jobs/jobs.h>

#define JOB_MAX_INPUTS 4
#define JOB_MAX_LOGS 2
#define JOB_MAX_NOTES 2
/* The input whose last close starts the job. */
#define JOB_TRIGGER 0

#define JOB_LIMIT 10000
#define JOB_INPUT_LIMIT (4UL << 20)
#define JOB_EXIT_FAILED 125

enum job_status {
	JOB_NEW,
	JOB_RUNNING,
	JOB_EXITED,
	JOB_FAILED,
};

struct job {
	struct job_directory *directory;
	char *name;
	void *state; /* The kind's. */

	/* Private. */
	struct table_slot slot;
	struct list link;
	atomic_uint references;
	bool listed, removing, inputs_elsewhere, loading_inputs;
	unsigned unlinked, oversized; /* A bit for each file. */
	struct job_input {
		struct buf text;
		struct chunk_log *shelved; /* In the place of a long text, while nobody uses it. */
	} inputs[JOB_MAX_INPUTS];
	unsigned input_users;
	struct job_run *run;
	pid_t trigger_writer; /* The last process to open it. */
	unsigned trigger_writers, trigger_closers;
	bool triggered;
	double trigger_closed_at;
	struct timespec changed;
};

struct job_run {
	struct job *job;
	/* As they were at the start. Only for the run hook, and emptied when it returns. */
	struct buf inputs[JOB_MAX_INPUTS];
	struct chunk_log *logs[JOB_MAX_LOGS];
	void *state; /* The kind's. */

	/* Private. */
	atomic_uint references;
	enum job_status status;
	int exit_code;
	char *error;
	char *notes[JOB_MAX_NOTES];
	struct timespec changed;
	int (*work)(struct call *call, struct job_run *run);
	struct call call;
	int cancelled_by;
	pid_t starter;
};

/* Entries of a job's directory that a kind makes itself. Each is optional, is asked only about
 * names that are not the model's, and follows the rules of item.h. The model refuses to remove
 * or rename one while the job runs. */
struct job_extras {
	int (*lookup)(struct call *call, struct job *job, const char *name, struct entry *out);
	int (*list)(struct call *call, struct job *job, struct listing *out);
	int (*make)(struct call *call, struct job *job, const char *name,
		    const struct new_node *what, struct entry *out);
	int (*unlink)(struct call *call, struct job *job, const char *name);
	int (*rmdir)(struct call *call, struct job *job, const char *name);
	int (*rename)(struct call *call, struct job *job, const char *name, const char *new_name,
		      unsigned flags);
};

struct job_kind {
	/* File names; unused places are NULL. Notes are short read-only texts, such as an ID. */
	const char *inputs[JOB_MAX_INPUTS];
	const char *logs[JOB_MAX_LOGS];
	const char *notes[JOB_MAX_NOTES];
	struct job_extras extras;

	/* Does the work, on a thread of its own. Returns the exit code, or a negative errno with a
	 * sentence, which makes the job `failed`. The call ends when the directory is freed, or by
	 * job_run_cancel(). All other hooks are optional. */
	int (*run)(struct call *call, struct job_run *run);
	/* Just before that, with the directory's lock held: it may set run->state, and no more. */
	void (*prepare)(struct job_run *run);
	/* For a job that has started, even if it has ended. The default is job_run_cancel(). */
	int (*signal)(struct call *call, struct job_run *run, int signal);
	/* One input, not the trigger, may act on a running run: adjust() gets its text after a
	 * write that ends a line, or else at the close. An error is the writer's. */
	unsigned live_input;
	int (*adjust)(struct call *call, struct job_run *run, const char *text);

	/* mkdir, before the job is listed, and rmdir, while it cannot start. Either may refuse. */
	int (*make)(struct call *call, struct job *job);
	int (*remove)(struct call *call, struct job *job);

	/* Finds the jobs of other mounts: see job_show(). It comes before every listing, for which
	 * name is NULL, and every lookup, so it must be quick when there is nothing to learn. */
	int (*refresh)(struct call *call, struct job_directory *directory, const char *name);
	/* After job_defer_inputs(), when one is needed: calls job_set_input() for each. */
	int (*load_inputs)(struct call *call, struct job *job);
	/* A log, or `wait`, has been opened (+1) or released (-1). */
	void (*watch)(struct job_run *run, int change);
	/* A log is about to be read or measured. It must not wait. */
	void (*look)(struct job *job);

	/* When the directory is freed: before its runs are stopped, and after its jobs are gone. */
	void (*closing)(void *context);
	void (*free_context)(void *context);
	/* For states that are not NULL. */
	void (*free_job_state)(void *state);
	void (*free_run_state)(void *state);
};

/* Borrows the mount and the kind, and the sandbox, which may be NULL. With one, a run counts among
 * its running jobs, and its end expires what is known of its files. */
struct job_directory *job_directory_new(struct mount *mount, struct sandbox *sandbox,
					const struct job_kind *kind, void *context);
struct mount *job_directory_mount(const struct job_directory *directory);
void *job_directory_context(const struct job_directory *directory);

/* Runs a task in the background. Freeing the directory sets the flag, and waits for the task. */
void job_directory_spawn(struct job_directory *directory, void (*task)(void *context),
			 void *context);
const atomic_bool *job_directory_stopping(const struct job_directory *directory);

void job_hold(struct job *job);
void job_drop(struct job *job);
DEFINE_CLEANUP(struct job, job_drop)
#define AUTO_JOB AUTO(job_dropp) struct job

void job_run_hold(struct job_run *run);
void job_run_drop(struct job_run *run);
DEFINE_CLEANUP(struct job_run, job_run_drop)
#define AUTO_RUN AUTO(job_run_dropp) struct job_run

/* The run that the job shows, held. If the trigger has just been closed, this waits for the start,
 * so use it before any change that a running job forbids. */
struct job_run *job_current_run(struct job *job);
enum job_status job_run_status(struct job_run *run);
struct timespec job_run_changed(struct job_run *run);
/* Never waits, so the next run may be about to start. */
bool job_has_ended(struct job *job);

/* An item_ops' hold and drop, for items whose object is a job. */
void job_item_hold(struct item item);
void job_item_drop(struct item item);

/* For the work. */

/* Gives back the memory of run->inputs early. */
void job_run_forget_inputs(struct job_run *run);
/* Waits for the earlier changes to the sandbox's files, and fails if one of them did. It asks in
 * the name of the process that started the job. */
int job_sync_files(struct call *call, struct job_run *run);
/* Appends to a log, and wakes its readers. One thread at a time for each log. */
int job_run_write(struct call *call, struct job_run *run, unsigned log, const void *bytes,
		  size_t length);
/* Wakes the readers of a log that has grown in another way. */
void job_run_grew(struct job_run *run);
/* These copy the text, which their file shows with a final newline. */
void job_run_set_note(struct job_run *run, unsigned note, const char *text);
void job_run_set_error(struct job_run *run, const char *text);
/* An input without a byte order mark or the white space around it. The caller owns it. */
char *job_run_trimmed_input(const struct job_run *run, unsigned input);
/* Cancels the work's call. If the work then fails, the job has exited with 128 + signal. */
void job_run_cancel(struct job_run *run, int signal);
/* Whether it is one of those that people send to end something. */
bool job_signal_ends(int signal);

/* For jobs that began elsewhere: job_find() or job_new(), perhaps a job_run_new(), and job_show().
 */

/* Held, or NULL. */
struct job *job_find(struct job_directory *directory, const char *name);
/* Visits the listed jobs, with no lock held. */
void job_each(struct job_directory *directory, void (*visit)(void *context, struct job *job),
	      void *context);

/* Held, `new`, and not yet listed. */
struct job *job_new(struct job_directory *directory, const char *name);
void job_set_input(struct job *job, unsigned input, const void *bytes, size_t length);
void job_defer_inputs(struct job *job);

/* Held, `running`, and not yet shown. */
struct job_run *job_run_new(struct job *job);
/* Ends a run that no work is going to end. A result is as from the run hook. */
void job_run_end(struct job_run *run, int result, const char *why);

/* Lists the job, and has it show the run unless that is NULL. -EEXIST if another job has the name,
 * -EBUSY if this one is running or about to, -ENOSPC past JOB_LIMIT. */
int job_show(struct job *job, struct job_run *run);
/* Carries on a running run that has been shown, with `work` in the place of the run hook. */
void job_run_resume(struct job_run *run, int (*work)(struct call *call, struct job_run *run));
/* Takes a job off the list, without the remove hook. -EBUSY if it is running or about to. */
int job_forget(struct job *job);
