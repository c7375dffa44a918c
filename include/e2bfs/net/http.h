/* One HTTP exchange, on the calling thread, over a pooled connection of its own.
 *
 * An exchange has no deadline: it ends when it is done, when it stalls, or when its call does.
 * Redirects are never followed, nothing is compressed, certificates are always verified, and the
 * usual CA and proxy variables are obeyed. Sentences name a server but never a URL's path or query.
 *
 * Threads: call from any thread. Callbacks run on the caller's thread and may block. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/buf.h>
#include <e2bfs/base/call.h>

#define HTTP_UNKNOWN_LENGTH UINT64_MAX

struct http_pool;

struct http_response {
	int status;
	struct buf headers; /* See http_header(). */
	struct buf body;    /* Unless it went to write(). That of a failure is cut at 64 KiB. */
	uint64_t sent, received;
	bool stalled;
	/* False only if the request cannot have reached the server. */
	bool may_have_run;
};

#define AUTO_RESPONSE AUTO(http_response_free) struct http_response

struct http_request {
	const char *method;
	const char *url;
	/* "Name: value", ending with NULL. There is no Content-Type unless it is given here. */
	const char *const *headers;

	/* The body is body_length bytes, from `body` or else from read(), which returns a positive
	 * count or a negative errno. Offsets follow each other. A body of HTTP_UNKNOWN_LENGTH ends
	 * when read() returns 0. */
	const void *body;
	uint64_t body_length;
	ssize_t (*read)(void *context, char *buffer, size_t size, uint64_t offset);

	/* If set, takes the body of a 2xx reply as it comes. A negative errno ends the exchange. */
	int (*write)(void *context, const struct http_response *response, const char *bytes,
		     size_t length);
	void *context;

	size_t reply_limit;   /* For a collected body, past which it is -EMSGSIZE. 0: 1 MiB. */
	double stall_limit;   /* Seconds with no byte moving. 0: a default. May be INFINITY. */
	bool bulk;            /* Size the buffers by body_length, or else by reply_limit. */
	bool expect_continue; /* Let the server refuse before the body is sent. */
	/* Use a new connection: on an idle one that turns out dead, a request may have run. */
	bool never_repeat;
	/* Hanging up would do harm: once connected, neither the call's end nor a signal cuts it. */
	bool see_through;
	bool no_proxy; /* Ignore the proxy variables. */
};

/* Holds no connection until it is used. */
struct http_pool *http_pool_new(void);
/* Accepts NULL. No exchange may be under way. */
void http_pool_free(struct http_pool *pool);

/* Returns 0 for a whole reply of any status, -EAGAIN if the connection failed, broke or stalled,
 * a callback's error, or another errno if trying again cannot help. *response must be zero or hold
 * an earlier response, which is replaced; the caller frees it in any case. */
int http_perform(struct call *call, struct http_pool *pool, const struct http_request *request,
		 struct http_response *response);

/* Borrowed from the response, or NULL. */
const char *http_header(const struct http_response *response, const char *name);
void http_response_free(struct http_response *response);

/* Whether text can be a header's value. Check whatever a user or a server supplied. */
bool http_is_header_safe(const char *text);
/* "host:port" of a URL, or "the server", for a sentence. The caller owns it. */
char *http_server_name(const char *url);
