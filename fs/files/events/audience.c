#include "audience.h"

#include <e2bfs/wire/events.h>

#include "../cache/address.h"
#include "../fetch/look.h"
#include "rumours.h"

#define DIRECTORIES_AT_ONCE 256
#define MOST_ENTRIES_AT_ONCE 50000

/* A child as it was before the look. It is held. */
struct memory {
	struct node *node, *parent;
	uint64_t digest;
	off_t size;
	struct timespec mtime;
};

static struct node **directories_of(const struct audience *audience)
{
	return (struct node **)audience->directories.data;
}

size_t audience_size(const struct audience *audience)
{
	return audience->directories.length / sizeof(struct node *);
}

void audience_free(struct audience *audience)
{
	for (size_t i = 0; i < audience_size(audience); i++)
		node_unref(directories_of(audience)[i]);
	buf_free(&audience->directories);
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

static bool is_watched(const struct node *node, const struct buf *inodes)
{
	return node->references &&
	       bsearch(&node->number, inodes->data, inodes->length / sizeof(uint64_t),
		       sizeof(uint64_t), compare_numbers);
}

static void gather(struct audience *audience, struct node *directory, const struct buf *inodes,
		   unsigned depth)
{
	bool belongs = is_watched(directory, inodes);

	LIST_EACH(child, &directory->directory->children, struct node, sibling) {
		if (child->directory && depth < DEEPEST_RUMOUR)
			gather(audience, child, inodes, depth + 1);
		else if (!belongs)
			belongs = is_watched(child, inodes);
	}
	if (belongs && node_is_identified(directory))
		buf_add(&audience->directories, &(struct node *){ node_ref(directory) },
			sizeof(struct node *));
}

void audience_find(struct audience *audience, struct files *files,
		   const struct newsfeed_hooks *hooks)
{
	AUTO_BUF inodes = { 0 };

	if (!files->counts.holders)
		return;
	{
		UNLOCKED(&files->lock);
		hooks->find_watched(hooks->context, &inodes);
		if (!inodes.length)
			return;
		qsort(inodes.data, inodes.length / sizeof(uint64_t), sizeof(uint64_t),
		      compare_numbers);
	}
	gather(audience, cache_root(files), &inodes, 0);
}

void audience_describe(const struct audience *audience, struct buf *arguments)
{
	for (size_t i = 0; i < MIN(audience_size(audience), MOST_FAVOURITES); i++) {
		AUTO_ADDRESS address = address_of_name(directories_of(audience)[i], "");

		if (arguments->length > LONGEST_HEAD / 2)
			break;
		wire_directory_ref(WIRE_WRITER(arguments), &address.ref.place.directory);
	}
}

/* One look, with what was known before it. */
struct comparison {
	struct buf memories, rumours;
	struct node *directories[DIRECTORIES_AT_ONCE];
	bool were_listed[DIRECTORIES_AT_ONCE];
	size_t count;
};

static size_t count_memories(const struct comparison *comparison)
{
	return comparison->memories.length / sizeof(struct memory);
}

static int compare_memories(const void *a, const void *b)
{
	return compare_numbers(&(uint64_t){ (uintptr_t)((const struct memory *)a)->node },
			       &(uint64_t){ (uintptr_t)((const struct memory *)b)->node });
}

static void remember(struct comparison *comparison, struct node *directory)
{
	comparison->were_listed[comparison->count] = directory->directory->listed.asked > 0;
	comparison->directories[comparison->count++] = directory;
	LIST_EACH(child, &directory->directory->children, struct node, sibling) {
		if (child->state == NODE_ABSENT)
			continue;

		struct memory memory = { node_ref(child), directory, child->seen.digest,
					 child->seen.size, child->seen.mtime };
		buf_add(&comparison->memories, &memory, sizeof(memory));
	}
}

static void add_rumour(struct comparison *comparison, enum event_kind kind, unsigned marks,
		       struct node *node)
{
	struct scene scene = { node->parent, node->name, node };

	/* It may only have moved. */
	if (kind == EVENT_REMOVE && node->directory)
		scene.node = NULL;
	if (node->directory)
		marks = MARK_DIRECTORY | (marks & MARK_ATTRIBUTES);
	rumours_add(&comparison->rumours, kind, marks, scene, (struct scene){ 0 });
}

static void compare_known(struct comparison *comparison, const struct memory *memory)
{
	struct node *node = memory->node;

	if (node->state == NODE_LOST && !node->told.mourned) {
		node->told.mourned = true;
		add_rumour(comparison, EVENT_REMOVE, 0, node);
	}
	if (node->state != NODE_PRESENT || node->directory || node->seen.digest == memory->digest)
		return;
	if (node->seen.size == memory->size && same_time(node->seen.mtime, memory->mtime))
		add_rumour(comparison, EVENT_CHANGE, MARK_ATTRIBUTES, node);
	else
		add_rumour(comparison, EVENT_CHANGE, MARK_WRITTEN | MARK_CLOSED, node);
}

static void find_newcomers(struct comparison *comparison, struct node *directory)
{
	LIST_EACH(child, &directory->directory->children, struct node, sibling) {
		const struct memory *memory =
			bsearch(&(struct memory){ child }, buf_text(&comparison->memories),
				count_memories(comparison), sizeof(*memory), compare_memories);

		if (child->state == NODE_PRESENT && !name_is_ahead(child) &&
		    (!memory || memory->parent != directory))
			add_rumour(comparison, EVENT_CREATE,
				   MARK_CLOSED | (child->status.size ? MARK_WRITTEN : 0), child);
	}
}

static ssize_t compare(struct call *call, struct comparison *comparison,
		       const struct newsfeed_hooks *hooks)
{
	const struct look_item how = { .most_entries = MOST_ENTRIES_AT_ONCE, .optional = true };
	struct memory *memories = (struct memory *)comparison->memories.data;
	struct files *files = comparison->directories[0]->files;
	AUTO_LOOK look = { files, .spare_entries = MOST_ENTRIES_AT_ONCE };
	ssize_t entries = 0;

	look_for_name(&look, cache_root(files), "");
	for (size_t i = 0; i < comparison->count; i++)
		look_for_listing(&look, comparison->directories[i], how);
	int r = look_send(call, &look);

	if (memories)
		qsort(memories, count_memories(comparison), sizeof(*memories), compare_memories);
	for (size_t i = 0; i < count_memories(comparison); i++)
		compare_known(comparison, &memories[i]);
	for (size_t i = 0; i < comparison->count; i++) {
		struct node *directory = comparison->directories[i];
		if (comparison->were_listed[i])
			find_newcomers(comparison, directory);
		rumours_add_vague(&comparison->rumours, directory);
		entries += (ssize_t)directory->directory->child_count;
	}

	for (size_t i = 0; i < count_memories(comparison); i++)
		node_unref(memories[i].node);
	buf_free(&comparison->memories);
	rumours_spread(&comparison->rumours, files, hooks);
	return r < 0 ? r : entries;
}

ssize_t audience_catch_up(struct call *call, const struct audience *audience, double since,
			  const struct newsfeed_hooks *hooks)
{
	ssize_t entries = 0;

	for (size_t next = 0; next < audience_size(audience);) {
		struct comparison comparison = { 0 };

		while (next < audience_size(audience) && comparison.count < DIRECTORIES_AT_ONCE &&
		       count_memories(&comparison) < MOST_ENTRIES_AT_ONCE / 2) {
			struct node *directory = directories_of(audience)[next++];
			if (directory->directory->missed_at >= since)
				remember(&comparison, directory);
		}

		if (!comparison.count)
			break;

		ssize_t r = compare(call, &comparison, hooks);
		if (r < 0)
			return r;
		entries += r;
	}
	return entries;
}
