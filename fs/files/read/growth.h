/* Telling the kernel that a file has grown.
 *
 * Given a larger size, the kernel takes it before it drops its pages, and another's read in between
 * would take the zeros that pad the last for growth. So if there are other readers, the pages are
 * dropped first.
 *
 * Threads: with the engine's lock, which these let go of for that. The kernel makes them wait for
 * the reads of those pages, whatever signal the caller gets. So they are not for a call that has
 * pages locked, nor for a truncation. */
#pragma once

#include "reader.h"

/* For a write, which raises the size itself. */
void clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size);
/* The same for a reply with a status. The kernel will then ignore that, so this raises the size.
 * Returns whether it let go of the lock. */
bool tell_growth(struct call *call, struct node *node, off_t size);

/* That, and await_readers(). */
int prepare_pages(struct call *call, struct node *node);
