/* Operations that ask about names. */
#include <e2bfs/wire/looks.h>

#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "../fetch/ensure.h"
#include "../fetch/guesses.h"
#include "../fetch/ways.h"
#include "../read/pages.h"
#include "../read/steps.h"
#include "status.h"

#define MOST_TRIES 8
#define JUST_ROTATED 0.25 /* Seconds. */

/* Whoever waits for a lock file to go should not wait for the cache too. */
static int recheck_lock(struct call *call, struct node *directory, const char *name)
{
	AUTO_NODE *child = node_ref(node_child(directory, name));

	if (!child || child->state == NODE_ABSENT || child->version.written_here ||
	    !is_lock_name(name) || child->status.size > KIB)
		return 0;
	return recheck_name(call, child);
}

static int check_search(struct call *call, struct node *directory, const char *name)
{
	if (!directory->directory)
		return -ENOTDIR;

	int r = check_way_to_name(call, directory, name);
	if (r == 0 && node_check_rights(directory, X_OK) < 0) {
		r = ensure_status(call, directory);
		if (r == 0)
			r = node_check_rights(directory, X_OK);
	}
	return r;
}

/* tail -F drops a log as soon as its name means another file, since fstat() has just shown no more
 * lines. That answer may have been older than the rotation, so the name waits for its reader. */
static struct node *find_unfinished_log(struct call *call, struct node *directory, const char *name)
{
	for (struct node *each = NULL; (each = node_departed(directory, name, each));) {
		if (!each->version.readers ||
		    each->told.displaced_at < monotonic_now() - JUST_ROTATED)
			continue;
		AUTO_NODE *log = node_ref(each);
		return follower_is_behind(call, log) ? TAKE(log) : NULL;
	}
	return NULL;
}

static int look_up(struct call *call, struct node *directory, const char *name,
		   struct node_entry *out)
{
	AUTO_NODE *child = NULL;

	int r = find_child(call, directory, name, &child);
	AUTO_NODE *log = find_unfinished_log(call, directory, name);
	if (log && prepare_pages(call, log, NULL) == 0) {
		*out = node_lease_entry(log, call);
		return 0;
	}
	if (r == 0 && !child->opens)
		r = ensure_status(call, child);
	else if (r == 0)
		r = refresh_status(call, child);
	if (r == 0)
		r = prepare_pages(call, child, NULL);
	if (child && !node_has_name(child) && (r == 0 || r == -ESTALE))
		return -EAGAIN;

	if (r == 0 || r == -ENOENT)
		note_use(directory, FOR_LOOKUP,
			 r == 0 && child->parent == directory ? child : NULL);
	if (r == -ENOENT)
		renew_ahead(directory);
	if (r == 0)
		*out = node_lease_entry(child, call);
	return r;
}

int node_lookup(struct call *call, struct node *directory, const char *name, struct node_entry *out)
{
	LOCKED(&directory->files->lock);
	int r = check_search(call, directory, name);
	if (r == 0)
		r = recheck_lock(call, directory, name);
	if (r < 0)
		return r;

	/* The name may go to another file while we ask about the first. */
	int tries = 0;
	do
		r = look_up(call, directory, name, out);
	while (r == -EAGAIN && ++tries < MOST_TRIES);

	/* It is only now that the directory has been missed. */
	if (r == -ESTALE && check_way_to_name(call, directory, name) == -ENOENT)
		return -ENOENT;
	return r == -EAGAIN ? -ESTALE : r;
}

int node_peek(struct node *directory, const char *name, struct node_entry *out)
{
	LOCKED(&directory->files->lock);
	struct node *child = NULL;

	int r = peek_child(directory, name, &child);
	/* An open may be finding out that the status is wrong. */
	if (r == 0 && child->opens && !child->directory)
		return -EWOULDBLOCK;
	if (r == 0)
		*out = node_lease_entry(child, NULL);
	return r;
}

int node_getattr(struct call *call, struct node *node, struct attributes *out)
{
	LOCKED(&node->files->lock);

	int r = reach(call, node);
	if (r == 0)
		r = prepare_pages(call, node, NULL);
	if (r == 0)
		*out = node_lease(node, call);
	return r;
}

int node_access(struct call *call, struct node *node, int wanted)
{
	LOCKED(&node->files->lock);

	int r = reach(call, node);
	if (r < 0)
		return r;
	return node_check_rights(node, wanted);
}

int node_open_directory(struct call *call, struct node *directory)
{
	LOCKED(&directory->files->lock);

	int r = check_way(call, directory);
	if (r == 0 && node_check_rights(directory, R_OK) < 0) {
		r = ensure_status(call, directory);
		if (r == 0)
			r = node_check_rights(directory, R_OK);
	}
	if (r == 0) {
		node_ref(directory)->opens++;
		directory->files->counts.holders++;
	}
	return r;
}

void node_close_directory(struct node *directory)
{
	LOCKED(&directory->files->lock);
	directory->files->counts.holders--;
	directory->opens--;
	node_unref(directory);
}

int node_list(struct call *call, struct node *directory,
	      void (*visit)(void *context, const char *name, ino_t inode, mode_t type),
	      void *context)
{
	LOCKED(&directory->files->lock);

	int r = ensure_listing(call, directory);
	if (r < 0)
		return r;
	note_use(directory, FOR_READING, NULL);
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (child->state != NODE_ABSENT)
			visit(context, child->name, node_number(child),
			      child->status.mode & S_IFMT);
	return 0;
}

int node_readlink(struct call *call, struct node *node, struct buf *target, struct buf *path)
{
	LOCKED(&node->files->lock);

	int r = reach(call, node);
	if (r < 0)
		return r;
	if (!node->target || !*node->target)
		return fail(call, -EACCES, "the sandbox does not tell where %s leads", node->name);

	AUTO_FREE char *place = node_path(node);
	buf_puts(path, place);
	buf_puts(target, node->target);
	return 0;
}
