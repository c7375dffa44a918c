/* What a supervisor is told: a datagram to a socket in its run's directory, answered by a number.
 * Each order is harmless to repeat. A supervisor may be of another release, so a change of this
 * format needs another name for the socket.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/wire/commands.h>

enum order_kind {
	ORDER_INPUT_GREW, /* The answer is how much of it the command has been given. */
	ORDER_INPUT_ENDS,
	ORDER_KEYS, /* The answer is as for REQUEST_COMMAND_KEYS. */
	ORDER_RESIZE,
	ORDER_SIGNAL,
};

struct order {
	enum order_kind kind;
	int signal;
	uint64_t id; /* The typist, or the signal's receipt. */
	uint64_t offset;
	struct terminal_size size;
	uint32_t length;
	char keys[MOST_KEYS];
};

/* The answer, or -EPIPE if there is no supervisor, or -EAGAIN if it is silent. */
int64_t order_give(const char *spool, uint64_t run, const struct order *order);

/* For the supervisor. The first gives the socket. */
int orders_open(const char *spool, uint64_t run);
void orders_take(int socket, int64_t (*obey)(void *context, const struct order *order),
		 void *context);
