/* What the kernel is told of a node, for how long, and taking that back. */
#pragma once

#include "cache.h"

struct attributes node_lease(struct node *node);
/* With the size and time that the kernel has already, and no lease. */
struct attributes node_as_told(struct node *node);
/* With a hold for the caller. */
struct node_entry node_lease_entry(struct node *node);

/* The inode number that it shows. */
uint64_t node_number(struct node *node);

void revoke_status(struct node *node);
/* The sandbox has moved or removed it. Call this while it still has the name. */
void revoke_name(struct node *node);
/* Doubts it too. */
void node_expire(struct node *node);
void node_expire_with_children(struct node *node);

/* An append has told where the kernel takes the file to end. If that is too far, it would pad reads
 * with zeros, and it ignores a status that crosses a write. */
void note_kernel_end(struct node *node, off_t end);

static inline bool kernel_is_overlong(const struct node *node)
{
	return monotonic_now() < node->told.overlong_until;
}

static inline bool name_is_leased(const struct node *node)
{
	return monotonic_now() < node->told.name_until;
}
