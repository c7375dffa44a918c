/* What is asked of a sandbox about its commands. wire/commands.h says what each request does.
 * Functions that take a retry make one attempt, and return -EAGAIN if another may help. All are
 * safe to repeat.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/files/sandbox.h>
#include <e2bfs/wire/commands.h>

/* retry_again(), for work that must outlast any outage or pause. *setbacks, at first 0, counts
 * other errors, of which a few in a row are borne too. */
bool command_persist(struct retry *retry, unsigned *setbacks, int *result);

/* Higher than the last, and than any that an earlier directory of this mount has used. */
uint64_t next_number(uint64_t last);

/* The name is optional. The answer's body has the entries. */
int command_list(struct call *call, struct sandbox *sandbox, const char *name, bool *whole,
		 struct answer *answer);
int command_remove(struct call *call, struct sandbox *sandbox, struct command_removal removal);
int command_send_signal(struct call *call, struct sandbox *sandbox, uint64_t run, int signal);
int command_resize(struct call *call, struct sandbox *sandbox, struct command_resize resize);

int command_send_input(struct retry *retry, struct sandbox *sandbox, struct command_input input,
		       struct iovec bytes);
int command_discard_input(struct call *call, struct sandbox *sandbox, uint64_t input);
/* Gives the offset up to which the terminal has them. */
int64_t command_send_keys(struct retry *retry, struct sandbox *sandbox, struct command_keys keys);

/* envd_download() of a file in a run's directory, whatever range->path says. */
int command_download(struct retry *retry, struct sandbox *sandbox, uint64_t run, const char *file,
		     struct envd_range *range);
/* The same for a log, which comes packed while that is quicker. The range must have take(). */
int command_download_log(struct retry *retry, struct sandbox *sandbox, uint64_t run,
			 enum command_log_name log, struct envd_range *range);
