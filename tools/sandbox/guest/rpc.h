/* Connect RPC with the JSON codec. A stream's status is always 200: its error is in its last frame.
 * Threads: an rpc belongs to its request's thread. */
#pragma once

#include "http.h"

struct rpc {
	struct request *request;
	const struct rpc_method *method;
	double deadline; /* Monotonic, and INFINITY without Connect-Timeout-Ms. */
	double keepalive_interval;
	double last_sent;
	bool compresses;

	/* The method's own, released however the call ends. */
	void *state;
	void (*free_state)(void *state);
};

/* Messages are borrowed. A method has `unary`, or `open` and `next`, or `receive`. */
struct rpc_method {
	const char *route;
	int (*unary)(struct request *request, json_object *in, json_object *out);

	/* A stream from the server. `next` is as for http_reply_stream(), but may also refuse. */
	int (*open)(struct rpc *rpc, json_object *in);
	int (*next)(struct rpc *rpc, struct buf *out);

	/* A stream from the client, answered by one empty message. */
	int (*receive)(struct rpc *rpc, json_object *in);
};

int rpc_handle(struct request *request, const struct rpc_method *method);

/* Adds a frame that holds this JSON text. */
void rpc_add_message(struct rpc *rpc, struct buf *out, const char *text);

/* For a message that is written in place: begin, add its text, and end with what begin gave. */
size_t rpc_begin_message(struct buf *out);
void rpc_end_message(struct rpc *rpc, struct buf *out, size_t start);

/* Waits for fd to be readable. A negative result is for `next` to return. */
enum {
	RPC_READABLE,
	RPC_KEEPALIVE_DUE
};
int rpc_wait(struct rpc *rpc, int fd);
