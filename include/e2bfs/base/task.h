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
	bool asleep;  /* And so not in the middle of copying a page. */
	/* Signals that wait to be delivered, and those among them that will end the process. */
	uint64_t pending, fatal;
};

/* False if the thread is gone, or hidden from us. */
bool task_status_read(pid_t thread, struct task_status *out);

/* Whether a signal is ending the thread. Ask only about one that is exiting. */
bool task_was_killed(pid_t thread);

/* From the text of /proc/PID/status. */
struct task_status task_status_parse(const char *text);

/* The thread's process, or 0. */
pid_t task_process(pid_t thread);
/* The first of the thread's process and its ancestors that matches, or 0. */
pid_t task_find_ancestor(pid_t thread, bool (*matches)(void *context, pid_t process),
			 void *context);
bool task_descends_from(pid_t thread, pid_t ancestor);

/* Names this boot and this PID namespace, within which a process can be looked up. */
uint32_t task_realm(void);
/* 0 if there is no such process, or it has died. */
uint32_t task_start_time(pid_t process);

/* False only if neither the thread nor a child of it has that inode open. */
bool task_may_have_open(pid_t thread, uint64_t inode);
/* Where the thread's descriptors that read that inode stand. Returns how many it has given. */
size_t task_file_positions(pid_t thread, uint64_t inode, off_t *positions, size_t room);
