/* Sparing the parts of a stage what an old file in the sandbox already has (wire/deltas.h).
 *
 * A part is offered by its hashes before it is sent, while other parts use the link. The longer
 * nothing is found, the fewer parts are offered. */
#pragma once

#include "../cache/cache.h"
#include "../queue/payload.h"

struct delta;

/* Holds the node. */
struct delta *delta_new(struct node *old);
/* Accepts NULL. */
void delta_free(struct delta *delta);

/* Whether the last part was mostly found. Accepts NULL. */
bool delta_is_paying(const struct delta *delta);
/* Ask once for each part. Accepts NULL. */
bool delta_wants(struct delta *delta, const struct payload *payload);

struct offer {
	const struct file_ref *stage;
	const struct payload *payload;

	/* Results. The caller frees the buffer. */
	struct file_id stage_id;
	struct buf missing; /* A struct extent for each run that has to be sent, in rising order. */
	size_t copied;
};

int delta_offer(struct call *call, struct delta *delta, struct offer *offer);
