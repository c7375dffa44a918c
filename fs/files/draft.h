/* What has been written to a file and is not yet in the sandbox. All writers of a node share one.
 *
 * A draft either works in place, or is `replacing`: new content then gathers in a hidden stage (or,
 * while small, in memory) and becomes the file at once when it is published. Writes fill a part.
 * Sealed parts upload side by side, and enter the change queue in their order (parts.c).
 *
 * The first failure ends a draft. Its writers get that error from then on, and later ones start a
 * new draft. */
#pragma once

#include "queue.h"

enum part_kind {
	PART_WRITE,
	PART_APPEND,
	PART_PUBLISH,
};

struct draft {
	struct list link;
	struct node *node; /* Held. */
	unsigned references;
	unsigned authors; /* Open files that have had a hand in it, other than by appending. */
	bool deferred;    /* Its last writer was. */

	bool replacing;
	bool written;      /* Since the replacement began. */
	bool just_created; /* The file is empty and ours, so what comes can still come whole. */
	struct installation installation;
	struct node *stage; /* Held. NULL until there is too much for one record. */

	struct payload filling;
	enum part_kind filling_kind;
	double filling_since;

	struct list parts;          /* Sealed, and not yet in the queue. */
	uint64_t sealed, submitted; /* Counts of parts. */
	uint64_t sealed_before_replacing;
	uint64_t last_change;
	size_t outstanding; /* Bytes that are sealed, and that the file does not have yet. */
	unsigned unsent;    /* Parts that wait for their turn to upload. */
	struct progress progress;

	atomic_bool failed;
	int error;
	char *sentence;
};

/* The node's draft, made if need be, with a reference for the caller. */
struct draft *draft_of(struct node *node);
struct draft *draft_ref(struct draft *draft);

/* These accept NULL. */
void draft_unref(struct draft *draft);
bool draft_has_unqueued_bytes(const struct draft *draft);
bool draft_is_ahead(const struct draft *draft);
bool draft_is_appending(const struct draft *draft);
bool draft_has_failed(const struct draft *draft);
void draft_count_retry(struct draft *draft); /* Needs no lock. */

DEFINE_CLEANUP(struct draft, draft_unref)
#define AUTO_DRAFT AUTO(draft_unrefp) struct draft

/* Empties the file as this mount sees it, and starts on new content. */
void draft_replace(struct draft *draft, enum install how);

/* Takes the lock itself, so that bytes are copied without it. */
int draft_write(struct call *call, struct draft *draft, const char *bytes, size_t size,
		off_t offset, bool append);

/* Sends off all that was written. New content is published too, if there is any, or with `force`
 * even if there is none. */
void draft_close(struct draft *draft, bool force);

/* Waits until all that has been sealed is in the queue, or in the sandbox. */
int draft_await_queue(struct call *call, struct draft *draft);
int draft_await_sandbox(struct call *call, struct draft *draft);

/* Seals what is filling, and waits until all is in the queue, so that a record of the caller's may
 * follow. Gives the file that such a record must work on, borrowed: the stage, or the node. */
int draft_settle(struct call *call, struct draft *draft, struct node **file);
/* Starts a record that calls a function on that file. The caller adds its arguments. */
struct change *draft_change(struct draft *draft, struct node *file, const char *verb,
			    const char *function);

/* A stage is made in the sandbox just before the first record that needs it. */
void draft_make_stage(struct draft *draft, struct node *stage);

/* Tells a caller of the draft's failure, if any. */
int draft_result(struct call *call, struct draft *draft);
void draft_fail(struct draft *draft, int error, const char *sentence);
/* The same, with a sentence made of the path and the cause. */
void draft_fail_writing(struct draft *draft, int error, const char *cause);

/* Removes an unlinked file once it is closed and its last writes are through. Accepts NULL. */
void retire_if_closed(struct node *node);

/* For the queue. */
void draft_change_ended(struct draft *draft, const struct change *change, int result,
			const char *sentence);

/* Sends what has waited long enough. Returns whether any draft still has work. */
bool drafts_tick(struct files *files);
