/* What /proc tells of a local thread.
 * Threads: call from any thread. It is safe to ask about one that is waiting for the mount. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define SIGNAL_BIT(number) (1ULL << ((number)-1))

struct task_status {
	pid_t process, parent;
	bool exiting; /* Or dead, and not yet waited for. */
	/* Signals that wait to be delivered, and those among them that will end the process. */
	uint64_t pending, fatal;
};

/* False if the thread is gone, or hidden from us. */
bool task_status_read(pid_t thread, struct task_status *out);

/* From the text of /proc/PID/status. */
struct task_status task_status_parse(const char *text);
