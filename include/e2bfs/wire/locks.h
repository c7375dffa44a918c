/* Requests for flock(2) and fcntl(2) locks.
 *
 * A holder is one owner's locks of one family on one file. The guest keeps the file open for each,
 * so its kernel judges between holders, other mounts and the sandbox's own programs alike. A lock
 * is taken by a request, and given up by a change (CHANGE_UNLOCK), behind the writes that it
 * guarded.
 *
 * All locks are lost at once, when the guest dies or has not heard from e2bfs for LOCK_LEASE. That
 * ends an era. A request or a change that carries an era which has ended fails with ENOLCK.
 *
 * Threads: these are plain values. Texts are borrowed. */
#pragma once

#include <e2bfs/wire/files.h>

/* In seconds. */
#define LOCK_LEASE 15.0
#define LONGEST_LOCK_WAIT 5.0

enum lock_strength {
	STRENGTH_NONE,
	STRENGTH_SHARED,
	STRENGTH_EXCLUSIVE,
	STRENGTHS,
};

struct lock_range {
	enum lock_strength strength;
	off_t first, last;
};

#define WHOLE_FILE(strength) ((struct lock_range){ strength, 0, INT64_MAX })

enum lock_manner {
	MANNER_TEST, /* Takes nothing. Not for flock. */
	MANNER_TRY,
	MANNER_WAIT, /* For LONGEST_LOCK_WAIT at most. */
	MANNERS,
};

/* REQUEST_LOCK. One that e2bfs has given up may have taken its lock, but does not take it after a
 * later CHANGE_UNLOCK. */
struct lock_request {
	struct file_ref file;
	uint64_t holder; /* Numbers are never used again. */
	uint64_t era;    /* In which the holder got what it has, or 0. */
	bool is_flock;
	enum lock_manner manner;
	struct lock_range range;
};

/* The reply's head. */
struct lock_reply {
	uint64_t era;
	/* With STRENGTH_NONE if there is none. Only a test tells more than that. */
	struct lock_range obstacle;
	struct sighting sighting; /* Of the file, once a lock has been granted. */
};

/* REQUEST_LOCK_ERA has no arguments, and the reply's head is the era. Like any request, it renews
 * the lease. */

/* CHANGE_UNLOCK weakens a range to that strength, or ends the holder. It never fails. */
struct unlock {
	uint64_t holder;
	bool ends;
	struct lock_range range;
};

void wire_lock_request(struct wire *wire, struct lock_request *request);
void wire_lock_reply(struct wire *wire, struct lock_reply *reply);
void wire_unlock(struct wire *wire, struct unlock *unlock);
