/* The ranges of a file that one owner has locked. Zero is none.
 * Threads: they belong to one thread at a time. */
#pragma once

#include <e2bfs/base/buf.h>
#include <e2bfs/wire/locks.h>

struct lock_ranges {
	struct buf sorted; /* None overlap, and neighbours differ in strength. */
};

void lock_ranges_free(struct lock_ranges *ranges);

static inline bool lock_ranges_empty(const struct lock_ranges *ranges)
{
	return ranges->sorted.length == 0;
}

/* Gives the range its strength, which may be STRENGTH_NONE. */
void lock_ranges_set(struct lock_ranges *ranges, struct lock_range range);

/* The first that keeps another owner from that lock, or NULL. Borrowed until the next change. */
const struct lock_range *lock_ranges_obstacle(const struct lock_ranges *ranges,
					      struct lock_range wanted);

/* The first part of the range that is held less strongly than it says, with the strength that it
 * has. False if there is none. */
bool lock_ranges_lack(const struct lock_ranges *ranges, struct lock_range range,
		      struct lock_range *out);
