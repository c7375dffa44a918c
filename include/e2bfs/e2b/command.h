/* Commands that run detached in a sandbox and write to its spool, where any mount finds them.
 * docs/jobs.md has the spool's format. A run's ID is never used again, so its logs only ever grow.
 *
 * Functions that take a retry make one attempt, and return -EAGAIN if another may help. All are
 * safe to repeat.
 * Threads: call from any thread. Callbacks run on the caller's. */
#pragma once

#include <e2bfs/base/env_file.h>
#include <e2bfs/e2b/fields.h>
#include <e2bfs/e2b/guest.h>
#include <e2bfs/e2b/process.h>

#define COMMAND_LOGS 2 /* By enum process_output. */

/* Borrows both. */
struct spool {
	struct envd *envd;
	const struct guest *guest;
};

enum command_phase {
	COMMAND_RUNNING,
	COMMAND_EXITED,
	COMMAND_FAILED,
};

struct command_state {
	const char *name; /* Borrowed from the fields. */
	uint64_t run;
	enum command_phase phase;
	int exit_code;
	char why[320]; /* If it failed. */
	bool deleted;  /* It failed, and nothing of it is left in the spool. */
	uint64_t session;
	uint64_t pumps; /* After the end, the logs may grow while there are any. */
	uint64_t sizes[COMMAND_LOGS];
};

/* 1 for a state, 0 at the end of the fields, -EPROTO for one that makes no sense. */
int command_parse_state(struct fields *fields, struct command_state *out);

/* Replaces *states with the fields of every named command. */
int command_list(struct call *call, const struct spool *spool, struct buf *states);

/* The texts as they were written, and what they mean. None has a NUL. */
struct command_inputs {
	const char *cmd, *cwd, *env;
	const char *directory;
	const struct env_file *variables;
};

struct command_start {
	const char *name;
	uint64_t input;  /* 0 for none. */
	uint64_t upload; /* Set by command_upload(). */
};

/* Keeps the inputs out of scripts, which envd logs. */
int command_upload(struct call *call, const struct spool *spool, uint64_t run,
		   const struct command_inputs *inputs, struct command_start *start);
/* Gives the fields cmd, cwd and env, each of which may be that long. */
int command_download_inputs(struct call *call, const struct spool *spool, uint64_t run,
			    size_t limit, struct buf *fields);

struct command_follower {
	uint64_t run;
	const struct command_start
		*start; /* Optional: starts the run, unless that has been done. */
	uint64_t offsets[COMMAND_LOGS];
	bool may_use_inotify;
	/* `state` comes before any of stdout. */
	void (*state)(void *context, const struct command_state *state);
	int (*output)(void *context, enum process_output which, const char *bytes, size_t length);
	void *context;

	/* The result, if `state` was called. Of a run that goes on, the sizes may be behind. */
	struct command_state last;
};

/* Streams the logs from the offsets until the run ends, some seconds have passed, or the output is
 * better taken by command_read_log(). Leaves no process behind if the link holds. */
int command_follow(struct retry *retry, const struct spool *spool,
		   struct command_follower *follower);

/* envd_download() of a log, whatever range->path says. */
int command_read_log(struct retry *retry, const struct spool *spool, uint64_t run,
		     enum process_output which, struct envd_range *range);

/* Delivered once, to all of the command's processes. After its end, -ESRCH unless a child of it
 * still holds an output open. */
int command_signal(struct call *call, const struct spool *spool, uint64_t run, int signal);
/* Deletes the run that has the name, and the run given. -EBUSY if the first is running. */
int command_remove(struct call *call, const struct spool *spool, const char *name, uint64_t run);

/* An input is a row of parts, which may begin before its command does. */
struct input_part {
	uint64_t input, number;
	uint64_t upload; /* Set by command_upload_input(). 0 for the part that ends the input. */
};

int command_upload_input(struct retry *retry, const struct spool *spool, struct input_part *part,
			 const char *bytes, size_t length);
/* -EBUSY, after a wait, if the run that reads them is too many parts behind. `run` may be 0. */
int command_deliver_input(struct retry *retry, const struct spool *spool,
			  const struct input_part *part, uint64_t run);
int command_discard_input(struct call *call, const struct spool *spool, uint64_t input);
