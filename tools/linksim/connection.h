/* A client's connection and ours to the server, with the faults that befall them. */
#pragma once

#include <poll.h>

#include "link.h"

/* Takes both sockets, and adds a connection to the link, which owns it. */
void connection_open(struct link *link, int client, int server);

/* Delivers what is due, and says what to wait for: two descriptors, and a time in *wake.
 * Returns false if the connection has ended instead. It is then gone, and the link's last
 * connection has taken its index. */
bool connection_prepare(struct link *link, size_t index, struct pollfd fds[DIRECTIONS],
			double *wake);
/* Acts on the same descriptors, after the wait. Returns whether it used the link's turn. */
bool connection_receive(struct connection *connection, enum direction direction,
			const struct pollfd fds[DIRECTIONS]);

/* Resets every connection, at the next connection_prepare(). What was on its way is lost. */
void connections_cut(struct link *link);
/* Makes every connection silent for good, as a router does that has forgotten them. */
void connections_strand(struct link *link);
