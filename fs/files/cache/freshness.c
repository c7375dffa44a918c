#include "freshness.h"

#include <math.h>

/* Seconds of life that each entry earns a listing. Were a huge one to expire as soon as a small
 * one, a walk through it would fetch it again and again, in quadratic time. */
#define LIFE_PER_ENTRY 40e-6
#define AGEING 0.7
#define FEWEST_TO_PRUNE 20000
#define DEEPEST_PRUNED 2048 /* No path is deeper, and the stack has an end. */
#define STRAY_SLOTS 1024

struct freshness {
	double all_doubted_at, links_doubted_at;
	double stray_news_at[STRAY_SLOTS]; /* By hash of the directory. */
	size_t prune_at;
};

struct freshness *freshness_new(void)
{
	return NEW(struct freshness);
}

static double lifetime(const struct files *files, const struct node *directory)
{
	size_t entries = directory ? directory->directory->child_count : 0;

	return files->options.cache_timeout * MAX(1, (double)entries * LIFE_PER_ENTRY);
}

static double life_left(const struct files *files, const struct node *directory, struct vouch vouch,
			double doubted_at)
{
	if (vouch.asked <= MAX(doubted_at, files->freshness->all_doubted_at))
		return 0;
	return vouch.heard + lifetime(files, directory) - monotonic_now();
}

/* A listing vouches for all that is in it. */
static struct vouch best_vouch(const struct node *node, struct vouch own)
{
	if (node->parent && node_has_name(node) &&
	    node->parent->directory->listed.asked > own.asked)
		return node->parent->directory->listed;
	return own;
}

double name_life(const struct node *node)
{
	const struct files *files = node->files;

	if (!node_has_name(node))
		return 0;
	if (!node->parent || node->placing || node->state == NODE_UNBORN)
		return files->options.cache_timeout;
	return life_left(files, node->parent, best_vouch(node, node->name_vouch), node->doubted_at);
}

double status_life(const struct node *node)
{
	const struct files *files = node->files;
	double doubted_at = MAX(node->doubted_at, node->seen.doubted_at);

	if (status_is_ahead(node))
		return files->options.cache_timeout;
	if (node_has_other_names(node))
		doubted_at = MAX(doubted_at, files->freshness->links_doubted_at);
	return life_left(files, node->parent, best_vouch(node, node->status_vouch), doubted_at);
}

bool name_is_fresh(const struct node *node, double asked)
{
	return !node->parent || name_is_ahead(node) ||
	       best_vouch(node, node->name_vouch).asked >= asked || name_life(node) > 0;
}

bool status_is_fresh(const struct node *node, double asked)
{
	return status_is_ahead(node) || best_vouch(node, node->status_vouch).asked >= asked ||
	       status_life(node) > 0;
}

static double listing_life(const struct node *directory)
{
	return life_left(directory->files, directory, directory->directory->listed,
			 directory->doubted_at);
}

bool listing_is_fresh(const struct node *directory, double asked)
{
	bool yet_to_be_made = directory->placing && !node_is_identified(directory);

	return yet_to_be_made || directory->directory->listed.asked >= asked ||
	       listing_life(directory) > 0;
}

bool listing_is_ageing(const struct node *directory)
{
	return directory->directory->listed.asked &&
	       listing_life(directory) < (1 - AGEING) * lifetime(directory->files, directory);
}

bool vouch_is_fresh(const struct files *files, struct vouch vouch)
{
	return life_left(files, NULL, vouch, 0) > 0;
}

void vouch_for(struct vouch *vouch, double asked)
{
	if (asked >= vouch->asked)
		*vouch = (struct vouch){ asked, monotonic_now() };
}

void doubt_node(struct node *node)
{
	node->doubted_at = monotonic_now();
}

void doubt_sighting(struct node *node)
{
	node->seen.doubted_at = monotonic_now();
}

void doubt_all(struct files *files)
{
	files->freshness->all_doubted_at = monotonic_now();
}

void doubt_all_before(struct files *files, double when)
{
	files->freshness->all_doubted_at = MAX(files->freshness->all_doubted_at, when);
}

void doubt_links(struct files *files)
{
	files->freshness->links_doubted_at = monotonic_now();
}

static double *stray_news_at(const struct files *files, const struct file_id *directory)
{
	return &files->freshness->stray_news_at[hash_u64(directory->inode, 0) % STRAY_SLOTS];
}

void note_stray_news(struct files *files, const struct file_id *directory)
{
	*stray_news_at(files, directory) = monotonic_now();
}

static void doubt_before(struct node *node, double when)
{
	node->doubted_at = MAX(node->doubted_at, when);
}

void heed_stray_news(struct node *node)
{
	if (node->parent)
		doubt_before(node, *stray_news_at(node->files, &node->parent->status.id));
	if (node->directory)
		doubt_before(node, *stray_news_at(node->files, &node->status.id));
}

static void prune_below(struct node *directory, unsigned depth)
{
	if (directory->directory->looks || directory->directory->looks_below ||
	    depth > DEEPEST_PRUNED)
		return;

	bool listed = listing_is_fresh(directory, INFINITY);
	LIST_EACH(child, &directory->directory->children, struct node, sibling) {
		if (child->directory)
			prune_below(child, depth + 1);
		if (listed || child->references || name_is_fresh(child, INFINITY) ||
		    (child->directory && child->directory->child_count))
			continue;
		directory->directory->listed = (struct vouch){ 0 };
		node_unlink(child, NODE_LOST);
	}
}

void prune_stale(struct files *files)
{
	if (cache_size(files) < MAX(files->freshness->prune_at, FEWEST_TO_PRUNE))
		return;
	prune_below(cache_root(files), 0);
	files->freshness->prune_at = 2 * cache_size(files);
}
