/* A plan, as lines for the log.
 * Threads: call from any thread. */
#pragma once

#include "plan.h"
#include "report.h"

/* The files that were read, each setting with where it came from, and the remarks. */
void preview_settings(struct report *report, const struct plan *plan);

/* Each step, and the files of each COPY. The parcels must have been measured. */
void preview_steps(struct report *report, const struct plan *plan);
