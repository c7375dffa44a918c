/* Reading a command's options, and answering.
 * Threads: the main one. */
#pragma once

#include <getopt.h>

#include <e2bfs/base/call.h>

/* getopt_long(), with one sentence for a bad option, after which it gives '?'. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);
/* The same, and sets *index to the place of a long option. */
int next_option_at(int argc, char **argv, const char *letters, const struct option *options,
		   int *index);

/* Prints the call's sentence, and returns EXIT_USAGE. */
int bad_usage(const struct call *call);

/* Writes to standard output, and fails if that does. */
int print_output(struct call *call, const char *text);
