/* The change queue. Every change to the sandbox's files is a record here, and they are applied in
 * order, each exactly once. A sender turns the waiting records into batches (batch.h).
 *
 * A record names its files by the paths that they have when it is submitted. That is sound because
 * the cache already shows every earlier record's effect on names, except where it says `moving`. */
#pragma once

#include "payload.h"

enum install {
	INSTALL_NEW,  /* Nothing may have the name. */
	INSTALL_OVER, /* Whatever has the name is replaced, as by a rename. */
	INSTALL_KEEP, /* New content for an old file, which keeps its mode, owner and links. */
};

/* How new content is to become a file. */
struct installation {
	enum install how;
	bool may_exist; /* With INSTALL_NEW: a file that came meanwhile gets the content. */
	/* The mode and mtime always count; the others only if their field is set. */
	struct attribute_change attributes;
};

/* A caller that waits for a record. */
struct waiter {
	/* Optional: runs on success, before any other thread can see that. */
	void (*apply)(void *context);
	void *context;

	struct call *call;
	bool done;
	int result;
};

struct change {
	struct list link;
	uint64_t number;
	double touched;

	const char *verb; /* With the path, for a sentence: "cannot VERB PATH". */
	char *path;
	/* A call of a guest function; or, for a small file that comes whole, how to install it. */
	struct buf step;
	bool is_put;
	struct installation put;

	struct payload payload;
	char *pieces; /* If the payload is in the spool already. It is kept in case it is lost. */
	struct buf litter; /* To remove afterwards, however it ends; each path ended by a NUL. */

	/* All held, and optional. Their status is fetched along with the result. */
	struct node *subject, *other;
	struct node *directories[2];
	char *new_path; /* Where a subject that is `moving` will be. */
	bool places;    /* It gives the subject its place. */
	bool destroys;  /* A rename or removal. */
	bool affects_links;

	bool repeatable;     /* Running it again after the records behind it would do no harm. */
	bool quiet;          /* Housekeeping, whose failure is nobody's concern. */
	struct draft *draft; /* Optional, and held. They fail together. */

	/* The queue's own. */
	struct waiter *waiter;
	bool taken, abandoned, withheld, alone, again;
	unsigned resends;
};

/* Takes the path. */
struct change *change_new(const char *verb, char *path);
/* A change to that node, which is then its subject. */
struct change *change_of(const char *verb, struct node *subject);
void change_free(struct change *change);

/* Whether it is to fail without being sent. */
bool change_is_doomed(const struct change *change);

/* Adds the OWNER MODE ATIME MTIME arguments of the guest's functions. */
void add_attribute_arguments(struct buf *step, const struct attribute_change *attributes);
void add_installation_arguments(struct buf *step, const struct installation *installation);

/* Takes the change and returns its number. A failure goes to its draft, or else to the failures. */
uint64_t queue_submit(struct files *files, struct change *change);
/* Takes the change and waits for its result. If the call gives up, the change goes on. */
int queue_run(struct call *call, struct files *files, struct change *change, struct waiter *waiter);
/* queue_submit() for a deferred call, else queue_run(). */
int queue_deliver(struct call *call, struct files *files, struct change *change);

/* Fails if no change could arrive, and holds a deferred call back while the queue is long. */
int queue_admit(struct call *call, struct files *files);
/* Sends the changes up to that number without waiting for more to join them. */
void queue_hurry(struct files *files, uint64_t number);
int queue_await(struct call *call, struct files *files, uint64_t number);

/* A deferred change has failed. A rename or removal behind it may rest on it, as when mv copies and
 * then unlinks, so the deferred records from the first of those on are not tried. */
void queue_withhold(struct files *files);

/* The last record, if it puts that node and can still be amended. */
struct change *queue_amendable_put(struct node *node);

/* Has the paths removed with the next batch. Those without a slash are among the parts. */
void queue_keep_litter(struct files *files, const struct buf *paths);

/* The same, and sees to it that a batch goes soon if there is any litter. */
void queue_add_litter(struct files *files, const struct buf *paths);

/* Removes what an outage has left, once that is over. Returns whether there is still any. */
bool queue_tick(struct files *files);
