/* What somebody who joins a terminal is shown first. Threads: call from any thread. */
#pragma once

#include "job.h"

/* Prints the end of the job's stdout, and moves `follow`, which reads that log, past it. If the
 * sandbox no longer keeps that part, it is -ENODATA. */
int replay_recent(const struct local_job *job, int follow);
