/* Joins the local terminal to that of a command.
 * Threads: call from the main one, once. It leaves others behind, so the program must then end. */
#pragma once

#include "job.h"

/* Fails, with a sentence that ends in the advice, unless the input is a terminal. */
int terminal_require(struct call *call, const char *advice);
/* That of the local terminal and some more rows, or a usual one. */
int terminal_write_size(struct call *call, const struct local_job *job, unsigned more_rows);

/* Starts the script, or with NULL joins the job that runs, and stays until its end or until the
 * user leaves. That hangs up a job without a name, and ends the program. Returns the exit code. */
int terminal_attend(struct call *call, const struct local_job *job, const struct buf *script);
