/* How the process that envd starts finds the one that stays, and hands it its output.
 *
 * envd drops output that nobody hears, and lets one stranded listener stall a process. So the
 * server runs detached, and each connection is a process of its own that only waits for the
 * stream's end. They meet at a socket that is named after the mount, and needs no file.
 *
 * Threads: call from any thread, but attach() only while there is no other. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/call.h>

/* What e2bfs says of a stream. */
struct attachment {
	uint64_t stream;         /* They are numbered from 1. */
	uint64_t oldest_awaited; /* Earlier requests are dead, though they may lie in an inbox. */
};

/* Returns once the stream has ended. If there is no server, serve() becomes one in a new process:
 * it takes the listening socket, and its standard error is the user's until it has detached. */
int attach(struct call *call, const char *mount_id, struct attachment attachment,
	   int (*serve)(const char *mount_id, int listener));

/* For the server. Gives the output that a connection brings, or -ESHUTDOWN if it comes from
 * dismiss(). */
int receive_output(int connection, struct attachment *attachment);

/* Has the server of a mount that has died leave, if there is one. */
void dismiss(const char *mount_id);
