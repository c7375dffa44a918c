/* Answers from the cache, fetched afresh if need be. */
#pragma once

#include "cache.h"

/* -ESTALE if the node turns out to be gone. */
int ensure_status(struct call *call, struct node *node);
int ensure_listing(struct call *call, struct node *directory);
/* Gives a held node, or -ENOENT. */
int find_child(struct call *call, struct node *directory, const char *name, struct node **out);
