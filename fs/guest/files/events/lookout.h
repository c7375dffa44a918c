/* Watches the directories that e2bfs has been told of, and keeps a journal of what others do there.
 * Those that were used least lately are let go, so that most of the user's watches stay the user's.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <e2bfs/wire/changes.h>

#include "journal.h"

struct lookout;

/* Where there is no inotify to be had, it hears nothing. */
struct lookout *lookout_new(void);
void lookout_free(struct lookout *lookout);

enum interest {
	INTEREST_GLIMPSED,  /* It is an entry of another. */
	INTEREST_ENTERED,   /* e2bfs has asked what is in it, or has made it. */
	INTEREST_FAVOURITE, /* It stays until lookout_forget_favourites(). */
};

/* Watches what has that name, or with "" the descriptor, if it is a local directory with this
 * status. Returns whether it does. */
bool lookout_watch(struct lookout *lookout, int fd, const char *name,
		   const struct file_status *status, enum interest interest);
void lookout_forget_favourites(struct lookout *lookout);
bool lookout_has_entered(struct lookout *lookout, const struct file_id *directory);

/* What happens to a change's names between these two is the mount's own doing. One at a time. */
void lookout_begin_change(struct lookout *lookout);
void lookout_end_change(struct lookout *lookout, const struct change *change);

/* Waits a moment for something to happen. */
void lookout_await(struct lookout *lookout);
/* Brings the journal up to date, and lends it to read(), under the lock. */
void lookout_read(struct lookout *lookout, void (*read)(void *context, struct journal *journal),
		  void *context);
