/* What the sandbox sees of this machine's files, as arguments for bubblewrap. */
#pragma once

#include "launch.h"
#include "words.h"

/* The arguments name descriptors, which this leaves open for bubblewrap to inherit. So call it in
 * the process that is about to become bubblewrap. */
int layout_describe(struct call *call, const struct options *options, const char *scratch,
		    struct words *arguments);

/* Searches this process's PATH. The caller owns the result, if any. */
char *find_program(const char *name);
