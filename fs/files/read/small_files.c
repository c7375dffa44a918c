#include "small_files.h"

#include <math.h>

#include "../cache/freshness.h"
#include "../queue/queue.h"

#define WHOLE_AT_ONCE (256 * KIB)
/* A larger file may be opened only to be copied, or to be read elsewhere. */
#define HEAD (16 * KIB)
#define SMALL_FILE (128 * KIB)
/* A file may have grown since its size was seen. */
#define SLACK (4 * KIB)
#define RUN_PAUSE 1.0 /* Seconds after which a run of reads counts as over. */
#define SHORTEST_RUN 3
#define FEWEST_FILES 16
#define GROWTH 4
#define MOST_BYTES (6 * MIB)
#define MOST_VISITS 20000
#define OVERHEAD KIB

struct small_files {
	struct node *scope; /* Held. The directory that has the whole run below it. */
	double last_read;
	size_t length, window;
	size_t fetched, used; /* How the last guess has fared. */
};

struct selection {
	struct range *ranges[MOST_READ_ITEMS];
	size_t count, most, bytes, most_bytes, visits;
};

struct small_files *small_files_new(void)
{
	return NEW(struct small_files);
}

void small_files_free(struct small_files *small_files)
{
	node_unref(small_files->scope);
	free(small_files);
}

static bool is_small(const struct node *node)
{
	return S_ISREG(node->status.mode) && node->status.size > 0 &&
	       node->status.size <= SMALL_FILE && node->state == NODE_PRESENT &&
	       !(node->status.traits & TRAIT_UNSIZED);
}

static bool is_full(const struct selection *selection)
{
	return selection->count == selection->most || selection->bytes >= selection->most_bytes ||
	       selection->visits >= MOST_VISITS;
}

static bool is_wanted(const struct node *node)
{
	return is_small(node) && !node->content && !node->pin && !status_is_ahead(node) &&
	       !(node->version.pages_valid && node->version.pages_whole) &&
	       node_check_rights(node, R_OK) == 0;
}

static void select_file(struct selection *selection, struct node *node)
{
	size_t length = node->status.size, charge = length + OVERHEAD;

	selection->bytes += charge;
	if (!budget_try_take(&node->files->download_memory, charge))
		return;

	AUTO(content_unrefp) struct content *content = content_of(node);
	selection->ranges[selection->count++] =
		range_new(content, (struct extent){ 0, length }, charge);
}

static void select_below(struct selection *selection, struct node *node)
{
	selection->visits++;
	if (node->placing)
		return;
	if (is_wanted(node))
		select_file(selection, node);
	if (!node->directory)
		return;
	LIST_EACH(child, &node->directory->children, struct node, sibling) {
		if (is_full(selection))
			break;
		select_below(selection, child);
	}
}

/* In the order in which a walk would come to them, and then those that it may have passed over. */
static void select_following(struct selection *selection, struct node *node,
			     const struct node *scope)
{
	for (; node != scope && node_has_name(node); node = node->parent) {
		const struct list *children = &node->parent->directory->children;
		for (struct list *at = node->sibling.next;
		     at != &node->sibling && !is_full(selection); at = at->next)
			if (at != children)
				select_below(selection, CONTAINER_OF(at, struct node, sibling));
	}
}

static void extend_run(struct node *node)
{
	struct small_files *run = node->files->small_files;
	bool is_on = run->scope && monotonic_now() - run->last_read < RUN_PAUSE;
	struct node *scope = is_on ? run->scope : node->parent;

	if (!is_on)
		run->length = run->fetched = 0;
	while (!node_is_within(node, scope))
		scope = scope->parent;
	node_ref(scope);
	node_unref(run->scope);
	run->scope = scope;
	run->length++;
	run->last_read = monotonic_now();
}

void note_head_used(struct node *node)
{
	if (!is_small(node))
		return;
	extend_run(node);
	node->files->small_files->used++;
}

static void guess(struct selection *selection, struct node *node)
{
	struct files *files = node->files;
	struct small_files *run = files->small_files;

	extend_run(node);
	if (run->length < SHORTEST_RUN)
		return;

	bool paid_off = run->fetched && run->used * 2 >= run->fetched;
	run->window = paid_off ? MIN(run->window * GROWTH, MOST_READ_ITEMS) : FEWEST_FILES;
	selection->most = run->window;
	selection->most_bytes = MIN(GROWTH * files->channel->download_pace.size, MOST_BYTES);
	select_following(selection, node, run->scope);
	run->fetched = selection->count;
	run->used = 1;
}

struct range *fetch_head(struct content *content)
{
	struct node *node = content->node;
	struct files *files = node->files;
	AUTO_FREE struct selection *selection = NEW(struct selection);
	const struct range *next = range_from(content, 0);
	size_t length = node->status.size <= WHOLE_AT_ONCE ? node->status.size + SLACK : HEAD;

	length = MIN(length, files->channel->download_pace.size);
	if (next)
		length = MIN(length, (size_t)next->extent.offset);

	/* Waiting for memory here could deadlock, so without it each open gets a page. */
	size_t charge = budget_try_take(&files->download_memory, length) ? length : 0;
	if (!charge)
		length = MIN(length, SLACK);
	struct range *head = range_new(content, (struct extent){ 0, length }, charge);
	selection->ranges[selection->count++] = head;
	if (is_small(node) && files->options.cache_timeout > 0)
		guess(selection, node);
	fetch_ranges(selection->ranges, selection->count);
	return head;
}

void anticipate_open(struct node *node)
{
	if (!is_wanted(node) || node->placing || name_is_fresh(node, INFINITY))
		return;

	AUTO(content_unrefp) struct content *content = content_of(node);
	fetch_head(content);
}
