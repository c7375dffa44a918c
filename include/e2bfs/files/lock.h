/* What a program asks of flock(2) or fcntl(2). Plain values. */
#pragma once

#include <e2bfs/wire/locks.h>

struct lock {
	/* Stands for one owner's locks of one family on one file, until a `struct unlock` ends it.
	 * Numbers are never used again. */
	uint64_t holder;
	bool is_flock;
	enum lock_manner manner; /* MANNER_WAIT has no limit here. */
	/* A test replaces it with what is in the way, which may have STRENGTH_NONE. Any other
	 * leaves STRENGTH_NONE if the file exists only here, and so the caller must judge. */
	struct lock_range range;
};
