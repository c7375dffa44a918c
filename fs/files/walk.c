#include "walk.h"

#include "attributes.h"
#include "listing.h"

#define WALK_PAUSE 2.0 /* Seconds after which a walk counts as over. */
#define FORKS_OF_A_WALK 2
#define LOOKUP_ENTRIES 5000
#define FEWEST_GUESSED 4000
#define MOST_GUESSED 50000
#define GUESS_GROWTH 4
#define GUESS_DEPTH 16
#define MOST_ROOTS 512

static bool is_recent(double when)
{
	return when && monotonic_now() - when < WALK_PAUSE;
}

void walk_note_use(struct node *directory, enum listing_purpose purpose)
{
	struct files *files = directory->files;

	if (directory->directory->unused)
		files->walk.used += directory->directory->child_count + 1;
	directory->directory->unused = false;
	if (purpose != FOR_READING)
		return;

	double now = monotonic_now();
	do {
		directory->directory->read_at = now;
		directory = directory->parent;
	} while (directory && is_recent(directory->directory->read_at));
}

/* The top of the walk that this miss is part of, or NULL. find reads each directory on its way
 * down. git only looks names up, but gives itself away by turning from one branch to the next. */
static struct node *find_scope(struct node *missed, enum listing_purpose purpose)
{
	struct node *scope = NULL;
	bool all_read = purpose == FOR_READING;

	for (struct node *branch = missed; branch->parent; branch = branch->parent) {
		struct directory *above = branch->parent->directory;
		if (!is_recent(above->forked_at))
			above->forks = 0;
		else if (above->last_branch != branch)
			above->forks++;
		above->last_branch = branch;
		above->forked_at = monotonic_now();

		all_read = all_read && is_recent(above->read_at);
		if (all_read || above->forks >= FORKS_OF_A_WALK)
			scope = branch->parent;
	}
	return scope;
}

static bool is_worth_guessing(const struct node *node, double now)
{
	return node->directory && !node->directory->fetching && !node->directory->large &&
	       !is_recent(node->directory->read_at) && !listing_is_fresh(node, now) &&
	       node->status.device == node->parent->status.device && !node->moving &&
	       node->placed <= node->files->queue.done;
}

/* The siblings after the branch, and then those before it. */
static void add_siblings(struct listing_request *request, struct node *branch)
{
	const struct list *children = &branch->parent->directory->children;
	double now = monotonic_now();

	for (struct list *at = branch->sibling.next;
	     at != &branch->sibling && request->count < MOST_ROOTS; at = at->next) {
		struct node *sibling = LIST_AT(children, at, struct node, sibling);
		if (sibling && is_worth_guessing(sibling, now))
			request->directories[request->count++] = node_ref(sibling);
	}
}

static void widen(struct listing_request *request, const struct node *scope)
{
	struct node *first = request->directories[0];
	struct guess *walk = &first->files->walk;
	size_t earned = is_recent(walk->when) ? walk->used * GUESS_GROWTH : 0;

	for (struct node *branch = first; branch != scope; branch = branch->parent)
		add_siblings(request, branch);
	request->depth = GUESS_DEPTH;
	request->most_entries = MIN(MAX(earned, FEWEST_GUESSED), MOST_GUESSED);
	*walk = (struct guess){ .when = monotonic_now() };
}

static bool is_on_its_way(const struct node *directory)
{
	if (directory->directory->fetching)
		return true;
	while (directory && !directory->directory->fetching_below)
		directory = directory->parent;
	return directory;
}

int walk_fetch(struct call *call, struct node *directory, enum listing_purpose purpose, bool guess)
{
	struct files *files = directory->files;
	struct node *roots[MOST_ROOTS] = { directory };
	struct listing_request request = {
		.directories = roots,
		.count = 1,
		.depth = 1,
		.most_entries = purpose == FOR_READING ? MOST_ENTRIES : LOOKUP_ENTRIES,
	};

	int r = node_await_place(call, directory);
	if (r < 0 || is_on_its_way(directory)) {
		while (r == 0 && is_on_its_way(directory))
			r = files_wait(call, files);
		return r;
	}

	struct node *scope = guess ? find_scope(directory, purpose) : NULL;
	if (scope && files->guest->gnu_tools && files->cache_timeout > 0 &&
	    !directory->directory->large)
		widen(&request, scope);

	r = fetch_listing(call, &request);
	for (size_t i = 1; i < request.count; i++)
		node_unref(roots[i]);
	if (r == 0 && request.most_entries == MOST_ENTRIES && directory->directory->large) {
		AUTO_FREE char *path = node_path(directory);
		return fail(call, -EOVERFLOW, "%s has over %d entries, which is too many to list",
			    path, MOST_ENTRIES);
	}
	return r;
}

static void renew(void *context)
{
	struct node *directory = context;
	struct files *files = directory->files;

	LOCKED(&files->lock);
	walk_fetch(&(struct call){ .stop = &files->stopping }, directory, FOR_READING, false);
	directory->directory->renewing = false;
	node_unref(directory);
}

void walk_note_miss(struct node *directory)
{
	struct directory *state = directory->directory;

	if (state->renewing || directory->changed <= state->listed_after ||
	    !listing_is_ageing(directory) || !listing_is_fresh(directory, monotonic_now()))
		return;
	state->renewing = true;
	workers_run(directory->files->workers, renew, node_ref(directory));
}
