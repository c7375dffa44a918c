/* What has been written to a file and is not yet in the sandbox. All writers of a node share one.
 *
 *   EDITING --> REPLACING --> PUBLISHING --> EDITING        any --> FAILED
 *
 * While it is editing, writes go in place, through the queue. While it is replacing, new content
 * gathers in memory or in a stage, and it is publishing until the last of that has left and the
 * change that installs it is queued. The first failure ends a draft: its writers get that error
 * from then on, and later ones start a new draft. */
#pragma once

#include "../queue/queue.h"
#include "stage.h"

enum draft_state {
	DRAFT_EDITING,
	DRAFT_REPLACING,
	DRAFT_PUBLISHING,
	DRAFT_FAILED,
};

struct draft {
	struct list link;
	struct node *node; /* Held, and pinned. */
	unsigned references;
	enum draft_state state;
	struct sponsor sponsor;
	struct writer writer; /* The last. */
	unsigned authors;     /* Open files that have had a hand in it, other than by appending. */

	/* Of the new content. */
	enum install install;
	struct attribute_change attributes;
	struct stage *stage; /* NULL until there is too much for one change. */
	bool written;
	bool just_created; /* The file is empty and ours, so what comes can still come whole. */
	bool harmless;     /* It replaces only that emptiness. */
	bool kept;         /* The file has no name, so it stays here for those who have it open. */

	struct payload filling;
	bool appending;
	double filling_since;
	size_t queued_bytes;
	uint64_t last_change;

	bool awaited; /* By a caller to whom a failure is an ordinary answer. */
	int error;
	char *sentence;
};

struct drafts {
	struct list all;
};

/* The node's draft, made if need be, with a reference for the caller. The node must be pinned. */
struct draft *draft_of(struct node *node);
/* Both accept NULL. */
struct draft *draft_ref(struct draft *draft);
void draft_unref(struct draft *draft);
DEFINE_CLEANUP(struct draft, draft_unref)
#define AUTO_DRAFT AUTO(draft_unrefp) __attribute__((unused)) struct draft

/* Accepts NULL. */
static inline bool draft_is(const struct draft *draft, enum draft_state state)
{
	return draft && draft->state == state;
}

/* Tells a caller of the draft's failure, if any. */
int draft_result(struct call *call, struct draft *draft);
void draft_fail(struct draft *draft, int error, const char *sentence);
void draft_fail_writing(struct draft *draft, int error, const char *cause);

/* Waits until it is not publishing. All that was closed before is then in the queue. */
int draft_await_turn(struct call *call, struct draft *draft);
int draft_await_sandbox(struct call *call, struct draft *draft);

/* Empties the file as this mount sees it, and starts on new content. It must be its turn. */
void draft_replace(struct draft *draft, enum install how);
/* The same if it has just made the file, and that is still empty. */
void draft_replace_if_new(struct draft *draft);

/* Tells the node whether it is ahead, after bytes have come or gone. */
void draft_note_lead(const struct draft *draft);
/* Whether the new content is one short run, which can go with its publication. */
bool draft_can_be_carried(const struct draft *draft);
/* Sends what has gathered, to the file or to the stage. */
void draft_seal(struct draft *draft);

/* Sends off all that was written. New content is published too, if there is any, or with `force`
 * even if there is none. */
void draft_close(struct draft *draft, bool force);

/* For the last close of its file. Accepts NULL. */
void draft_abandon(struct draft *draft);

/* Waits until a change of the caller's may follow all that was written. That must be made with
 * draft_record(), and before the lock is let go. */
int draft_settle(struct call *call, struct draft *draft);
/* Where the bytes are: the stage, or the file. */
struct address draft_address(struct draft *draft);
struct record *draft_record(struct draft *draft, struct change *change);
/* Makes the record's failure the draft's. Submit it at once. */
void draft_sponsor(struct draft *draft, struct record *record);
