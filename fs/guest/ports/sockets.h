/* The guest's end of each forwarded connection. It only ever connects, and only to the loopback.
 * Threads: one at a time. Nothing here blocks. */
#pragma once

#include <poll.h>

#include <e2bfs/wire/circuit.h>

struct sockets;

/* Borrows the batch, to which records for e2bfs are added. */
struct sockets *sockets_new(struct buf *batch);
/* Resets the connections that are left. */
void sockets_free(struct sockets *sockets);
bool sockets_are_open(const struct sockets *sockets);

/* Acts on a batch from e2bfs. False if it makes no sense. */
bool sockets_receive(struct sockets *sockets, const struct buf *batch);

/* Moves what can be moved, but reads no more once it has `room` bytes. */
void sockets_serve(struct sockets *sockets, size_t room);
/* Fills in what to wait for, and returns the count. */
size_t sockets_prepare(const struct sockets *sockets, bool has_room,
		       struct pollfd descriptors[MOST_CONNECTIONS]);
