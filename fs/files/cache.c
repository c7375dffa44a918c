#include "cache.h"

#include "attributes.h"
#include "queue.h"
#include "small_files.h"

#define FEWEST_TO_PRUNE 20000

static uint64_t name_hash(const struct node *directory, const char *name)
{
	return hash_text(name, directory->files->hash_seed + (uintptr_t)directory);
}

static struct node *allocate(struct files *files, mode_t type)
{
	struct node *node = NEW(struct node);

	node->files = files;
	node->status.mode = type;
	list_init(&node->sibling);
	if (S_ISDIR(type)) {
		node->directory = NEW(struct directory);
		list_init(&node->directory->children);
	}
	return node;
}

static void free_if_unused(struct node *node)
{
	if (!node->gone || node->references)
		return;
	snapshot_forget(node);
	free(node->directory);
	free(node->target);
	free(node->name);
	free(node);
}

static void leave_parent(struct node *node)
{
	if (!node->parent)
		return;

	struct directory *directory = node->parent->directory;
	if (directory->trail == node)
		directory->trail = NULL;
	directory->child_count--;
	list_remove(&node->sibling);
	table_remove(&node->files->names, &node->slot);
	node->parent = NULL;
}

void node_detach(struct node *node)
{
	if (node->directory)
		LIST_EACH(child, &node->directory->children, struct node, sibling)
			node_detach(child);
	leave_parent(node);
	node->gone = true;
	node_revoke_lease(node);
	free_if_unused(node);
}

void node_move(struct node *node, struct node *directory, const char *name)
{
	char *copy = xstrdup(name);

	leave_parent(node);
	struct node *previous = node_child(directory, copy);
	if (previous)
		node_detach(previous);

	free(node->name);
	node->name = copy;
	node->parent = directory;
	directory->directory->child_count++;
	list_append(&directory->directory->children, &node->sibling);
	table_insert(&node->files->names, &node->slot, name_hash(directory, copy));
}

struct node *node_new_loose(struct files *files, const char *path, mode_t type)
{
	struct node *node = allocate(files, type);

	node->name = xstrdup(path);
	return node_ref(node);
}

struct node *node_add(struct node *directory, const char *name, mode_t type)
{
	struct node *node = allocate(directory->files, type);

	node_move(node, directory, name);
	return node;
}

struct node *node_add_new(struct node *directory, const char *name, mode_t mode,
			  const struct owner *owner)
{
	const struct guest *guest = directory->files->guest;
	struct node *node = node_add(directory, name, mode & S_IFMT);
	bool inherits = directory->status.mode & S_ISGID;

	node->status = (struct file_status){
		.device = directory->status.device,
		.mode = mode | (inherits && S_ISDIR(mode) ? S_ISGID : 0),
		.links = S_ISDIR(mode) ? 2 : 1,
		.size = S_ISDIR(mode) ? 4 * KIB : 0,
		.uid = owner ? owner->uid : guest->uid,
		.gid = inherits ? directory->status.gid
		       : owner  ? owner->gid
				: guest->gid,
	};
	node_mark_modified(node);
	node->status.atime = node->status.mtime;
	node->checked = monotonic_now();
	node->written_here = true;
	if (node->directory)
		node->directory->listed = node->checked;
	return node;
}

struct node *node_add_absent(struct node *directory, const char *name)
{
	struct node *node = node_add(directory, name, 0);

	node->absent = true;
	node->checked = monotonic_now();
	return node;
}

struct node *node_child(struct node *directory, const char *name)
{
	TABLE_EACH(node, &directory->files->names, name_hash(directory, name), struct node, slot)
		if (node->parent == directory && streq(node->name, name))
			return node;
	return NULL;
}

struct node *node_ref(struct node *node)
{
	if (node)
		node->references++;
	return node;
}

void node_unref(struct node *node)
{
	if (!node)
		return;
	node->references--;
	free_if_unused(node);
}

static void add_path(struct buf *path, const struct node *node)
{
	if (node->parent) {
		add_path(path, node->parent);
		buf_putc(path, '/');
	}
	buf_puts(path, node->name);
}

char *node_path(const struct node *node)
{
	struct buf path = { 0 };

	add_path(&path, node);
	if (path.length == 0)
		buf_putc(&path, '/');
	return buf_take(&path);
}

char *node_child_path(const struct node *directory, const char *name)
{
	struct buf path = { 0 };

	add_path(&path, directory);
	buf_putc(&path, '/');
	buf_puts(&path, name);
	return buf_take(&path);
}

bool node_is_within(const struct node *node, const struct node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node;
}

bool node_is_moving(const struct node *node)
{
	while (node && !node->moving)
		node = node->parent;
	return node;
}

uint64_t node_last_placed(const struct node *node)
{
	uint64_t last = 0;

	for (; node; node = node->parent)
		last = MAX(last, node->placed);
	return last;
}

int node_await_path(struct call *call, struct node *node)
{
	int r = 0;

	while (r == 0 && node_is_moving(node))
		r = files_wait(call, node->files);
	return r ?: node->gone ? -ESTALE : 0;
}

int node_await_place(struct call *call, struct node *node)
{
	int r;

	while ((r = node_await_path(call, node)) == 0 &&
	       node_last_placed(node) > node->files->queue.done)
		if ((r = queue_await(call, node->files, node_last_placed(node))) < 0)
			break;
	return r;
}

static void prune_below(struct node *parent, double now)
{
	LIST_EACH(node, &parent->directory->children, struct node, sibling) {
		if (node->directory)
			prune_below(node, now);
		if (node->references || node->hidden || node_is_fresh(node, now) ||
		    (node->directory && node->directory->child_count))
			continue;
		if (!node->absent) {
			if (listing_is_fresh(parent, now) || parent->directory->fetching)
				continue;
			parent->directory->listed = 0;
		}
		node_detach(node);
	}
}

void cache_prune(struct files *files)
{
	if (files->names.count < MAX(files->prune_at, FEWEST_TO_PRUNE))
		return;
	prune_below(files->root, monotonic_now());
	files->prune_at = files->names.count * 3 / 2;
}
