/* Drives a job through the mount's files: what `run` and `code` share. */
#pragma once

#include "e2bctl.h"

/* As for env and timeout: the job could not be run, or its end is unknown. */
#define EXIT_JOB_FAILED 125

struct local_job {
	char *path; /* Of its directory. */
	/* The sandbox's name for the working directory, or NULL if that is not in files/. */
	char *working_directory;
	const char *broken_pipe; /* The signals to send when nobody reads the output any more. */
};

#define AUTO_LOCAL_JOB AUTO(local_job_free) struct local_job
void local_job_free(struct local_job *job);

/* In the directory `kind`, such as "commands". With a NULL name it makes one up; with a name, an
 * existing job will do. */
int local_job_make(struct call *call, const char *mountpoint, const char *kind, const char *name,
		   struct local_job *job);
int local_job_write(struct call *call, const struct local_job *job, const char *file,
		    const char *text, size_t length);
int local_job_read(struct call *call, const struct local_job *job, const char *file,
		   struct buf *text);
void local_job_remove(const struct local_job *job);

/* Writes the trigger, and passes both outputs and signals until the end, which it returns as
 * local_job_report() does. */
int local_job_attend(struct call *call, const struct local_job *job, const char *trigger,
		     const struct buf *text);
/* Waits for the end, prints `error`, and returns the exit code. */
int local_job_report(struct call *call, const struct local_job *job);

/* Copies to the end of the file. */
int copy_stream(int from, int to);
/* An exit code as it is, and a failure as its sentence and EXIT_JOB_FAILED. */
int job_exit_code(const struct call *call, int result);
