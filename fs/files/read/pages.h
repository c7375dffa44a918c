/* Keeping reads of the kernel's pages to one version of a file.
 *
 * Most reads never come here, since the kernel has the pages. So while a reader is behind the
 * file's version, the kernel gets no lease on its status, and asks reader_check() before each. */
#pragma once

#include "reader.h"

/* Seconds that a read has to get through the kernel's pages, if its thread is asleep or is not. */
#define SHORTEST_GRACE 0.01
#define LONGEST_GRACE 0.5
#define GRACE_STEP 0.002

/* Whether it reads through the kernel's pages, and on another thread than the caller. */
bool is_another_on_pages(const struct call *call, const struct reader *reader);
/* Whether it may be in a read, or taking a reply, and need nothing more of us for that. */
bool thread_is_astir(pid_t thread);

int reader_check(struct call *call, struct reader *reader);
/* Whether it, the kernel and the node all have one version, apart from the sandbox's appends. */
bool reader_has_what_was_told(const struct reader *reader);
/* Whether the kernel, which asks before a read, is to keep the size that it has. */
bool reader_keeps_its_end(struct call *call, struct reader *reader);

/* A new status changes the size and the pages under any read that the kernel has let through. So it
 * is not to be told until we know whether the file has only grown; and if not, until such reads are
 * over. */
bool readers_are_ready(const struct call *call, const struct node *node);
int await_readers(struct call *call, struct node *node);

/* Whether the caller has read the file to what was then its end, and more has come since. */
bool follower_is_behind(struct call *call, struct node *node);
