/* The directories that this process has in the sandbox. One process serves one mount.
 * Threads: read-only once chosen. */
#pragma once

#include <sys/resource.h>

#include <e2bfs/base/call.h>
#include <e2bfs/wire/mail.h>

struct premises {
	const char *mount_id;
	/* The user's own, shared by all mounts, with its format's version in its name. It is
	 * missing if the disk was full or has been cleaned: see make_private(). */
	char *spool;
	/* This mount's: in memory where that can be had, and in the spool. The second may be NULL.
	 */
	char *mailboxes[MOST_MAILBOXES];
	/* The one of those that lasts longest. */
	const char *records;
	rlim_t open_files; /* The limit that it was started with, which commands get. */
};

/* Borrows the ID. */
int premises_choose(struct call *call, const char *mount_id, struct premises *out);
void premises_free(struct premises *premises);

/* Makes a directory at or below a spool, and sees that nobody else has planted its parents. */
int make_private(const char *path);

/* Visits each directory in which any mount of this user may have its mailbox. */
void each_mounts_directory(void (*visit)(void *context, const char *path), void *context);

/* Like rm -rf. */
void remove_tree(const char *path);
