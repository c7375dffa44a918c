/* Runs batches of changes one at a time, in the order that they ask for, and each change once.
 * Threads: call from any thread. Its lock is not held while a change runs. */
#pragma once

#include "../errand.h"
#include "holdings.h"

struct batches;

/* Borrows the holdings. */
struct batches *batches_new(const struct holdings *holdings);
void batches_free(struct batches *batches);

int serve_change(struct batches *batches, struct errand *errand);
/* For now and then while the mount is in use. It keeps the receipt in its place. */
void batches_tick(struct batches *batches);
