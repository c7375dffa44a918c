/* How far one transfer has come.
 * Threads: the tally may be raised without the lock. */
#pragma once

#include "engine.h"

struct progress {
	struct tally tally;
	struct {
		double when;
		uint64_t bytes;
	} older, newer;
};

void progress_start(struct progress *progress);
/* Keeps the rate to the last few seconds. */
void progress_tick(struct progress *progress);

/* Appends an object for status.json. A negative total is unknown. */
void progress_describe(const struct progress *progress, const char *prefix, const char *path,
		       const char *direction, off_t total, json_object *array);
