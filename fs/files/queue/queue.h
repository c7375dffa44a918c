/* The change queue. Every change to the sandbox's files is a record here, and they are applied in
 * order, each exactly once. The cache shows a record's effect from when it is submitted.
 *
 * Records are numbered from 1. They leave in flights, several at a time. After a failure the
 * sandbox tries nothing more, so what was behind it can still be withheld. */
#pragma once

#include "record.h"

struct queue *queue_new(void);
void queue_free(struct queue *queue);

/* Takes the record and returns its number. A failure goes to its sponsor, or else to the failures.
 */
uint64_t queue_submit(struct files *files, struct record *record);
/* The same for housekeeping, which is kept through an outage. */
uint64_t queue_submit_chore(struct files *files, struct record *record);
/* Takes the record and waits for its result. If the call gives up, the change goes on. */
int queue_run(struct call *call, struct files *files, struct record *record);
/* queue_submit() for a deferred call, else queue_run(). Both are on the caller's behalf. */
int queue_deliver(struct call *call, struct files *files, struct record *record);

/* Fails if no change could arrive, and holds a deferred call back while the queue is long. */
int queue_admit(struct call *call, struct files *files);
/* The same for a change that destroys something. */
int queue_admit_destruction(struct call *call, struct files *files);

/* Sends the records up to that number without waiting for more to join them. */
void queue_hurry(struct files *files, uint64_t number);
int queue_await(struct call *call, struct files *files, uint64_t number);

uint64_t queue_last(const struct files *files);
uint64_t queue_last_wanted(const struct files *files); /* That is not housekeeping. */
/* The last that may alter the node, through any of its file's names. */
uint64_t queue_last_for(const struct node *node);
bool queue_has_done(const struct files *files, uint64_t number);
size_t queue_length(const struct files *files);
size_t queue_pending(const struct files *files); /* 0 if all that is left is housekeeping. */

/* A deferred change has failed. A destructive one behind it may rest on it, as when mv copies and
 * then unlinks, so that writer's records from the first of those on are not tried. */
void queue_withhold(struct files *files, struct writer writer);

/* Sends what has waited long enough. Returns whether anything still waits. */
bool queue_tick(struct files *files);
