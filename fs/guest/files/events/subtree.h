/* Watches a directory and all below it, or one file, and keeps a journal with paths for names.
 * Other kinds of filesystem than local disks are left out.
 * Threads: it has no lock. */
#pragma once

#include "journal.h"

struct subtree;

/* The errors are those of REQUEST_WATCH. */
int subtree_open(const char *path, struct subtree **out);
/* Accepts NULL. */
void subtree_close(struct subtree *subtree);

/* Brings the journal up to date. After a failure it hears no more. */
int subtree_update(struct subtree *subtree);
struct journal *subtree_journal(struct subtree *subtree);
/* For notifier_await(). */
int subtree_notifier(const struct subtree *subtree);
