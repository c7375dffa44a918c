/* Joins a local socket to an open ports/N. Threads: call from any thread. */
#pragma once

/* Borrows both, which must be non-blocking. Returns 0 once both directions have ended, or a
 * negative errno if the connection should be reset. */
int relay(int socket, int port);
