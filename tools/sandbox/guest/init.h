/* Process 1 of the sandbox. No command can signal it or read its memory, and when it leaves the
 * kernel ends them all. */
#pragma once

#include <e2bfs/base/call.h>

/* Serves until the socket to the outer half closes. */
int init_run(struct call *call, int control);
