/* Making the cache fresh enough to answer a question. */
#pragma once

#include "../cache/cache.h"

/* Afterwards the node may have lost its name. */
int ensure_name(struct call *call, struct node *node);
/* Asks whatever the cache says. */
int recheck_name(struct call *call, struct node *node);
/* By its name, or a directory by its ID. -ESTALE for any other file that has lost its name. */
int ensure_status(struct call *call, struct node *node);
int ensure_listing(struct call *call, struct node *directory);

/* The child is held. */
int find_child(struct call *call, struct node *directory, const char *name, struct node **out);
/* The same from the cache, else -EWOULDBLOCK. The child is not held. */
int peek_child(struct node *directory, const char *name, struct node **out);

/* Lists a directory that is being filled again before that is needed, after a name was missing. */
void renew_ahead(struct node *directory);

/* Learns the way to a path in one round trip. */
int blaze_trail(struct call *call, struct files *files, const char *path);

/* Whether the name is of the kind by whose existence programs exclude each other. */
bool is_lock_name(const char *name);
