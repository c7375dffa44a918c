/* The state that outlasts a request, and which handler serves which kind.
 * Threads: call from any thread, but for dispatch_free(). */
#pragma once

#include "errand.h"
#include "premises.h"

struct dispatch;

/* Borrows the premises. */
struct dispatch *dispatch_new(const struct premises *premises);
/* No handler may be running. */
void dispatch_free(struct dispatch *dispatch);

int dispatch_serve(struct dispatch *dispatch, enum request_kind kind, struct errand *errand);

/* Comes every second or so, with the seconds since e2bfs was last heard. Returns whether anything
 * would be lost if the process left. */
bool dispatch_tick(struct dispatch *dispatch, double silence);
/* The mount has ended. */
void dispatch_goodbye(struct dispatch *dispatch);
