/* INT, TERM and HUP end the session.
 *
 * libfuse's own handlers would stop the loop at once, which leaves requests unanswered. A thread of
 * ours that waits in the kernel for one of those would never return, and not even SIGKILL would end
 * the process. Here a signal cancels all calls, and stops the loop when no such wait is under way.
 *
 * Threads: the first three are for the main thread, and the last two for any. */
#pragma once

#include "layer.h"

/* Leaves alone those that are ignored, as under nohup. */
void signals_catch(struct fuse_session *session, atomic_bool *stopping);
void signals_restore(void);
bool signals_caught(void);

/* Keeps the loop serving until signals_resume(). False, and does not, if it is too late. */
bool signals_postpone(void);
void signals_resume(void);
