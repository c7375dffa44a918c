/* One open file's reads, which keep to one version of the file or fail with ESTALE. */
#pragma once

#include "../cache/cache.h"

/* Which version of a file somebody has seen some of. */
struct mark {
	unsigned rewrites, breaks;
	off_t size;
};

/* Reads that follow each other. */
struct pass {
	off_t start, frontier;
	struct mark mark;
	bool delivered, reached_end;
	unsigned edits; /* The node's, at its last delivery. */
	/* The last end that it reached, and how often the file had grown by the time it did. */
	off_t end;
	double ended_at;
	unsigned outrun;
};

struct reader {
	struct list link;
	struct content *content;
	struct node *node;
	struct range *head; /* Held, until the open has found its file. */
	struct mark mark;   /* For the reads that we do not see. */
	struct pass pass;
	double opened_at, asked_at, checked_at;
	pid_t thread; /* That was last seen to use it. */
	bool direct, on_cached_pages, cancelled;
	bool drops_pages; /* The kernel drops the file's pages at its open. */
	bool updates;     /* Its file is open to write too. */
	struct buf unsized;
};

static inline struct mark mark_of(const struct node *node)
{
	return (struct mark){ node->version.rewrites, node->version.breaks, node->status.size };
}

/* `direct` if its reads pass the kernel's pages by; else they may begin `on_cached_pages`. */
struct reader *reader_new(struct node *node, pid_t thread, bool direct, bool on_cached_pages);
/* Accepts NULL. */
void reader_free(struct reader *reader);

/* Whether the file's first bytes need no request. That may have to wait for one under way. */
int head_is_at_hand(struct call *call, struct node *node);
/* Fetches them, and so learns which file and version the open has found. */
void reader_begin(struct reader *reader);
/* Waits until all opens of the node have learnt that. */
int await_opening(struct call *call, struct node *node);

/* The node's changes must have arrived. -EAGAIN if others have come meanwhile. */
ssize_t reader_read(struct call *call, struct reader *reader, char *buffer, size_t size,
		    off_t offset);

/* Whether it is to meet the end that it has just reached, though the file has grown since. A file
 * that grows in every round trip would else have none. */
bool reader_is_owed_an_end(const struct reader *reader);

/* Its reads may be of the present version from now on. */
void reader_catch_up(struct reader *reader);
int fail_as_outdated(struct call *call, const struct node *node);

/* They all go on with the present version, as after a lock has been taken. */
void readers_restart(struct node *node);
/* Returns how many of those at or below the node were in the middle of a file. */
size_t readers_cancel(struct node *within);
