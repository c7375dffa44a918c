/* The filesystem's side of a replay. The replaying thread's requests are answered from the echo
 * that it is acting out, and none that could change anything reaches the tree.
 *
 * Every answer is valid for no time, so the kernel asks again before anybody else relies on it.
 *
 * Threads: the replaying thread calls these between its system calls. The lock is taken before the
 * engine's. */
#pragma once

#include <e2bfs/item/echo.h>

#include "layer.h"

/* In the mount's root, and only for the replaying thread: where moves from or to nowhere end. */
#define ELSEWHERE ".elsewhere"

struct pretence *pretence_new(void);
void pretence_free(struct pretence *pretence);

/* Call this last, as it puts itself before the other operations. */
void add_pretence(struct pretence *pretence, struct fuse_lowlevel_ops *ops);

/* Makes the calling thread the replaying one, or with `false` no thread. */
void pretence_cast(struct pretence *pretence, bool cast);
/* Whether statfs(2) of the descriptor comes here. Else it is not on this mount. */
bool pretence_is_reached_by(struct pretence *pretence, int fd);

/* Fills in what the echo lacks, with items that stand for nothing, and borrows it until the next,
 * or NULL. */
void pretence_begin(struct pretence *pretence, struct echo *echo);
/* A removal or a move fails with EAGAIN unless its own call has looked the name up, since the
 * kernel might have another file under that name. Call this just before. */
void pretence_expect_lookup(struct pretence *pretence);
