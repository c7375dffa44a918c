/* The ranges of a file that have been fetched or are being fetched. Its readers share them, as they
 * do the kernel's pages. A range is good for as long as the node has the same number of edits. */
#pragma once

#include <e2bfs/wire/reads.h>

#include "../cache/cache.h"
#include "../progress.h"

#define MOST_RUNS 4

enum range_state {
	RANGE_FETCHING,
	RANGE_READY,
	RANGE_FAILED,
	RANGE_DROPPED,
};

struct range {
	struct list link;
	struct content *content;
	unsigned references, edits;
	enum range_state state;
	struct extent extent; /* Once it is ready, what there was. */
	size_t charge, consumed;
	bool ahead;     /* Of any read. */
	bool unhurried; /* As in a question. */

	char *bytes;
	int error;
	char *cause;
	struct fetch *fetch;
	/* Its request's. */
	uint64_t pin;
	struct premise premise;
};

struct content {
	struct list link;
	struct node *node; /* Held. */
	unsigned references;
	struct list ranges; /* In the order of their offsets. They never overlap. */
	struct list readers;
	struct progress progress;
	double used;
	double cut_short_at; /* When a read for the kernel's pages last met the end or failed. */
	unsigned reading, fetching_ahead;
	bool counted;

	/* read_ahead.c's: runs of reads that follow each other. */
	struct run {
		off_t start, frontier;
		size_t streak, expected, window;
		double used;
	} runs[MOST_RUNS];
	/* And small reads that go the same way, with gaps. */
	struct trail {
		struct run run;
		unsigned hops, strays;
	} trail;
	void (*on_room)(struct content *content);
};

struct contents *contents_new(void);

/* The node's, made if need be, with a reference for the caller. */
struct content *content_of(struct node *node);
void content_unref(struct content *content);
DEFINE_CLEANUP(struct content, content_unref)

/* The first good range that ends after the offset, or NULL. */
struct range *range_from(struct content *content, off_t offset);
/* The content keeps it; it is not held. Its place must be free. It takes over the charge. */
struct range *range_new(struct content *content, struct extent extent, size_t charge);
void range_drop(struct range *range);
void range_unref(struct range *range);
DEFINE_CLEANUP(struct range, range_unref)
void content_clear(struct content *content);

static inline off_t range_end(const struct range *range)
{
	return range->extent.offset + (off_t)range->extent.length;
}

/* Fetches new ranges, of any files, with one request in the background. If the first one's pin is
 * unbound, this binds it. */
void fetch_ranges(struct range **ranges, size_t count);

/* Reads on this thread, and keeps nothing. With no length it gives the status of an open file, and
 * settles whether that has only grown. */
int content_read(struct call *call, struct node *node, struct extent extent, struct buf *out);
int content_verify(struct call *call, struct node *node);
/* Verifies until a file that is suspect has grown again, or has had its time to. */
int content_prove(struct call *call, struct node *node);
/* Reads a file that has no node. */
int read_file(struct call *call, struct files *files, const struct file_ref *file,
	      struct extent extent, struct buf *out);

bool content_is_busy(const struct content *content);
size_t contents_count_busy(const struct files *files);
void contents_describe(const struct files *files, const char *prefix, json_object *array);
/* Visits those at or below a node. */
size_t contents_each(struct node *within, size_t (*visit)(struct content *content));
/* Drops what has lain idle, or with `all` everything. Returns whether anything is left. */
bool contents_tick(struct files *files, bool all);
