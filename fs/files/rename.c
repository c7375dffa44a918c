/* Renames and removals. A deferred one changes the cache at once. One that is awaited changes it
 * only on success, and until then its nodes are `moving`, so that nobody uses their paths. */
#include "names.h"

#include <stdio.h>

#include "attributes.h"
#include "failures.h"
#include "hidden.h"
#include "lookup.h"
#include "parts.h"

struct relocation {
	struct node *node;
	struct node *directory; /* Where it goes, under `name`; NULL to remove it. */
	const char *name;
	struct node *victim;     /* Optional: what has that name now. */
	const char *victim_name; /* If set, the victim is open, and lives on under this name. */
	uint64_t number;
};

static void hide(struct node *node, struct node *directory, const char *name, uint64_t number)
{
	node_move(node, directory, name);
	node_revoke_lease(node);
	node->hidden = true;
	node->changed = node->placed = number;
}

static void stop_moving(const struct relocation *relocation)
{
	relocation->node->moving = false;
	if (relocation->victim)
		relocation->victim->moving = false;
}

static void apply(void *context)
{
	const struct relocation *relocation = context;
	struct node *node = relocation->node, *victim = relocation->victim;
	struct node *from = node->parent, *to = relocation->directory;

	stop_moving(relocation);
	if (node->gone || (to && to->gone)) {
		node_detach(node);
		return;
	}

	AUTO_FREE char *old_name = xstrdup(node->name);
	bool was_hidden = node->hidden;
	if (victim && relocation->victim_name && !victim->gone)
		hide(victim, to, relocation->victim_name, relocation->number);
	else if (victim)
		victim->removed = true;

	if (!to)
		node->removed = true;
	else if (is_old_hidden_name(relocation->name))
		hide(node, to, relocation->name, relocation->number);
	else
		node_move(node, to, relocation->name);
	node->status.ctime = wall_now();
	/* A listing that began earlier must not bring the name back. */
	if (!was_hidden)
		node_add_absent(from, old_name)->changed = relocation->number;
}

static int relocate(struct call *call, struct relocation *relocation, struct change *change)
{
	struct node *node = relocation->node, *victim = relocation->victim;
	struct files *files = node->files;
	bool hides = !node->hidden && relocation->directory && is_old_hidden_name(relocation->name);
	int r = 0;

	change->places = change->destroys = true;
	change->affects_links |= victim && !victim->directory && victim->status.links > 1;
	change->directories[0] = node_ref(node->parent);
	if (relocation->directory != node->parent)
		change->directories[1] = node_ref(relocation->directory);
	relocation->number = files->queue.submitted + 1;

	if (call->deferred) {
		queue_submit(files, change);
		apply(relocation);
	} else {
		if (relocation->directory && !node->hidden)
			change->new_path = node_child_path(relocation->directory, relocation->name);
		node->moving = true;
		if (victim)
			victim->moving = true;
		r = queue_run(call, files, change, &(struct waiter){ apply, relocation });
		if (r < 0)
			stop_moving(relocation);
		parts_resume(files);
	}
	/* Its last close may have come while it was being hidden. */
	retire_if_closed(hides ? node : victim);
	return r;
}

static int move(struct call *call, struct relocation *relocation, const char *how, const char *verb)
{
	AUTO_FREE char *to = node_child_path(relocation->directory, relocation->name);
	struct change *change = change_of(verb, relocation->node);

	script_call(&change->step, "rename", change->path, to, how, NULL);
	return relocate(call, relocation, change);
}

static struct node *find_child_that_is(const struct node *directory, bool hidden)
{
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (!child->absent && child->hidden == hidden)
			return child;
	return NULL;
}

static bool has_unborn_child(const struct node *directory)
{
	LIST_EACH(child, &directory->directory->children, struct node, sibling)
		if (child->unborn && !child->hidden)
			return true;
	return false;
}

/* Our own hidden files must not keep a directory that looks empty from going. */
static int check_empty(struct call *call, struct node *directory)
{
	bool has_hidden = find_child_that_is(directory, true);
	int r = 0;

	if (call->deferred || has_hidden) {
		r = ensure_listing(call, directory);
		if (r == 0 && find_child_that_is(directory, false))
			return -ENOTEMPTY;
	}
	if (r == 0 && has_unborn_child(directory))
		return -ENOTEMPTY;

	for (struct node *next; r == 0 && (next = find_child_that_is(directory, true));) {
		AUTO_NODE *hidden = node_ref(next);
		AUTO_NODE *parent = node_ref(directory->parent);
		AUTO_FREE char *name = xstrdup(hidden->name);
		struct relocation relocation = { .node = hidden,
						 .directory = parent,
						 .name = name };

		if (node_is_moving(hidden))
			r = files_wait(call, directory->files);
		else if (hidden->unborn)
			node_move(hidden, parent, name);
		else
			r = move(call, &relocation, "hide", "move");
	}
	return r == -EACCES && !has_hidden ? 0 : r;
}

/* Waits until a file's earlier writes are queued. Their failure is no reason to keep it. */
static int prepare_removal(struct call *call, struct node *node)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);
	int r = node->directory ? check_empty(call, node)
		: draft         ? draft_await_queue(call, draft)
				: 0;

	return r < 0 && !draft_has_failed(draft) ? r : 0;
}

static bool may_remove(const struct node *node)
{
	const struct file_status *parent = &node->parent->status;
	uid_t uid = node->files->guest->uid;

	return node_permits(node->parent, W_OK | X_OK) &&
	       (!(parent->mode & S_ISVTX) || uid == 0 || uid == parent->uid ||
		uid == node->status.uid);
}

static int remove_node(struct call *call, struct node *node)
{
	AUTO_NODE *directory = node_ref(node->parent);
	AUTO_FREE char *hidden = node->opens ? hidden_name(node->files) : NULL;
	struct relocation relocation = { node, hidden ? directory : NULL, hidden };

	if (node->unborn) {
		relocation.number = node->files->queue.submitted;
		apply(&relocation);
		return 0;
	}
	if (call->deferred && !may_remove(node))
		return -EACCES;
	if (hidden)
		return move(call, &relocation, "hide", "remove");

	struct change *change = change_of("remove", node);
	script_call(&change->step, node->directory ? "remove_directory" : "remove_file",
		    change->path, NULL);
	return relocate(call, &relocation, change);
}

/* A program that is unaware of a failed write may be about to destroy the only good copy. */
static int admit(struct call *call, struct files *files)
{
	return queue_admit(call, files) ?: call->deferred ? failures_hint(call, files) : 0;
}

int node_remove(struct call *call, struct node *directory, const char *name, bool is_directory)
{
	LOCKED(&directory->files->lock);
	AUTO_NODE *node = NULL;

	int r = admit(call, directory->files) ?: find_child(call, directory, name, &node);
	if (r < 0)
		return r;
	if (is_directory != (node->directory != NULL))
		return is_directory ? -ENOTDIR : -EISDIR;

	r = prepare_removal(call, node) ?: node_await_path(call, node);
	return node->gone && node->unborn ? 0 : r ?: remove_node(call, node);
}

/* rsync writes a small file under a passing name. It can as well arrive under its real one. */
static bool fold_into_put(struct relocation *relocation, bool replaces)
{
	struct node *node = relocation->node;
	struct change *put = queue_amendable_put(node);

	if (!put || put->put.how != INSTALL_NEW || relocation->directory != node->parent ||
	    relocation->victim_name || (relocation->victim && relocation->victim->status.links > 1))
		return false;

	free(put->path);
	put->path = node_child_path(node->parent, relocation->name);
	put->put.how = replaces ? INSTALL_OVER : INSTALL_NEW;
	put->put.may_exist = false;
	relocation->number = put->number;
	apply(relocation);
	return true;
}

static int check_rename(struct call *call, const struct relocation *relocation, unsigned flags)
{
	const struct node *node = relocation->node, *victim = relocation->victim;

	if (victim && (flags & RENAME_NOREPLACE))
		return -EEXIST;
	if (victim && !victim->directory != !node->directory)
		return victim->directory ? -EISDIR : -ENOTDIR;
	if (node_is_within(relocation->directory, node))
		return -EINVAL;
	if (node->parent->status.device != relocation->directory->status.device)
		return -EXDEV; /* mv would copy, which is for the caller to decide. */
	if (node->directory && node->status.device != node->parent->status.device)
		return -EBUSY;
	if (call->deferred && (!may_remove(node) || (victim && !may_remove(victim)) ||
			       !node_permits(relocation->directory, W_OK | X_OK)))
		return -EACCES;
	return 0;
}

/* Each wait lets go of the lock, so all three paths must be certain after the last. */
static int await_paths(struct call *call, struct relocation *relocation)
{
	int r = 0;

	while (r == 0 &&
	       (node_is_moving(relocation->node) || node_is_moving(relocation->directory) ||
		node_is_moving(relocation->victim)))
		r = files_wait(call, relocation->node->files);
	if (relocation->victim && relocation->victim->gone)
		relocation->victim = NULL;
	return r ?: relocation->node->gone || relocation->directory->gone ? -ESTALE : 0;
}

static int rename_node(struct call *call, struct relocation *relocation, unsigned flags)
{
	struct node *node = relocation->node;

	int r = await_paths(call, relocation) ?: check_rename(call, relocation, flags);
	if (r == 0 && relocation->victim)
		r = prepare_removal(call, relocation->victim);
	r = r ?: await_existence(call, node) ?: await_paths(call, relocation);
	if (r < 0)
		return r;

	struct node *victim = relocation->victim;
	if (victim && !victim->directory && victim->status.links > 1 &&
	    node_number(victim) == node_number(node))
		return 0; /* Two names of one file: both stay. */

	AUTO_FREE char *hidden = victim && victim->opens ? hidden_name(node->files) : NULL;
	AUTO_FREE char *hidden_path =
		hidden && !victim->unborn ? node_child_path(relocation->directory, hidden) : NULL;
	bool replaces = !(flags & RENAME_NOREPLACE);

	relocation->victim_name = hidden;
	r = call->deferred && fold_into_put(relocation, replaces)
		    ? 0
		    : move(call, relocation,
			   hidden_path
				   ?: replaces ? "over"
					       : "new",
			   "rename");
	relocation->victim_name = NULL;
	return r;
}

int node_rename(struct call *call, struct node *directory, const char *name,
		struct node *new_directory, const char *new_name, unsigned flags)
{
	if (new_directory->files != directory->files)
		return -EXDEV;
	if ((flags & ~RENAME_NOREPLACE) || is_old_hidden_name(new_name))
		return -EINVAL;

	LOCKED(&directory->files->lock);
	AUTO_NODE *node = NULL;
	AUTO_NODE *victim = NULL;

	int r = admit(call, directory->files) ?: find_child(call, directory, name, &node);
	if (r < 0)
		return r;
	r = find_child(call, new_directory, new_name, &victim);
	if (r < 0 && (r != -ENOENT || new_directory->gone))
		return r;
	if (victim == node)
		return 0;
	return rename_node(call, &(struct relocation){ node, new_directory, new_name, victim },
			   flags);
}
