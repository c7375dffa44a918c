/* While a file is in use here, the sandbox keeps it open, so that it outlives its name.
 *
 * A pin costs no round trip. It goes with the first request about the file, or by itself if there
 * is none soon, and a file that is closed before then is never pinned. */
#pragma once

#include "queue.h"

struct pins *pins_new(void);

/* With `by_name`, a new pin takes whichever file has the node's name by then. */
void pin_hold(struct node *node, bool by_name);
void pin_release(struct node *node);

/* A record that pins the node, for the caller to submit. */
struct record *pin_record(struct node *node, enum binding binding);
/* For a node that is about to lose its name. */
void pin_now(struct node *node);

bool pins_tick(struct files *files);
