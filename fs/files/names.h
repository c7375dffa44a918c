/* Making, moving and removing names. The calls themselves are in node.h. */
#pragma once

#include "cache.h"

/* Whether the name can be made now. `unwatched` says that nobody will wait for the sandbox's
 * verdict, so that the user's rights must be judged here. */
int check_new_name(struct call *call, struct node *directory, const char *name, bool unwatched);

/* What must be set on a node from node_add_new(), beyond what the sandbox gives it by itself. */
struct attribute_change new_attributes(const struct node *node);

/* Has the sandbox sync it after all earlier changes, and reports their unreported failures. */
int sync_node(struct call *call, struct node *node);

/* Waits until a record that names the node may be submitted: a new file is published as it stands,
 * and earlier writes are in the queue. */
int await_existence(struct call *call, struct node *node);
