/* What the kernel is told of a node, for how long, and taking that back. */
#pragma once

#include "cache.h"

/* For a reply to that thread, which is 0 if unknown. */
struct attributes node_lease(struct node *node, pid_t hearer);
/* With the size and time that the kernel has already, and no lease. */
struct attributes node_as_told(struct node *node, pid_t hearer);
/* With a hold for the caller. */
struct node_entry node_lease_entry(struct node *node, pid_t hearer);
/* For when the kernel has been told by other means than a reply. */
void note_status_told(struct node *node);

/* The kernel ignores a status if it has had a notice or another status of that file since it asked.
 * It does not say so, and goes on with the size and the pages that it had. */
bool reply_may_be_ignored(const struct call *call, const struct node *node);
bool was_notified_during(const struct call *call, const struct node *node);
/* Whether a smaller size was told so shortly before that the kernel may not have it. */
bool has_just_shrunk(const struct node *node, double when);

/* Whether a reader could meet pages from before a rewrite. */
static inline bool may_have_old_pages(const struct node *node)
{
	return node->version.readers && node->told.cleared != node->version.rewrites;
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
