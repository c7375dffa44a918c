/* A node's status: how long it may be believed, and how news from the sandbox changes it. */
#pragma once

#include "cache.h"

/* `asked` is when the question came: what was learnt after that is fresh for it in any case. */
bool node_is_fresh(const struct node *node, double asked);
bool listing_is_fresh(const struct node *directory, double asked);
/* Whether most of its life is over. */
bool listing_is_ageing(const struct node *directory);

/* The number of the last change that may have touched the file, under any of its names. */
uint64_t node_last_change(const struct node *node);

/* Whether this mount knows something about the node that the look cannot have seen. */
bool node_is_ahead_of(const struct node *node, const struct look *look);

/* The time to note for what a look has just brought. */
double look_stamp(const struct files *files, const struct look *look);

/* Takes in what a look saw under the node's name, and returns the node that now has that name,
 * which is a new one if the file was replaced. */
struct node *node_observe(struct node *node, const struct status_record *record,
			  const struct look *look);

/* The status is not to be believed any longer. */
void node_expire(struct node *node);
void node_revoke_lease(struct node *node);

void node_mark_modified(struct node *node);
void node_apply_change(struct node *node, const struct attribute_change *change);

uint64_t node_number(struct node *node);
/* For the kernel, which may then believe them for a while. */
struct attributes node_lease(struct node *node);
/* The same, and holds the node for the caller. */
struct node_entry node_entry(struct node *node);

/* Whether the sandbox's user has all of R_OK, W_OK and X_OK in `wanted`, going by the mode. */
bool node_permits(const struct node *node, int wanted);
