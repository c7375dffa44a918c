/* Changing a sandbox's state. A member has one order at a time, on a thread of its own, so that a
 * caller who leaves never cuts one short.
 * Threads: call from any thread. */
#pragma once

#include "member.h"

/* These wait for the order's end, and take the member's lock. */
int order_pause(struct call *call, struct member *member);
int order_resume(struct call *call, struct member *member);
int order_kill(struct call *call, struct member *member);
/* Gets the tokens that only a connect tells, for a sandbox just seen running. */
int order_tokens(struct call *call, struct member *member);
/* A create or a resume asks for an hour at most. This asks for the rest of -o timeout, which cannot
 * be left to the keeper: whoever wants that much may unmount at once, or close the laptop. */
int order_long_timeout(struct call *call, struct member *member);

/* These only begin, hold the link until they end, and log a failure. They need a connected member,
 * its lock, and that nobody talks. */

/* Resumes for -o wake. */
void order_begin_wake(struct member *member);
/* Pauses and resumes, which starts a new run. */
void order_begin_rollover(struct member *member);
