/* What the kernel is told of a node, for how long, and taking that back. */
#pragma once

#include "cache.h"

/* Seconds until the kernel takes a reply, which it does when the thread that asked next runs. */
#define LONGEST_LANDING 0.5

/* For a reply. A call that has not waited need not be given. */
struct attributes node_lease(struct node *node, struct call *call);
/* With the size and time that the kernel has already, and no lease. */
struct attributes node_as_told(struct node *node, struct call *call);
/* With a hold for the caller. */
struct node_entry node_lease_entry(struct node *node, struct call *call);
/* For when the kernel has been told by other means than a reply. */
void note_status_told(struct node *node);

/* The kernel ignores a status if it has had a notice or another status of that file since it asked.
 * It does not say so, and goes on with the size and the pages that it had. */
bool reply_is_crossed(const struct call *call, const struct node *node);
/* Also by a reply that was sent before the call began, and may have landed since. */
bool reply_may_be_crossed(const struct call *call, const struct node *node);

/* Whether the kernel may have the size from before a rewrite that left the file shorter. */
bool size_must_shrink(const struct node *node);

static inline bool has_just_shrunk(const struct node *node)
{
	return monotonic_now() - node->told.shrunk_at < LONGEST_LANDING;
}

/* Whether it may have pages from before a rewrite. */
static inline bool has_old_pages(const struct node *node)
{
	return node->told.old_pages_at > node->told.dropped_at;
}

/* It no longer has those that it got before then. */
static inline void note_pages_dropped(struct node *node, double when)
{
	node->told.dropped_at = MAX(node->told.dropped_at, when);
}

/* The inode number that it shows. */
uint64_t node_number(struct node *node);

void revoke_status(struct node *node);
void revoke_all(struct files *files);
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
