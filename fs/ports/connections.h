/* TCP connections to a sandbox's loopback. Only this end can open one.
 * Threads: call from any thread. Their lock comes before the channel's and the kernel layer's. */
#pragma once

#include <e2bfs/channel/channel.h>
#include <e2bfs/item/mount.h>

struct connections;
struct connection;

/* Borrows both. */
struct connections *connections_new(struct mount *mount, struct channel *channel);
/* All must have been closed. */
void connections_free(struct connections *all);

/* Waits until the sandbox has accepted it. The object gets a mount_wake() at each change. */
int connection_open(struct call *call, struct connections *all, unsigned port, const void *object,
		    struct connection **out);
/* Frees it. What was written is still delivered. */
void connection_close(struct connection *connection);

/* 0 at the end, and -EWOULDBLOCK if nothing has come. */
ssize_t connection_read(struct call *call, struct connection *connection, char *buffer,
			size_t size);
/* Returns how much was taken, which is all unless it does not wait, or has failed part way. */
ssize_t connection_write(struct call *call, struct connection *connection, const char *bytes,
			 size_t size, bool wait);
/* Like shutdown(SHUT_WR). */
void connection_finish(struct connection *connection);
/* As poll(2) would say. */
unsigned connection_events(struct connection *connection);
