/* A sandbox's code interpreter: a second server, which only some templates have. Its output can be
 * neither replayed nor rejoined, and hanging up interrupts the cell.
 * Threads: call from any thread. Callbacks run on the caller's. */
#pragma once

#include <e2bfs/e2b/envd.h>

struct interpreter;

/* Borrows envd, whose link it shares. The token may be NULL. Sends nothing. */
struct interpreter *interpreter_new(struct envd *envd, const char *url, const char *traffic_token,
				    double outage);
/* Accepts NULL. */
void interpreter_free(struct interpreter *interpreter);

struct execution {
	const char *code; /* UTF-8. */
	size_t length;
	const char *language; /* "": Python, or else whatever the context has. */
	/* "": the language's shared one. Otherwise the ID of one, or a name for a new one. */
	const char *context_name;

	/* Gets the reply's body. */
	int (*take)(void *context, const char *bytes, size_t length);
	void *context;
};

/* Never runs the code twice. 0 says only that the reply has ended in order. */
int interpreter_execute(struct call *call, struct interpreter *interpreter,
			const struct execution *execution);
