/* Runs and their names in the spool, version 1, whichever release has made them.
 * Threads: call from any thread, and any process. */
#pragma once

#include <e2bfs/wire/commands.h>

/* A record is made of this many blanks at first, so that a full disk cannot prevent it. */
#define RECORD_SIZE 256

/* The caller owns these. */
char *run_path(const char *spool, uint64_t run, const char *file);
char *input_path(const char *spool, uint64_t input);

/* As open(2). */
int run_open_log(const char *spool, uint64_t run, enum command_log_name log);
void run_read_state(const char *spool, uint64_t run, struct command_state *out);
/* Fills in the report's tails from the offsets on, but for those longer than the limit. The buffers
 * hold them. Returns whether none was left out. */
bool run_read_tails(const char *spool, const uint64_t offsets[COMMAND_LOGS], size_t limit,
		    struct buf buffers[COMMAND_LOGS], struct command_report *report);

int run_signal(const char *spool, const struct command_signal *signal);
void run_remove(const char *spool, uint64_t run);

/* 0 if there is none. */
uint64_t run_named(const char *spool, const char *name);
/* Gives the name to the run, or to none, and removes the run that had it. -EBUSY if that runs. */
int name_give(const char *spool, const char *name, uint64_t run);
