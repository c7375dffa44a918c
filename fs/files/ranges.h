/* The ranges of a file that one reader has fetched or is fetching, side by side. */
#pragma once

#include "progress.h"

struct range {
	struct list link;
	struct ranges *ranges;
	unsigned references;
	/* Its worker owns this until `done`. */
	struct envd_range wire;
	size_t reported;

	bool ahead, charged;
	bool done, resumed;
	atomic_bool dropped;
	int error;
	char *cause;

	/* For the reader, which must know that all it delivers is from one version. */
	bool alone;                /* Nothing else has to agree with it. */
	bool being_looked, looked; /* See ranges_look(). */
	bool confirmed;            /* The file was then still the same. */
	size_t consumed;
};

struct ranges {
	struct node *node; /* Held. */
	unsigned references;
	struct list list; /* In the order of their offsets. They never overlap. */
	struct progress progress;

	/* What to fetch ahead, as places become free. */
	off_t ahead_from, ahead_to;
	unsigned running_ahead;
	bool looking;
	atomic_bool closed;
};

struct ranges *ranges_new(struct node *node);
/* Never waits: fetches that are under way end in the background. */
void ranges_close(struct ranges *ranges);

/* The range that has or will have that byte, started now if need be, up to `end` at most. The
 * caller gets a reference. */
struct range *ranges_demand(struct ranges *ranges, off_t offset, off_t end);
void ranges_read_ahead(struct ranges *ranges, off_t from, off_t to);

/* A reply gives the file's size and its time in whole seconds, which misses quick rewrites. So this
 * fetches the file's status after ranges have come, once for all that have. */
int ranges_look(struct call *call, struct ranges *ranges);

/* Drops those that lie outside the span, unless somebody waits for them; or all of them. */
void ranges_trim(struct ranges *ranges, off_t from, off_t to);
void ranges_clear(struct ranges *ranges);

void range_drop(struct range *range);
void range_unref(struct range *range);
DEFINE_CLEANUP(struct range, range_unref)

/* Fills the range from wherever the file is by now, on this thread, resuming as often as it takes.
 * Returns the number of retries. `progress` may be NULL. */
int download(struct call *call, struct node *file, struct envd_range *wire,
	     struct progress *progress);
