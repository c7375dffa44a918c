/* e2bctl's commands, and what they share. All that it does to a mount goes through the mount's
 * files. Threads: the main one. */
#pragma once

#include <stdio.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>
#include <e2bfs/base/json.h>

#define EXIT_USAGE 2

/* Returns the exit code, or a negative errno with a sentence, which main() prints before it exits
 * with 1. argv[0] is the command's name, and getopt() is ready to start. The mount point is
 * absolute, with no links; NULL for a command that needs none. */
typedef int command_function(struct call *call, const char *mountpoint, int argc, char **argv);

command_function command_batch;
command_function command_build;
command_function command_cancel;
command_function command_code;
command_function command_fork;
command_function command_forward;
command_function command_jobs;
command_function command_kill;
command_function command_list;
command_function command_logs;
command_function command_metrics;
command_function command_pause;
command_function command_resume;
command_function command_run;
command_function command_shell;
command_function command_signal;
command_function command_snapshot;
command_function command_status;
command_function command_templates;
command_function command_unmount;
command_function command_url;
command_function command_watch;

/* For --help. */
extern const char batch_options[], build_options[], watch_options[];
extern const char logs_options[], run_options[], shell_options[];

/* The running command's usage. The texts are borrowed. */
void usage_set(const char *name, const char *arguments, bool takes_mount);
void usage_print(FILE *stream);
/* Prints it on standard error, and returns EXIT_USAGE. */
int usage_error(void);

/* The mount at `chosen`; with NULL that of the working directory, else the user's only one. The
 * caller owns *mountpoint. */
int find_mount(struct call *call, const char *chosen, char **mountpoint);

/* The mount itself, or in an account's the sandbox that we are in. The caller owns it. */
char *sandbox_around(const char *mountpoint);

/* These take a path from the mount's root. Opening gives a descriptor that closes on exec. */
int open_in_mount(struct call *call, const char *mountpoint, const char *path, int flags);
int read_in_mount(struct call *call, const char *mountpoint, const char *path, struct buf *text);

/* status.json. The caller owns *status. */
int read_status(struct call *call, const char *mountpoint, json_object **status);

/* Waits for all changes, and prints each that failed. Returns 0, EXIT_FAILURE if any did, or a
 * negative errno. */
int sync_mount(struct call *call, const char *mountpoint);
