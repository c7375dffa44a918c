/* Drives a job through the mount's files: what `run`, `shell`, `code` and the rest share. */
#pragma once

#include <signal.h>

#include "e2bctl.h"

/* As for env and timeout: the job could not be run, or its end is unknown. */
#define EXIT_JOB_FAILED 125
/* Between tries to reach a job whose sandbox is away. */
#define OUTAGE_POLL_SECONDS 0.5

struct local_job {
	char *path, *sandbox; /* Their directories. */
	bool is_named;        /* By the user. */
	/* The sandbox's name for the working directory, or NULL if that is not in files/. */
	char *working_directory;
	const char *broken_pipe; /* The signals to send when nobody reads the output any more. */
};

#define AUTO_LOCAL_JOB AUTO(local_job_free) struct local_job
void local_job_free(struct local_job *job);

/* In the directory `kind`, such as "commands". With a NULL name it makes one up; with a name, an
 * existing job will do, but one that runs is -EBUSY. */
int local_job_make(struct call *call, const char *mountpoint, const char *kind, const char *name,
		   struct local_job *job);
/* One that is there. */
int local_job_find(struct call *call, const char *mountpoint, const char *kind, const char *name,
		   struct local_job *job);
/* For a negative errno from the mount: strerror(), or if the sandbox is away, why and what to do.
 */
const char *cause_of(int error);
/* For an error from a sandbox's directory of that kind. */
int explain_jobs_failure(struct call *call, int error, const char *sandbox, const char *kind);
/* The sandbox's name for an absolute local path with no links, or NULL. The caller owns it. */
char *local_job_path_inside(const struct local_job *job, const char *path);

int local_job_write(struct call *call, const struct local_job *job, const char *file,
		    const char *text, size_t length);
int local_job_read(struct call *call, const struct local_job *job, const char *file,
		   struct buf *text);
bool local_job_has_status(const struct local_job *job, const char *word);
off_t local_job_output_size(const struct local_job *job);
void local_job_remove(const struct local_job *job);

/* Writes to an open `stdin`, through any outage. False once the command has ended. `on_setback`,
 * if given, gets the negative errno of each try that fails. */
bool local_job_feed(int fd, const char *bytes, size_t length, void (*on_setback)(int error));
/* copy_stream() from a log, which passes over what a terminal no longer keeps. Returns how
 * many such gaps there were. */
int local_job_copy_log(const struct local_job *job, int from, int to);

/* Writes the trigger, and passes both outputs and signals until the end, which it returns as
 * local_job_report() does. */
int local_job_attend(struct call *call, const struct local_job *job, const char *trigger,
		     const struct buf *text);
/* Waits for the end, prints `error`, and returns the exit code. */
int local_job_report(struct call *call, const struct local_job *job);

/* HUP, INT, QUIT and TERM, but for those that were ignored at our start, as under nohup. */
sigset_t signals_that_end(void);
/* Copies to the end of the file. */
int copy_stream(int from, int to);
/* An exit code as it is, and a failure as its sentence and EXIT_JOB_FAILED. */
int job_exit_code(const struct call *call, int result);
