#include "lease.h"

#include "freshness.h"
#include "inode_numbers.h"

#define LONGEST_CROSSING 0.1 /* Seconds. */
#define SECTOR 512
#define BLOCK (4 * KIB)

uint64_t node_number(struct node *node)
{
	if (node->number)
		return node->number;
	if (node_is_identified(node))
		node->number = inode_numbers_find(node->files->inode_numbers, &node->status);
	else
		node->number = inode_numbers_invent();
	return node->number;
}

static double lease_length(const struct node *node, double life)
{
	/* A change through one name of a file would not reach the kernel's copy of the other. */
	if (node_has_other_names(node))
		return 0;
	return MAX(0, MIN(life, node->files->options.cache_timeout));
}

/* Tools take a file with too few blocks for one with holes, and do not read it. */
static blkcnt_t shown_blocks(const struct node *node)
{
	const struct file_status *status = &node->status;
	uint64_t full = ((uint64_t)status->size + BLOCK - 1) / BLOCK * (BLOCK / SECTOR);
	bool unmeasured = S_ISREG(status->mode) && status_is_ahead(node) &&
			  (node->version.written_here || !node_is_identified(node));

	return (blkcnt_t)(unmeasured ? full : status->blocks);
}

static struct attributes attributes_of(struct node *node)
{
	const struct file_status *status = &node->status;
	ino_t number = node_number(node);

	return (struct attributes){
		.stat = {
			.st_ino = number,
			.st_mode = status->mode,
			.st_nlink = status->links,
			.st_uid = status->uid,
			.st_gid = status->gid,
			.st_rdev = status->special_device,
			.st_size = status->size,
			.st_blocks = shown_blocks(node),
			.st_blksize = S_ISREG(status->mode) ? 256 * KIB : BLOCK,
			.st_atim = status->atime,
			.st_mtim = status->mtime,
			.st_ctim = status->ctime,
		},
	};
}

static void note_reply(struct node *node, const struct call *call)
{
	pid_t hearer = call ? call->pid : 0;

	if (hearer != node->told.hearer || !hearer)
		node->told.other_replied_at = node->told.replied_at;
	node->told.hearer = hearer;
	node->told.replied_at = monotonic_now();
}

bool reply_is_crossed(const struct call *call, const struct node *node)
{
	double crossed_at = node->told.crossed_at, all_revoked_at = node->files->all_revoked_at;

	if (all_revoked_at < node->told.status_until + LEASE_SLACK)
		crossed_at = MAX(crossed_at, all_revoked_at);
	if (node->told.rewrites != node->version.rewrites)
		crossed_at = MAX(crossed_at, node->told.replied_at);
	return node->told.steps || crossed_at > call->began;
}

bool reply_may_be_crossed(const struct call *call, const struct node *node)
{
	bool heard_last = call->pid && call->pid == node->told.hearer;
	double other = heard_last ? node->told.other_replied_at : node->told.replied_at;

	return call->began - other < LONGEST_LANDING || reply_is_crossed(call, node);
}

bool size_must_shrink(const struct node *node)
{
	return node->told.too_large || (node->told.rewrites != node->version.rewrites &&
					node->status.size < node->told.size);
}

void note_status_told(struct node *node)
{
	if (node->told.rewrites != node->version.rewrites)
		node->told.crossed_at = MAX(node->told.crossed_at, node->told.replied_at);
	node->told.too_large = size_must_shrink(node);
	node->told.sure_size = MIN(node->told.sure_size, node->status.size);
	node->told.size = node->status.size;
	node->told.mtime = node->status.mtime;
	node->told.rewrites = node->version.rewrites;
	node->told.edits = node->version.edits;
}

static void note_shrinking(struct node *node, struct call *call)
{
	if (!node->told.too_large || (call && reply_is_crossed(call, node)))
		return;
	node->told.too_large = false;
	node->told.shrunk_at = monotonic_now();
	node->told.shrink_hearer = call ? call->pid : 0;
	if (call)
		call_begin_reply(call);
}

/* With no lease, the kernel asks before each read. So a reader that is in the middle of an older
 * version can be stopped before it gets to the pages of the new one, and no revocation can cross a
 * reply that must not be ignored. */
static bool must_ask_again(const struct node *node)
{
	return node->version.readers_behind ||
	       (node->version.readers && (has_old_pages(node) || node->told.too_large)) ||
	       kernel_is_overlong(node) || (node->told.displacement && name_is_leased(node));
}

struct attributes node_lease(struct node *node, struct call *call)
{
	struct attributes out = attributes_of(node);

	if (!node->version.readers || node->told.rewrites != node->version.rewrites)
		node->told.sure_size = node->status.size;
	note_status_told(node);
	if (!must_ask_again(node))
		out.valid_for = lease_length(node, status_life(node));
	if (out.valid_for > 0)
		node->told.status_until = monotonic_now() + out.valid_for;
	note_shrinking(node, call);
	note_reply(node, call);
	node->seen.guess_shown |= status_is_ahead(node);
	return out;
}

struct attributes node_as_told(struct node *node, struct call *call)
{
	struct attributes out =
		node->version.readers ? attributes_of(node) : node_lease(node, call);

	note_reply(node, call);
	/* Readers must be ready before the kernel hears of a change, and this cannot wait. */
	out.stat.st_size = node->told.size;
	out.stat.st_mtim = node->told.mtime;
	out.valid_for = 0;
	return out;
}

struct attributes node_recall(struct node *node)
{
	LOCKED(&node->files->lock);
	return node_as_told(node, NULL);
}

struct node_entry node_lease_entry(struct node *node, struct call *call)
{
	node->told.displacement = 0;

	struct node_entry entry = { node_ref(node), node_lease(node, call) };
	entry.attributes.valid_for =
		MIN(entry.attributes.valid_for, lease_length(node, name_life(node)));
	node->told.name_until = monotonic_now() + entry.attributes.valid_for;
	node->files->counts.holders++;
	return entry;
}

void revoke_status(struct node *node)
{
	const struct files_observer *observer = &node->files->observer;

	/* Without a lease the kernel may be asking right now, and would discard the answer. */
	if (observer->changed && monotonic_now() < node->told.status_until) {
		observer->changed(observer->context, node);
		node->told.crossed_at = monotonic_now();
		node->told.status_until = 0;
	}
}

void revoke_all(struct files *files)
{
	if (files->observer.all_changed)
		files->observer.all_changed(files->observer.context);
	files->all_revoked_at = monotonic_now();
}

void revoke_name(struct node *node)
{
	static atomic_ullong displacements;
	const struct files_observer *observer = &node->files->observer;

	revoke_status(node);
	node->told.displaced_at = monotonic_now();
	if (!name_is_leased(node))
		return;
	node->told.displacement = ++displacements;
	free(node->told.old_path);
	node->told.old_path = node_path(node);
	if (node->opens && !node->directory && node_has_name(node) && observer->displaced) {
		node->files->counts.holders++;
		observer->displaced(observer->context, node_ref(node->parent), node->name);
	}
}

void node_expire(struct node *node)
{
	revoke_status(node);
	doubt_node(node);
}

void node_expire_with_children(struct node *node)
{
	node_expire(node);
	if (node->directory)
		LIST_EACH(child, &node->directory->children, struct node, sibling)
			node_expire(child);
}

void note_kernel_end(struct node *node, off_t end)
{
	node->told.overlong_until = 0;
	if (end <= node->status.size)
		return;
	node->told.overlong_until = monotonic_now() + LONGEST_CROSSING;
	revoke_status(node);
}
