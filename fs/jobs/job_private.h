/* What the files of the job model share: job.c has the life of jobs and runs, job_directory.c and
 * job_files.c their items, and job_inputs.c and job_outputs.c the open files. */
#pragma once

#include <e2bfs/base/thread.h>
#include <e2bfs/jobs/job.h>

struct job_directory {
	struct mount *mount;
	struct sandbox *sandbox;
	const struct job_kind *kind;
	void *context;
	struct workers *workers;
	struct log_store *shelf; /* For long inputs. */
	atomic_bool stopping;
	atomic_uint holds; /* Of its root and its jobs, by anything but its own list. */

	pthread_mutex_t lock;
	pthread_cond_t changed; /* A trigger was released or written, or inputs were loaded. */
	struct table names;
	struct list jobs;
};

/* The tags of a job's items. */
enum job_file {
	FILE_INPUT,
	FILE_LOG = FILE_INPUT + JOB_MAX_INPUTS,
	FILE_NOTE = FILE_LOG + JOB_MAX_LOGS,
	FILE_STATUS = FILE_NOTE + JOB_MAX_NOTES,
	FILE_EXIT_CODE,
	FILE_ERROR,
	FILE_SIGNAL,
	/* Reads of these block, so no listing shows them. */
	FILE_WAIT,
	FILE_FOLLOW,
	FILE_COUNT = FILE_FOLLOW + JOB_MAX_LOGS,
};

/* These need the directory's lock. */

const char *job_status_word(enum job_status status);
bool job_run_has_ended(const struct job_run *run);
/* Waits, without the lock meanwhile, for a start that a close has already caused. */
void job_settle(struct job *job);
/* Gives the run that the job showed before, which the caller must drop without the lock. */
struct job_run *job_start(struct job *job);

size_t job_input_size(const struct job_input *input);
void job_input_clear(struct job_input *input);

/* These take it. */

int job_remove(struct call *call, struct job *job);
/* Drops the list's references. */
void job_forget_all(struct job_directory *directory);

struct item job_item(struct job *job);

int job_load_inputs(struct call *call, struct job *job);
int job_open_input(struct call *call, struct job *job, unsigned input, int flags,
		   struct handle **out);
int job_resize_input(struct call *call, struct job *job, unsigned input, off_t size);

int job_open_output(struct call *call, struct job *job, enum job_file file, int flags,
		    struct handle **out);
void job_look_at(struct job *job, enum job_file file);
/* Needs the lock. */
off_t job_output_size(struct job *job, enum job_file file);
