/* Serves REQUEST_WATCH, and keeps each watch from one request to the next.
 * Threads: call from any thread. A watch serves one request at a time. */
#pragma once

#include "../../errand.h"

struct watches;

struct watches *watches_new(void);
void watches_free(struct watches *watches);

int serve_watch(struct watches *watches, struct errand *errand);
/* Ends those that nobody has asked for lately. Returns whether any are left. */
bool watches_tick(struct watches *watches);
