/* Taking the sandbox's events into the cache. */
#pragma once

#include <e2bfs/wire/events.h>

#include "rumours.h"

struct news {
	struct files *files;
	double asked; /* When the request was made that has brought it. */
	/* It is from a time when nobody listened, so only moves of directories are told on. */
	bool is_old;
	struct buf rumours;
	bool overflowed; /* Some directory has a new `missed_at`. */
};

/* Not for an overflow of all directories. */
void take_event(struct news *news, const struct event *event);
