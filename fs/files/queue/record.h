/* A record is one change on its way to the sandbox, with the nodes that expect its outcome. */
#pragma once

#include <e2bfs/wire/changes.h>

#include "../cache/cache.h"
#include "../progress.h"
#include "failures.h"
#include "payload.h"

#define MOST_NAMES 2

/*  NEW --> WAITING <--> SENT
 *   ^         |          |
 *   |         v          |
 *   +------ ENDED <------+     Only housekeeping is submitted again. */
enum record_state {
	RECORD_NEW,
	RECORD_WAITING,
	RECORD_SENT,
	RECORD_ENDED,
};

struct record;

/* Something whose records fail together, and which answers for their failure. */
struct sponsor {
	/* `sentence` is NULL unless the result is negative. */
	void (*ended)(struct sponsor *sponsor, const struct record *record, int result,
		      const char *sentence);
	bool failed;
	struct progress progress;
};

struct record {
	enum change_kind kind;
	struct buf encoded;
	char *path; /* For a sentence. */

	/* For the maker to set. The record takes the payload and the references. */
	struct payload payload;
	struct node *subject;           /* The file that the outcome describes. */
	struct node *twin;              /* Another name of that file. */
	struct node *names[MOST_NAMES]; /* Those that it places, or leaves absent. */
	struct node *directories[2];    /* In the order of the outcome's. */
	struct writer writer;
	struct sponsor *sponsor;
	struct stage *stage; /* That it publishes. It is the sponsor's to let go. */
	bool destroys;       /* What was there before cannot be had back. */
	bool housekeeping;   /* Its failure is nobody's concern. */
	bool affects_links;

	/* The queue's own. */
	struct list link;
	enum record_state state;
	uint64_t number;
	uint64_t era; /* Of the locks on which it rests, or 0. An unlock brings its own. */
	double submitted;
	struct waiter *waiter;
	bool withheld;
};

/* Encodes the change at once. `about` is the node for whose path the sentence is, or NULL. */
struct record *record_new(struct change *change, const struct node *about);
/* A change to the node's own file, whose address is filled in. */
struct record *record_of(struct change *change, struct node *subject);
void record_free(struct record *record);

void record_transition(struct record *record, enum record_state state);

/* Between these two, its nodes are ahead of the sandbox. `outcome` is NULL after a failure. */
void record_begin(struct record *record);
void record_end(struct record *record, const struct outcome *outcome, double asked);

/* What the outcome should tell, if the record is sent now. */
unsigned record_reports(const struct record *record);
/* The errno for a user, from the guest's. */
int record_error(const struct record *record, int error);
/* The caller owns it. */
char *record_sentence(const struct record *record, const char *cause);
