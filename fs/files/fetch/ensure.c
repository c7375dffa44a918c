#include "ensure.h"

#include <limits.h>
#include <math.h>
#include <strings.h>

#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../cache/observe.h"
#include "../queue/queue.h"
#include "guesses.h"

/* A look can be overtaken by a change, but not for ever. */
#define MOST_LOOKS 50

bool is_lock_name(const char *name)
{
	static const char *const words[] = { "lock", "lck", "lockfile", "pid" };
	const char *last = name + strlen(name);

	while (last > name && !strchr(".-_", last[-1]))
		last--;
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (strcasecmp(last, words[i]) == 0)
			return true;
	return starts_with(name, ".#") || starts_with(name, ".~lock.");
}

static int keeps_changing(struct call *call, const struct node *node)
{
	AUTO_FREE char *path = node_path(node);

	return fail(call, -EIO, "the sandbox gives no steady answer about %s", path);
}

static int await_listing(struct call *call, struct node *directory)
{
	int r = 0;

	while (r == 0 && listing_is_on_its_way(directory))
		r = files_wait(call, directory->files);
	return r;
}

static int fetch_listing(struct call *call, struct node *directory, enum purpose purpose)
{
	AUTO_LOOK look = { directory->files };

	int r = queue_await(call, directory->files, address_awaits(directory));
	if (r < 0)
		return r;
	if (listing_is_on_its_way(directory))
		return await_listing(call, directory);
	guess_around_listing(&look, directory, purpose);
	return look_send(call, &look);
}

static int fetch_name(struct call *call, struct node *directory, const char *name)
{
	AUTO_LOOK look = { directory->files };
	AUTO_FREE char *copy = xstrdup(name);

	int r = queue_await(call, directory->files, address_awaits(directory));
	if (r < 0)
		return r;
	look_for_name(&look, directory, copy);
	guess_recent(&look, directory);
	return look_send(call, &look);
}

static int fetch_child(struct call *call, struct node *directory, const char *name, bool first_try)
{
	if (first_try && directory->directory->looks)
		return await_listing(call, directory);
	if (!first_try || !is_worth_listing(directory, node_child(directory, name)))
		return fetch_name(call, directory, name);

	/* A name can be looked up where none can be listed. */
	int r = fetch_listing(call, directory, FOR_LOOKUP);
	if (r != -EACCES && r != -EFBIG && r != -EMSGSIZE)
		return r;
	call->why[0] = '\0';
	return 0;
}

static int fetch_own_name(struct call *call, struct node *node, bool first_try)
{
	AUTO_NODE *directory = node_ref(node->parent);
	AUTO_FREE char *name = xstrdup(node->name);

	int r = fetch_child(call, directory, name, first_try);
	if (r == -ESTALE)
		observe_loss(node);
	return r == -ESTALE && !node_has_name(node) ? 0 : r;
}

static int ensure_name_as_of(struct call *call, struct node *node, double asked)
{
	int r = 0;

	for (unsigned looks = 0; r == 0 && node_has_name(node) && !name_is_fresh(node, asked);
	     looks++)
		r = looks < MOST_LOOKS ? fetch_own_name(call, node, looks == 0)
				       : keeps_changing(call, node);
	return r;
}

int ensure_name(struct call *call, struct node *node)
{
	return ensure_name_as_of(call, node, monotonic_now());
}

int recheck_name(struct call *call, struct node *node)
{
	if (!node_has_name(node) || name_is_ahead(node))
		return 0;
	return fetch_own_name(call, node, false);
}

/* A change through another name of its file may be on its way. */
static int await_links(struct call *call, struct node *node)
{
	if (!node_has_other_names(node) || status_is_ahead(node))
		return 0;
	return queue_await(call, node->files, queue_last_for(node));
}

int ensure_status(struct call *call, struct node *node)
{
	int r = await_links(call, node);
	double asked = monotonic_now();

	for (unsigned looks = 0; r == 0 && !status_is_fresh(node, asked); looks++) {
		if (looks == MOST_LOOKS)
			r = keeps_changing(call, node);
		else if (node->parent && node_has_name(node) && !name_is_ahead(node))
			r = fetch_own_name(call, node, looks == 0);
		else if (node->directory)
			r = fetch_name(call, node, "");
		else if (node->placing)
			r = queue_await(call, node->files, node->placed);
		else if (node_has_name(node))
			break; /* Its pin is about to tell. */
		else
			r = -ESTALE;
	}
	return r;
}

int ensure_listing(struct call *call, struct node *directory)
{
	double asked = monotonic_now();
	int r = 0;

	if (!directory->directory)
		return -ENOTDIR;
	if (directory->state == NODE_REMOVED)
		return -ENOENT;
	for (unsigned looks = 0; r == 0 && !listing_is_fresh(directory, asked); looks++)
		r = looks < MOST_LOOKS ? fetch_listing(call, directory, FOR_READING)
				       : keeps_changing(call, directory);
	if (r != -EFBIG)
		return r;

	AUTO_FREE char *path = node_path(directory);
	return fail(call, r, "%s has over %d entries, which is too many to list", path,
		    MOST_ENTRIES);
}

static int consult_cache(struct node *directory, const char *name, double asked, struct node **out)
{
	struct node *child = node_child(directory, name);

	if (!directory->directory)
		return -ENOTDIR;
	if (directory->state == NODE_REMOVED || is_hidden_name(name))
		return -ENOENT;
	if (!child)
		return listing_is_fresh(directory, asked) ? -ENOENT : -EWOULDBLOCK;
	if (!name_is_fresh(child, asked))
		return -EWOULDBLOCK;
	if (child->state == NODE_ABSENT)
		return -ENOENT;
	*out = child;
	return 0;
}

int peek_child(struct node *directory, const char *name, struct node **out)
{
	int r = consult_cache(directory, name, INFINITY, out);

	if (r == 0 &&
	    (!status_is_fresh(*out, INFINITY) ||
	     (!(*out)->changing && !queue_has_done(directory->files, queue_last_for(*out)))))
		return -EWOULDBLOCK;
	return r;
}

int find_child(struct call *call, struct node *directory, const char *name, struct node **out)
{
	double asked = monotonic_now();
	struct node *child = NULL;

	for (unsigned looks = 0; looks < MOST_LOOKS; looks++) {
		int r = consult_cache(directory, name, asked, &child);
		if (r == 0)
			*out = node_ref(child);
		if (r != -EWOULDBLOCK)
			return r;
		r = fetch_child(call, directory, name, looks == 0);
		if (r < 0)
			return r;
	}
	return keeps_changing(call, directory);
}

static void renew(void *context)
{
	struct files *files = ((struct node *)context)->files;

	LOCKED(&files->lock);
	AUTO_NODE *directory = context;
	AUTO_LOOK look = { files };

	directory->directory->looks--;
	guess_around_listing(&look, directory, FOR_READING);
	look_send(&(struct call){ .stop = &files->stopping }, &look);
}

void renew_ahead(struct node *directory)
{
	bool is_being_filled = directory->status_vouch.asked > directory->directory->listed.asked ||
			       directory->changing;

	if (directory->directory->looks || !is_being_filled || !node_is_identified(directory) ||
	    !listing_is_ageing(directory) || !listing_is_fresh(directory, INFINITY))
		return;
	directory->directory->looks++;
	workers_run(directory->files->workers, renew, node_ref(directory));
}

int blaze_trail(struct call *call, struct files *files, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	AUTO_LOOK look = { files };
	struct node *node = cache_root(files);

	look_for_name(&look, node, "");
	for (char *rest = copy, *name; (name = strsep(&rest, "/")) && look_has_room(&look);) {
		if (!*name || streq(name, ".") || strlen(name) > NAME_MAX)
			continue;
		struct node *guess = node_add(node, name, NODE_PRESENT, S_IFDIR);
		distrust(guess);
		note_use(node, FOR_LOOKUP, guess);
		look_for_name(&look, node, name);
		node = guess;
	}
	return look_send(call, &look);
}
