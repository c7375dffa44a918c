/* The kernel's locks, on descriptors that are open in earnest. Ranges belong to the descriptor, as
 * flock's do, and conflict with those of processes.
 * Threads: call from any thread. It takes SIGURG for itself. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/wire/locks.h>

/* These two give -EWOULDBLOCK if another lock is in the way. */
int kernel_lock(int fd, bool is_flock, struct lock_range range);
int kernel_lock_waiting(struct call *call, int fd, bool is_flock, struct lock_range range,
			double seconds);
/* Replaces the range with what is in its way. */
int kernel_lock_test(int fd, struct lock_range *range);

/* Whether another descriptor has a lock of either family on the file. */
bool is_locked(int fd);
