/* HTTP/1.1, over libmicrohttpd.
 *
 * A handler is called when the headers have arrived. It replies, or asks for the body and replies
 * later, or returns a refusal. Handlers and their callbacks return 0 or a negative errno, which
 * stands for a class of failure: see failure_class().
 *
 * Threads: each connection has its own, so a handler may block. A request belongs to that one. */
#pragma once

#include <e2bfs/base/buf.h>
#include <e2bfs/base/json.h>
#include <e2bfs/base/thread.h>

#include "account.h"

#define TYPE_JSON "application/json"
#define TYPE_TEXT "text/plain; charset=utf-8"
#define TYPE_BYTES "application/octet-stream"

struct request;

struct server {
	struct settings settings;
	struct workers *workers;
	int (*handle)(struct request *request);
};

struct request {
	const struct server *server;
	bool dormice, old_envd;
	const char *method;
	const char *route; /* The path of the URL. */
	const struct account *account;

	/* Set by a handler that wants the body. Without on_data, it is collected in `body`. */
	int (*on_data)(struct request *request, const char *bytes, size_t length);
	int (*on_end)(struct request *request);
	struct buf body;

	/* Turns a refusal into a reply. The default is the form that /files uses. */
	void (*on_failure)(struct request *request, int error);
	char *why;

	/* The handler's own, released however the request ends. */
	void *state;
	void (*free_state)(void *state);
};

struct failure_class {
	int error;
	unsigned status;
	const char *code; /* Connect's name for it. */
};

/* Starts the threads, and returns. */
int http_serve(const struct server *server);

/* These results are borrowed, and NULL if the request has none. */
const char *http_header(struct request *request, const char *name);
const char *http_query(struct request *request, const char *name);
/* The headers whose names start with the prefix, by the rest of the name in lower case. The
 * caller owns the object. */
json_object *http_headers_with_prefix(struct request *request, const char *prefix);
bool http_header_lists(struct request *request, const char *name, const char *word);
bool http_has_type(struct request *request, const char *type);

/* Record a message and yield error. refuse_errno() ends it with Go's words for errno. */
#define refuse(request, error, ...) (http_explain(request, 0, __VA_ARGS__), (error))
#define refuse_errno(request, error, ...) (http_explain(request, errno, __VA_ARGS__), (error))
void http_explain(struct request *request, int cause, const char *format, ...) PRINTF(3, 4);
const struct failure_class *failure_class(int error);

/* Headers come first. Each reply function returns 0, for a handler to pass on. */
void http_add_header(struct request *request, const char *name, const char *format, ...)
	PRINTF(3, 4);
int http_reply(struct request *request, unsigned status, const char *type, const void *bytes,
	       size_t length);
int http_reply_text(struct request *request, unsigned status, const char *text);
int http_reply_json(struct request *request, unsigned status, const char *type, json_object *value);
/* Takes the descriptor. If the file shrinks meanwhile, the body is cut short. */
int http_reply_file(struct request *request, unsigned status, int fd, off_t offset, off_t length);

/* A chunked 200. `next` adds to `out`, and returns one of these, or a negative errno to break the
 * connection. It is called again once the client has been sent all that. */
enum {
	STREAM_END,
	STREAM_MORE
};
int http_reply_stream(struct request *request,
		      int (*next)(struct request *request, struct buf *out));

/* Waits for fd to be readable: 0, or -ETIMEDOUT at that monotonic time, or -ECONNRESET if the
 * client has left. */
int http_wait(struct request *request, int fd, double until);

/* For poll(): the milliseconds until that monotonic time, which may be INFINITY. */
int milliseconds_until(double time);
