/* The locks that this mount holds in the sandbox (wire/locks.h), and which changes rest on them.
 *
 * A change rests on a lock if it is to the locked file. A lock often guards other files, though, so
 * all changes by a process group rest on the exclusive locks that its members have taken. Such a
 * change carries the lock's era, and the sandbox refuses it if the lock has been lost. */
#pragma once

#include "record.h"

struct holder {
	struct list link;
	uint64_t number;
	struct node *node;    /* Held. */
	struct writer writer; /* Who took its last lock. */
	uint64_t era;         /* 0 until it is granted one. */
	double granted;
	bool may_hold; /* The sandbox may know of it. */
	bool was_exclusive;
	bool lost;
};

struct holders *holders_new(void);
void holders_free(struct holders *holders);

/* NULL if there is none. */
struct holder *holder_find(const struct files *files, uint64_t number);
struct holder *holder_add(struct node *node, uint64_t number);
/* Accepts NULL. */
void holder_remove(struct holder *holder);

/* The sandbox has given its era, in answer to a question that was put at that time. */
void holders_hear_era(struct files *files, uint64_t era, double asked);
/* It is no longer known what they hold. */
void holders_lose_all(struct files *files);
/* Whether any lock is still believed to be held. */
bool holders_hold_any(const struct files *files);

/* The era for a new record to carry, or 0. */
uint64_t holders_era_for(const struct files *files, const struct record *record);
