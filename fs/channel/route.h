/* The channel that goes through envd, and its two directions.
 * Threads: call from any thread. Fields are read-only unless atomic. */
#pragma once

#include <e2bfs/base/budget.h>

#include "switchboard.h"

/* Downloads that begin together share the link and end together, and it then idles until the next
 * have been asked for. So each waits until those before it are partly here. */
#define AWAITED_BUDGET (6 * LARGEST_REQUEST)

struct route {
	struct channel channel;
	struct envd *envd;
	struct switchboard *board;
	atomic_ullong files_named, pipes_named;
	atomic_bool pipes_refused;     /* The server writes only to regular files. */
	struct budget_account awaited; /* Bytes that unhurried downloads have yet to receive. */
};

/* Uploads the line's request, in as many pieces as the link needs. It may return early, with any
 * result, once the line has ended. */
int upload_request(struct retry *retry, struct route *route, struct line *line,
		   struct wire_bytes awaited);

/* Fetches the answer's body from the outbox, resuming as often as it takes. */
int download_body(struct retry *retry, struct route *route, struct line *line);
/* For a body that is whole, and packed. */
int unpack_body(struct call *call, const struct line *line);
