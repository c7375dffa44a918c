/* Renames and removals. The cache shows them at once. If the sandbox refuses one whose caller
 * waits, the kernel goes on with the old names, so they are put back. */
#include <stdio.h>

#include "../cache/address.h"
#include "../cache/expect.h"
#include "../cache/lease.h"
#include "../cache/observe.h"
#include "../fetch/ensure.h"
#include "../fetch/ways.h"
#include "../queue/pins.h"
#include "../write/drafts.h"
#include "names.h"
#include "status.h"

/* A name, and the node that had it. */
struct seat {
	struct node *directory;
	const char *name;
	struct node *node; /* Held, or NULL. */
};

static void seat_free(struct seat *seat)
{
	node_unref(seat->node);
}

#define AUTO_SEAT AUTO(seat_free) struct seat

static int find_seat(struct call *call, struct seat *seat)
{
	int r = check_way(call, seat->directory);

	if (r < 0)
		return r;
	return find_child(call, seat->directory, seat->name, &seat->node);
}

static bool is_seated(const struct seat *seat)
{
	const struct node *child = node_child(seat->directory, seat->name);

	return seat->node ? child == seat->node : !child || child->state == NODE_ABSENT;
}

static void put_back(const struct seat *seat)
{
	struct node *node = seat->node;

	if (!node || node_is_within(seat->directory, node))
		return;
	if (node->state == NODE_REMOVED)
		node->status.links = node->directory ? 2 : node->status.links + 1;
	node_move(node, seat->directory, seat->name);
	distrust(node);
	/* New content that was closed meanwhile had nowhere to go. The caller has kept it. */
	if (draft_is(node->draft, DRAFT_REPLACING) && !node->draft->authors)
		draft_close(node->draft, true);
}

static void expect_removal(struct node *node)
{
	revoke_status(node);
	node->status.links = node->directory || !node->status.links ? 0 : node->status.links - 1;
	node->status.ctime = wall_now();
	node_unlink(node, NODE_REMOVED);
}

/* A listing that began earlier must not bring the name back. */
static struct node *vacate(const struct seat *seat)
{
	return node_ref(node_add_absent(seat->directory, seat->name));
}

/* The sandbox knows best, but a deferred call does not hear from it. */
static int check_removable(const struct call *call, const struct node *node)
{
	const struct file_status *parent = &node->parent->status;
	uid_t uid = node->files->user->uid;

	if (!call->deferred)
		return 0;
	if (node->directory && node->status.id.mount != parent->id.mount)
		return -EBUSY;

	int r = node_check_rights(node->parent, W_OK | X_OK);
	if (r == 0 && (parent->mode & S_ISVTX) && uid != 0 && uid != parent->uid &&
	    uid != node->status.uid)
		return -EPERM;
	return r;
}

static int check_empty(struct call *call, struct node *directory)
{
	int r = 0;
	if (call->deferred)
		r = ensure_listing(call, directory);

	if (r < 0)
		return r == -EACCES ? 0 : r;
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (child->state == NODE_UNBORN || (call->deferred && child->state == NODE_PRESENT))
			return -ENOTEMPTY;
	return 0;
}

/* Waits until a file's earlier writes are queued. Their failure is no reason to keep it. */
static int prepare_removal(struct call *call, struct node *node)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);

	int r = check_removable(call, node);
	if (r == 0 && node->directory)
		r = check_empty(call, node);
	while (r == 0 && draft_is(draft, DRAFT_PUBLISHING))
		r = files_wait(call, node->files);
	/* It may be a lock that has guarded what was written elsewhere. */
	if (r == 0 && is_lock_name(node->name))
		r = drafts_flush(call, node->files);
	return r;
}

static int deliver(struct call *call, struct files *files, struct record *record, const char *name)
{
	int r = queue_deliver(call, files, record);

	if (is_lock_name(name))
		queue_hurry(files, queue_last(files));
	return r;
}

static int remove_node(struct call *call, const struct seat *seat)
{
	struct node *node = seat->node, *directory = seat->directory;
	bool is_unborn = node->state == NODE_UNBORN, had_other_names = node_has_other_names(node);
	AUTO_DRAFT *kept = draft_ref(node->draft);

	if (node->opens)
		pin_now(node);
	expect_removal(node);
	if (is_unborn)
		return 0;
	expect_entries(directory, -(node->directory != NULL));

	AUTO_ADDRESS address = address_of_name(directory, seat->name);
	struct change change = {
		.kind = CHANGE_REMOVE,
		.file = address.ref,
		.time = directory_time(call, directory),
		.remove.directory = node->directory,
	};
	struct record *record = record_new(&change, node);
	record->names[0] = vacate(seat);
	record->directories[0] = node_ref(directory);
	record->affects_links = had_other_names;

	int r = deliver(call, node->files, record, seat->name);
	if (r < 0)
		put_back(seat);
	return r;
}

int node_remove(struct call *call, struct node *directory, const char *name, bool is_directory)
{
	LOCKED(&directory->files->lock);
	AUTO_SEAT seat = { directory, name };

	int r = queue_admit_destruction(call, directory->files);
	if (r == 0)
		r = find_seat(call, &seat);
	if (r < 0)
		return r;
	if (is_directory != (seat.node->directory != NULL))
		return is_directory ? -ENOTDIR : -EISDIR;

	r = prepare_removal(call, seat.node);
	if (r < 0)
		return r;
	if (is_seated(&seat))
		return remove_node(call, &seat);
	return -ESTALE;
}

static int check_rename(const struct call *call, const struct seat *from, const struct seat *to,
			unsigned flags)
{
	const struct node *node = from->node, *other = to->node;

	if (other && (flags & RENAME_NOREPLACE))
		return -EEXIST;
	if (!other && (flags & RENAME_EXCHANGE))
		return -ENOENT;
	if (other && !(flags & RENAME_EXCHANGE) && !other->directory != !node->directory)
		return other->directory ? -EISDIR : -ENOTDIR;
	if (node_is_within(to->directory, node))
		return -EINVAL;
	if (other && node_is_within(from->directory, other))
		return flags & RENAME_EXCHANGE ? -EINVAL : -ENOTEMPTY;
	if (from->directory->status.id.mount != to->directory->status.id.mount)
		return -EXDEV; /* mv would copy, which is for the caller to decide. */
	if (to->directory->state == NODE_REMOVED)
		return -ENOENT;

	int r = check_removable(call, node);
	if (r == 0 && call->deferred)
		r = node_check_rights(to->directory, W_OK | X_OK);
	return r;
}

static bool is_same_file(struct node *a, struct node *b)
{
	return b && node_has_other_names(b) && node_number(a) == node_number(b);
}

static void expect_move(const struct seat *from, const struct seat *to)
{
	int is_directory = from->node->directory != NULL;

	expect_entries(from->directory, -is_directory);
	expect_entries(to->directory, is_directory);
	from->node->status.ctime = to->directory->status.ctime;
	from->directory->status.mtime = to->directory->status.mtime;
	node_move(from->node, to->directory, to->name);
}

static int move_node(struct call *call, const struct seat *from, const struct seat *to,
		     unsigned flags)
{
	struct node *node = from->node, *other = to->node;
	AUTO_ADDRESS source = address_of_name(from->directory, from->name);
	AUTO_ADDRESS target = address_of_name(to->directory, to->name);
	AUTO_FREE char *path = node_path(node);
	AUTO_DRAFT *kept = draft_ref(other ? other->draft : NULL);
	bool affects_links = other && node_has_other_names(other);

	if (node->opens && !node->directory)
		pin_now(node);
	if (other && other->opens)
		pin_now(other);
	if (other && !(flags & RENAME_EXCHANGE)) {
		expect_entries(to->directory, -(other->directory != NULL));
		expect_removal(other);
	}
	expect_move(from, to);
	if (flags & RENAME_EXCHANGE)
		expect_move(to, from);

	struct change change = {
		.kind = CHANGE_RENAME,
		.file = source.ref,
		.time = directory_time(call, from->directory),
		.rename = { target.ref.place, flags },
	};
	struct record *record = record_new(&change, NULL);
	free(record->path);
	record->path = TAKE(path);
	record->subject = node_ref(node);
	record->names[0] = node_ref(node);
	record->names[1] = flags & RENAME_EXCHANGE ? node_ref(other) : vacate(from);
	record->directories[0] = node_ref(from->directory);
	if (to->directory != from->directory)
		record->directories[1] = node_ref(to->directory);
	record->affects_links = affects_links;

	int r = deliver(call, node->files, record, from->name);
	if (r < 0) {
		put_back(from);
		put_back(to);
	}
	return r;
}

static int prepare_rename(struct call *call, const struct seat *from, const struct seat *to,
			  unsigned flags)
{
	int r = check_rename(call, from, to, flags);

	if (r == 0 && to->node && (flags & RENAME_EXCHANGE))
		r = await_existence(call, to->node);
	else if (r == 0 && to->node)
		r = prepare_removal(call, to->node);
	if (r == 0)
		r = await_existence(call, from->node);
	if (r == 0 && is_lock_name(from->name))
		r = drafts_flush(call, from->node->files);
	if (r < 0)
		return r;
	/* Each wait has let go of the lock. */
	if (is_seated(from) && is_seated(to))
		return check_rename(call, from, to, flags);
	return -ESTALE;
}

int node_rename(struct call *call, struct node *directory, const char *name,
		struct node *new_directory, const char *new_name, unsigned flags)
{
	if (new_directory->files != directory->files)
		return -EXDEV;
	if ((flags && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE) ||
	    is_hidden_name(new_name))
		return -EINVAL;

	LOCKED(&directory->files->lock);
	AUTO_SEAT from = { directory, name };
	AUTO_SEAT to = { new_directory, new_name };

	int r = queue_admit_destruction(call, directory->files);
	if (r == 0)
		r = find_seat(call, &from);
	if (r < 0)
		return r;
	r = find_seat(call, &to);
	if (r < 0 && r != -ENOENT)
		return r;
	if (to.node == from.node || is_same_file(from.node, to.node))
		return flags & RENAME_NOREPLACE ? -EEXIST : 0;

	r = prepare_rename(call, &from, &to, flags);
	if (r < 0)
		return r;
	return move_node(call, &from, &to, flags);
}
