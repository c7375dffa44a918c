/* Takes in what envd writes to the inboxes, and puts the pieces of a request together.
 *
 * A piece is a file, which counts once it has the length that its envelope states, or one of the
 * FIFOs that are kept ready, so that a large write goes straight to its file. Each name is used
 * once: the handler of an upload that was cut may write at any later time.
 *
 * Threads: one thread at a time. */
#pragma once

#include <poll.h>

#include "premises.h"

#define READY_PIPES 12
#define INBOX_DESCRIPTORS (1 + 2 * READY_PIPES)

struct inbox;

struct inbox_hooks {
	/* Takes a file or a pipe from which to read an envelope, and then the whole request. */
	void (*deliver)(void *context, int fd);
	bool (*is_dead)(void *context, uint64_t id);
	void *context;
};

/* Borrows the premises. */
int inbox_new(struct call *call, const struct premises *premises, struct inbox_hooks hooks,
	      struct inbox **out);
void inbox_free(struct inbox *inbox);

/* Fills in what to wait for; places that are not needed get -1. */
void inbox_prepare(struct inbox *inbox, struct pollfd descriptors[INBOX_DESCRIPTORS]);
/* Returns whether anything has come. */
bool inbox_collect(struct inbox *inbox, const struct pollfd descriptors[INBOX_DESCRIPTORS]);
/* Makes the inboxes again if they were removed, and looks through them. The result is the same. */
bool inbox_search(struct inbox *inbox);
