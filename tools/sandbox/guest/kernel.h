/* A Python process that runs cells one at a time. kernel.py is the other end.
 * Threads: a kernel belongs to whoever has its context's turn. */
#pragma once

#include <e2bfs/base/buf.h>

#include "spawn.h"

struct kernel {
	struct child child;
	int socket; /* Negative while there is no process. */
};

/* The path of the sandbox's Python, or NULL. */
const char *kernel_python(void);

int kernel_start(struct kernel *kernel, const char *directory);
void kernel_stop(struct kernel *kernel);

/* The cell is a request's body. A kernel that has died shows in kernel_read(). */
void kernel_send(struct kernel *kernel, json_object *cell);

/* Waits for more of the reply and adds it to `out`. Returns 1 while there is more to come, 0 at
 * the end, or -EPIPE if the process has died. */
int kernel_read(struct kernel *kernel, struct buf *out);

/* Reaches the programs that its cells have started too. */
void kernel_signal(const struct kernel *kernel, int number);
