/* Keeping reads of the kernel's pages to one version of a file.
 *
 * Most reads never come here, since the kernel has the pages. So while a reader is behind the
 * file's version, the kernel gets no lease on its status, and asks reader_check() before each. */
#pragma once

#include "reader.h"

int reader_check(struct call *call, struct reader *reader);
/* Whether the kernel, which asks before a read, is to keep the size that it has. */
bool reader_keeps_its_end(struct call *call, struct reader *reader);

/* A new status changes the size and the pages under any read that the kernel has let through. So it
 * is not to be told until we know whether the file has only grown; and if not, until such reads are
 * over. */
bool readers_are_ready(const struct call *call, const struct node *node);
int await_readers(struct call *call, struct node *node);

/* Given a larger size, the kernel takes it before it drops its pages, and another's read in between
 * would take the zeros that pad the last for growth. So if there are other readers, these two drop
 * the pages first, and let go of the lock; they return whether they did. They are not for a call
 * that has pages locked, nor for a truncation.
 *
 * The first is for a write, which raises the size itself. The second is for a reply with a status,
 * which the kernel will then ignore, so it raises the size too. */
bool clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size);
bool tell_growth(struct call *call, struct node *node, off_t size);
/* That, and await_readers(). */
int prepare_pages(struct call *call, struct node *node);

/* Whether the caller has read the file to what was then its end, and more has come since. */
bool follower_is_behind(struct call *call, struct node *node);
