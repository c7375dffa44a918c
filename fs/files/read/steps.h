/* Telling the kernel of a change in steps, where one reply would not be safe: its pages are
 * dropped, and then its size is raised by storing the file's last byte. The kernel ignores the
 * reply to a question that either step has crossed.
 *
 * Growth needs that if there are other readers. Given a larger size, the kernel takes it before it
 * drops its pages, and a read in between would take the zeros that pad the last for growth.
 * A rewrite needs it if the kernel may ignore the reply anyway, and so keep the old pages.
 *
 * Threads: with the engine's lock, which these let go of for that. The kernel makes them wait for
 * the reads of those pages, whatever signal the caller gets. So they are not for a call that has
 * pages locked, nor for a truncation. */
#pragma once

#include "reader.h"

/* For a write, which raises the size itself. */
void clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size);
/* For a reply with that size. Returns whether it let go of the lock. */
bool tell_growth(struct call *call, struct node *node, off_t size);
/* For a call whose reply has no status. It does nothing unless the readers are ready. */
void tell_rewrite(struct call *call, struct node *node);

/* All that must come before a reply with the present status. `asker` is the reader that the reply
 * will let through to the pages, or NULL. */
int prepare_pages(struct call *call, struct node *node, struct reader *asker);
