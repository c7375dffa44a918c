/* The process itself: its limits, and going into the background.
 * Threads: call these on the main thread, the first two before there is another. */
#pragma once

#include <e2bfs/base/call.h>

void process_prepare(void);

/* Returns in a child. The parent exits with 0 at daemon_detach(), or else as the child does, which
 * until then has the terminal for its messages. */
int daemon_fork(struct call *call, int *parent);
void daemon_detach(int parent);
