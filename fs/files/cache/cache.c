#include "cache.h"

struct cache {
	struct node *root;
	struct table names, departed, ids;
	uint64_t seed;
};

/* A removal that the sandbox refuses is undone. */
static const unsigned successors[] = {
	[NODE_ABSENT] = STATE(NODE_LOST),
	[NODE_UNBORN] = STATE(NODE_PRESENT) | STATE(NODE_LOST) | STATE(NODE_REMOVED),
	[NODE_PRESENT] = STATE(NODE_LOST) | STATE(NODE_REMOVED),
	[NODE_LOST] = STATE(NODE_PRESENT),
	[NODE_REMOVED] = STATE(NODE_PRESENT),
};

void node_transition(struct node *node, enum node_state state)
{
	assert(successors[node->state] & STATE(state));
	node->state = state;
}

static uint64_t name_hash(const struct node *directory, const char *name)
{
	return hash_text(name, directory->files->cache->seed + (uintptr_t)directory);
}

static uint64_t id_hash(const struct cache *cache, const struct file_id *id)
{
	return hash_u64(id->inode, hash_u64(id->device, cache->seed));
}

static struct node *allocate(struct files *files, enum node_state state, mode_t type)
{
	struct node *node = NEW(struct node);

	node->files = files;
	node->state = state;
	node->status.mode = type;
	if (S_ISDIR(type)) {
		node->directory = NEW(struct directory);
		node->directory->node = node;
		list_init(&node->directory->children);
		list_init(&node->directory->use.recent);
	}
	return node;
}

void node_identify(struct node *node, struct file_id id)
{
	struct cache *cache = node->files->cache;

	if (node_is_identified(node))
		table_remove(&cache->ids, &node->id_slot);
	node->status.id = id;
	if (node_is_identified(node))
		table_insert(&cache->ids, &node->id_slot, id_hash(cache, &id));
}

struct node *node_with_id(const struct files *files, const struct file_id *id,
			  const struct node *after)
{
	const struct cache *cache = files->cache;
	struct node *node;

	do
		after = node = table_find(&cache->ids, after ? &after->id_slot : NULL,
					  id_hash(cache, id), offsetof(struct node, id_slot));
	while (node && !file_id_equal(&node->status.id, id));
	return node;
}

struct node *find_directory(const struct files *files, const struct file_id *id)
{
	struct node *found = NULL;

	for (struct node *node = NULL; (node = node_with_id(files, id, node));)
		if (node->directory && !node->directory->buried && (!found || node_has_name(node)))
			found = node;
	return found;
}

struct node *node_alias(const struct node *node, const struct node *after)
{
	struct node *other = node_with_id(node->files, &node->status.id, after);

	return other == node ? node_with_id(node->files, &node->status.id, node) : other;
}

void node_forget_xattrs(struct node *node)
{
	AUTO_FREE struct buf *xattrs = TAKE(node->xattrs);

	if (xattrs)
		buf_free(xattrs);
}

static bool is_departed(const struct node *node)
{
	return node->state == NODE_LOST && node->parent;
}

static void leave_departed(struct node *node)
{
	if (is_departed(node))
		table_remove(&node->files->cache->departed, &node->slot);
	node->told.mourned = false;
}

static void destroy(struct node *node)
{
	node_identify(node, (struct file_id){ 0 });
	node_forget_xattrs(node);
	leave_departed(node);
	if (node->directory)
		list_remove(&node->directory->use.recent);
	free(node->directory);
	free(node->told.old_path);
	free(node->target);
	free(node->name);
	free(node);
}

static void leave_parent(struct node *node)
{
	struct directory *directory = node->parent->directory;

	if (directory->use.trail == node)
		directory->use.trail = NULL;
	directory->child_count--;
	list_remove(&node->sibling);
	table_remove(&node->files->cache->names, &node->slot);
}

static void take_name(struct node *node, enum node_state state)
{
	node_transition(node, state);
	if (node->parent)
		leave_parent(node);
	if (is_departed(node))
		table_insert(&node->files->cache->departed, &node->slot,
			     name_hash(node->parent, node->name));
	node_ref(node->parent);
}

/* A node with no name holds its parent, so a child that is still in use keeps this one. */
static void collect(struct node *node)
{
	while (node && !node_has_name(node) && !node->references) {
		if (node->directory && node->directory->child_count) {
			/* It may yet turn up elsewhere, and must then be listed again. */
			node->directory->listed = (struct vouch){ 0 };
			node = LIST_FRONT(&node->directory->children, struct node, sibling);
			take_name(node, NODE_LOST);
			continue;
		}

		struct node *parent = node->parent;
		destroy(node);
		node = parent;
		if (node)
			node->references--;
	}
}

void node_unlink(struct node *node, enum node_state state)
{
	take_name(node, state);
	collect(node);
}

static void join_parent(struct node *node, struct node *directory, char *name)
{
	struct node *previous = node_child(directory, name);

	if (previous)
		node_unlink(previous, NODE_LOST);
	free(node->name);
	node->name = name;
	node->parent = directory;
	directory->directory->child_count++;
	list_append(&directory->directory->children, &node->sibling);
	table_insert(&node->files->cache->names, &node->slot, name_hash(directory, name));
}

void node_move(struct node *node, struct node *directory, const char *name)
{
	AUTO_NODE *held_parent = NULL;

	if (node_has_name(node)) {
		leave_parent(node);
	} else {
		held_parent = node->parent;
		leave_departed(node);
		node_transition(node, NODE_PRESENT);
	}
	join_parent(node, directory, xstrdup(name));
}

struct node *node_add(struct node *directory, const char *name, enum node_state state, mode_t type)
{
	struct node *node = allocate(directory->files, state, type);

	join_parent(node, directory, xstrdup(name));
	return node;
}

struct node *node_add_absent(struct node *directory, const char *name)
{
	return node_add(directory, name, NODE_ABSENT, 0);
}

struct node *node_child(const struct node *directory, const char *name)
{
	TABLE_EACH(node, &directory->files->cache->names, name_hash(directory, name), struct node,
		   slot)
		if (node->parent == directory && streq(node->name, name))
			return node;
	return NULL;
}

struct node *node_departed(const struct node *directory, const char *name, const struct node *after)
{
	const struct table *departed = &directory->files->cache->departed;
	uint64_t hash = name_hash(directory, name);
	struct node *node;

	do
		after = node = table_find(departed, after ? &after->slot : NULL, hash,
					  offsetof(struct node, slot));
	while (node && (node->parent != directory || !streq(node->name, name)));
	return node;
}

struct node *node_ref(struct node *node)
{
	if (node)
		node->references++;
	return node;
}

void node_unref(struct node *node)
{
	if (node && --node->references == 0)
		collect(node);
}

int node_check_rights(const struct node *node, int wanted)
{
	mode_t mode = node->status.mode;

	if ((wanted & W_OK) && (node->status.traits & TRAIT_READ_ONLY) &&
	    (S_ISREG(mode) || S_ISDIR(mode)))
		return -EROFS;
	return (node->status.rights & wanted) == wanted ? 0 : -EACCES;
}

/* Every name has a slash before it. */
static char *join_names(const struct node *node, const struct node *ancestor)
{
	size_t length = 0;

	for (const struct node *at = node; at != ancestor; at = at->parent)
		length += 1 + strlen(at->name);

	char *path = xmalloc(length + 1);
	path[length] = '\0';
	for (const struct node *at = node; at != ancestor; at = at->parent) {
		size_t size = strlen(at->name);
		length -= 1 + size;
		path[length] = '/';
		memcpy(path + length + 1, at->name, size);
	}
	return path;
}

char *node_path_from(const struct node *node, const struct node *ancestor)
{
	AUTO_FREE char *path = join_names(node, ancestor);

	return xstrdup(path + (node != ancestor));
}

char *node_path(const struct node *node)
{
	return node->parent ? join_names(node, node->files->cache->root) : xstrdup("/");
}

bool node_is_within(const struct node *node, const struct node *ancestor)
{
	while (node && node != ancestor)
		node = node->parent;
	return node;
}

struct cache *cache_new(struct files *files)
{
	struct cache *cache = NEW(struct cache);

	cache->seed = random_u64();
	cache->root = allocate(files, NODE_PRESENT, S_IFDIR);
	cache->root->name = xstrdup("");
	return cache;
}

void cache_free(struct cache *cache)
{
	node_unlink(cache->root, NODE_LOST);
	table_free(&cache->names);
	table_free(&cache->departed);
	table_free(&cache->ids);
	free(cache);
}

struct node *cache_root(const struct files *files)
{
	return files->cache->root;
}

size_t cache_size(const struct files *files)
{
	return files->cache->names.count;
}
