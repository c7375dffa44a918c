/* Starting and signalling processes.
 * Threads: call from any thread. */
#pragma once

#include <spawn.h>
#include <stddef.h>

/* What this program is called in its other roles, which `pkill e2bfs-guest` is not meant for. */
#define ROLE_SUPERVISE "e2bfs-command"
#define ROLE_DISCARD "e2bfs-discard"

/* In a session of its own, and with no signal blocked or ignored. Gives the pid. */
pid_t spawn_apart(const char *program, const char *const *arguments,
		  const posix_spawn_file_actions_t *actions);
/* Starts this program again, with those descriptors as its 0, 1 and so on. Nobody waits for it. */
int spawn_role(const char *role, const int *descriptors, size_t count);

/* Reaches each process group of the session once. */
void signal_session(pid_t session, int signal);
