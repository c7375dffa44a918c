#include "templates_store.h"

#include <fcntl.h>
#include <stdio.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define STORE_DIRECTORY "templates/v1"
#define PATH_FLAGS (O_PATH | O_NOFOLLOW | O_CLOEXEC)

struct template_store *template_store_new(struct mount *mount)
{
	struct template_store *store = NEW(struct template_store);

	*store = (struct template_store){ mount, PTHREAD_MUTEX_INITIALIZER, .fd = -1 };
	return store;
}

void template_store_free(struct template_store *store)
{
	closep(&store->fd);
	free(store->path);
	table_free(&store->nodes);
	free(store);
}

int template_store_open(struct call *call, struct template_store *store)
{
	AUTO_FREE char *path = NULL;

	LOCKED(&store->lock);
	int r = 0;
	if (!store->path)
		r = state_directory(call, STORE_DIRECTORY, &path);
	if (!path)
		return r;

	store->fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (store->fd < 0)
		return fail(call, -errno, "cannot open %s (%s)", path, strerror(errno));
	store->path = TAKE(path);
	return 0;
}

/* The static functions that follow need the lock. */

static uint64_t hash_of(const struct stored_node *parent, const char *name)
{
	return hash_text(name, (uintptr_t)parent);
}

static struct stored_node *find(struct template_store *store, const struct stored_node *parent,
				const struct job *job, const char *name)
{
	TABLE_EACH(node, &store->nodes, hash_of(parent, name), struct stored_node, slot)
		if (node->parent == parent && node->job == job && streq(node->name, name))
			return node;
	return NULL;
}

static void attach(struct stored_node *node, struct stored_node *parent, const char *name)
{
	node->parent = parent;
	node->name = xstrdup(name);
	if (parent)
		parent->references++;
	table_insert(&node->store->nodes, &node->slot, hash_of(parent, name));
}

static struct stored_node *find_or_make(struct template_store *store, struct stored_node *parent,
					struct job *job, const char *name)
{
	struct stored_node *node = find(store, parent, job, name);

	if (!node) {
		node = NEW(struct stored_node);
		*node = (struct stored_node){ .store = store, .job = job, .removed_fd = -1 };
		attach(node, parent, name);
		if (job)
			job_hold(job);
	}
	node->references++;
	return node;
}

static int open_node(const struct stored_node *node)
{
	if (node->removed) {
		int fd = fcntl(node->removed_fd, F_DUPFD_CLOEXEC, 0);
		return fd < 0 ? -ENOENT : fd;
	}

	AUTO_CLOSE int parent = node->parent ? open_node(node->parent) : -1;
	if (node->parent && parent < 0)
		return parent;

	int fd = openat(node->parent ? parent : node->store->fd, node->name, PATH_FLAGS);
	return fd < 0 ? -errno : fd;
}

/* A file that is open outlives its name. Takes over *fd, which was opened before the name went. */
static void mark_removed(struct stored_node *node, int *fd)
{
	table_remove(&node->store->nodes, &node->slot);
	node->removed = true;
	node->removed_fd = *fd;
	*fd = -1;
}

/* The caller holds the old parent, so this cannot be its last reference. */
static void move(struct stored_node *node, struct stored_node *parent, const char *name)
{
	table_remove(&node->store->nodes, &node->slot);
	node->parent->references--;
	free(node->name);
	attach(node, parent, name);
}

struct stored_node *stored_node_of_job(struct template_store *store, struct job *job)
{
	LOCKED(&store->lock);
	return find_or_make(store, NULL, job, job->name);
}

struct stored_node *stored_node_child(struct stored_node *parent, const char *name)
{
	LOCKED(&parent->store->lock);
	return find_or_make(parent->store, parent, NULL, name);
}

void stored_node_hold(struct stored_node *node)
{
	LOCKED(&node->store->lock);
	node->references++;
}

static bool was_last_reference(struct stored_node *node)
{
	LOCKED(&node->store->lock);
	if (--node->references == 0 && !node->removed)
		table_remove(&node->store->nodes, &node->slot);
	return node->references == 0;
}

void stored_node_drop(struct stored_node *node)
{
	while (node && was_last_reference(node)) {
		struct stored_node *parent = node->parent;

		if (node->job)
			job_drop(node->job);
		closep(&node->removed_fd);
		free(node->name);
		free(node);
		node = parent;
	}
}

struct job *stored_node_job(struct stored_node *node)
{
	LOCKED(&node->store->lock);
	while (node->parent)
		node = node->parent;
	job_hold(node->job);
	return node->job;
}

int stored_node_open(struct stored_node *node)
{
	LOCKED(&node->store->lock);
	return open_node(node);
}

int stored_node_remove(struct stored_node *parent, const char *name, int flags)
{
	LOCKED(&parent->store->lock);
	AUTO_CLOSE int directory = open_node(parent);
	if (directory < 0)
		return directory;

	struct stored_node *node = find(parent->store, parent, NULL, name);
	AUTO_CLOSE int kept = node ? openat(directory, name, PATH_FLAGS) : -1;
	if (unlinkat(directory, name, flags) < 0)
		return -errno;
	if (node)
		mark_removed(node, &kept);
	return 0;
}

int stored_node_rename(struct stored_node *parent, const char *name, struct stored_node *new_parent,
		       const char *new_name, unsigned flags)
{
	struct template_store *store = parent->store;

	LOCKED(&store->lock);
	AUTO_CLOSE int from = open_node(parent);
	AUTO_CLOSE int to = open_node(new_parent);
	if (from < 0 || to < 0)
		return from < 0 ? from : to;

	struct stored_node *moved = find(store, parent, NULL, name);
	struct stored_node *replaced = find(store, new_parent, NULL, new_name);
	AUTO_CLOSE int kept = replaced ? openat(to, new_name, PATH_FLAGS) : -1;
	if (renameat2(from, name, to, new_name, flags) < 0)
		return -errno;
	if (moved == replaced)
		return 0;

	if (replaced && flags & RENAME_EXCHANGE)
		move(replaced, parent, name);
	else if (replaced)
		mark_removed(replaced, &kept);
	if (moved)
		move(moved, new_parent, new_name);
	return 0;
}
