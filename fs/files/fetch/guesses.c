#include "guesses.h"

#include <math.h>

#include "../cache/freshness.h"

/* Listing this many entries costs about as much as asking for one. */
#define ENTRIES_PER_MISS 2000
#define MISSES_IN_A_LARGE_DIRECTORY 8
#define MISS_MEMORY 1.0
#define LOOKUP_ENTRIES 5000

#define WALK_PAUSE 2.0 /* Seconds after which a walk counts as over. */
#define FORKS_OF_A_WALK 2
#define FEWEST_GUESSED 4000
#define MOST_GUESSED 50000
#define GUESS_GROWTH 4
#define MOST_SIBLINGS 512

/* One use has a directory renewed this many times along with others. */
#define CREDIT 3
#define MOST_RENEWED_ENTRIES 25000
#define SPARE_FOR_RENEWAL 1000

struct guesses {
	struct list recent; /* The last used comes last. */
	/* How the last guess at a walk has fared. */
	size_t used;
	double guessed_at;
};

struct guesses *guesses_new(void)
{
	struct guesses *guesses = NEW(struct guesses);

	list_init(&guesses->recent);
	return guesses;
}

static bool is_recent(double when)
{
	return when && monotonic_now() - when < WALK_PAUSE;
}

void note_use(struct node *node, enum purpose purpose, struct node *child)
{
	struct guesses *guesses = node->files->guesses;
	struct directory *directory = node->directory;

	if (directory->use.unneeded)
		guesses->used += directory->child_count + 1;
	directory->use.unneeded = false;
	/* The way to it is used too, though the kernel may not have asked. */
	for (struct node *at = node; at; at = at->parent) {
		at->directory->use.credit = CREDIT;
		list_remove(&at->directory->use.recent);
		list_append(&guesses->recent, &at->directory->use.recent);
	}
	if (child)
		directory->use.trail = child;
	if (purpose != FOR_READING)
		return;

	double now = monotonic_now();
	do {
		node->directory->use.read_at = now;
		node = node->parent;
	} while (node && is_recent(node->directory->use.read_at));
}

/* Ask for single names until that has cost as much as the listing would. */
bool is_worth_listing(struct node *node, const struct node *child)
{
	struct directory *directory = node->directory;
	bool known = child && child->state != NODE_ABSENT;
	double now = monotonic_now();
	size_t patience = directory->child_count / ENTRIES_PER_MISS;

	if (directory->large)
		patience += MISSES_IN_A_LARGE_DIRECTORY;
	if (known && !directory->listed.asked)
		patience++;
	if (now - directory->use.missed_at > MISS_MEMORY)
		directory->use.misses = 0;
	directory->use.missed_at = now;

	if (node->files->options.cache_timeout == 0 || listing_is_fresh(node, INFINITY) ||
	    (known && child == directory->use.trail && !directory->listed.asked) ||
	    directory->use.misses++ < patience)
		return false;
	directory->use.misses = 0;
	return true;
}

static bool can_be_asked_about(const struct node *directory)
{
	return node_has_name(directory) && !directory->placing && !directory->directory->looks;
}

/* Returns how many entries the sandbox will look at for it. */
static size_t renew(struct look *look, struct node *node)
{
	struct directory *directory = node->directory;
	const struct node *trail = directory->use.trail;

	if (directory->listed.asked && directory->child_count <= LOOKUP_ENTRIES) {
		if (!listing_is_ageing(node))
			return 0;
		look_for_listing(
			look, node,
			(struct look_item){ .most_entries = 2 * LOOKUP_ENTRIES, .optional = true });
		return directory->child_count + 1;
	}
	if (!trail || name_is_fresh(trail, INFINITY))
		return 0;
	look_for_name(look, node, trail->name);
	return 1;
}

void guess_recent(struct look *look, const struct node *except)
{
	struct list *recent = &look->files->guesses->recent;
	size_t entries = 0, visits = 0;

	if (look->files->options.cache_timeout == 0)
		return;
	look->spare_entries = SPARE_FOR_RENEWAL;
	for (struct list *at = recent->prev, *next; at != recent; at = next) {
		struct directory *directory = CONTAINER_OF(at, struct directory, use.recent);

		next = at->prev;
		if (!look_has_room(look) || entries > MOST_RENEWED_ENTRIES ||
		    ++visits > MOST_LOOK_ITEMS)
			break;
		if (directory->node == except || !can_be_asked_about(directory->node))
			continue;

		size_t cost = renew(look, directory->node);
		entries += cost;
		if (cost && --directory->use.credit == 0)
			list_remove(at);
	}
}

/* The top of the walk that this miss is part of, or NULL. find reads each directory on its way
 * down. git only looks names up, but gives itself away by turning from one branch to the next. */
static struct node *find_scope(struct node *missed, enum purpose purpose)
{
	struct node *scope = NULL;
	bool all_read = purpose == FOR_READING;

	for (struct node *branch = missed; branch->parent && node_has_name(branch);
	     branch = branch->parent) {
		struct directory *above = branch->parent->directory;
		if (!is_recent(above->use.forked_at))
			above->use.forks = 0;
		else if (above->use.last_branch != branch)
			above->use.forks++;
		above->use.last_branch = branch;
		above->use.forked_at = monotonic_now();

		all_read = all_read && is_recent(above->use.read_at);
		if (all_read || above->use.forks >= FORKS_OF_A_WALK)
			scope = branch->parent;
	}
	return scope;
}

static bool is_worth_guessing(const struct node *node)
{
	return node->directory && can_be_asked_about(node) && !node->directory->large &&
	       !is_recent(node->directory->use.read_at) && !listing_is_fresh(node, INFINITY) &&
	       node->status.id.mount == node->parent->status.id.mount &&
	       node->status.id.device == node->parent->status.id.device;
}

/* The siblings after the branch, and then those before it. */
static void add_siblings(struct look *look, struct node *branch, size_t *count)
{
	const struct list *children = &branch->parent->directory->children;
	const struct look_item how = { .most_entries = MOST_GUESSED,
				       .optional = true,
				       .descends = true };

	for (struct list *at = branch->sibling.next;
	     at != &branch->sibling && *count < MOST_SIBLINGS && look_has_room(look);
	     at = at->next) {
		struct node *sibling = LIST_AT(children, at, struct node, sibling);
		if (sibling && is_worth_guessing(sibling)) {
			look_for_listing(look, sibling, how);
			++*count;
		}
	}
}

static void guess_walk(struct look *look, struct node *first, const struct node *scope)
{
	struct guesses *guesses = look->files->guesses;
	size_t earned = is_recent(guesses->guessed_at) ? guesses->used * GUESS_GROWTH : 0;
	size_t count = 0;

	for (struct node *branch = first; branch != scope; branch = branch->parent)
		add_siblings(look, branch, &count);
	look->spare_entries = MIN(MAX(earned, FEWEST_GUESSED), MOST_GUESSED);
	guesses->used = 0;
	guesses->guessed_at = monotonic_now();
}

void guess_around_listing(struct look *look, struct node *node, enum purpose purpose)
{
	const struct directory *directory = node->directory;
	bool whole = purpose == FOR_READING || directory->large ||
		     directory->child_count > ENTRIES_PER_MISS;
	bool is_familiar = directory->listed.asked && !list_empty(&directory->use.recent);
	struct node *scope = find_scope(node, purpose);
	bool walks = scope && !is_familiar && look->files->options.cache_timeout > 0;

	look_for_listing(look, node,
			 (struct look_item){ .most_entries = whole ? MOST_ENTRIES : LOOKUP_ENTRIES,
					     .descends = walks });
	if (walks)
		guess_walk(look, node, scope);
	else
		guess_recent(look, node);
}
