#include "rumours.h"

static struct trail_step step_to(struct node *node, const char *name)
{
	if (node)
		node->files->counts.holders++;
	return (struct trail_step){ node_ref(node), xstrdup(name) };
}

static size_t depth_of(struct scene scene)
{
	size_t depth = 0;

	for (const struct node *at = scene.directory; at && depth <= DEEPEST_RUMOUR;
	     at = at->parent)
		depth++;
	return depth;
}

static struct trail trail_to(struct scene scene)
{
	struct trail trail = { .count = depth_of(scene) + 1 };

	if (!scene.directory)
		return (struct trail){ 0 };
	trail.steps = xcalloc(trail.count, sizeof(*trail.steps));

	struct trail_step *step = &trail.steps[trail.count - 1];
	*step = step_to(scene.node, scene.name);
	for (struct node *at = scene.directory; at; at = at->parent)
		*--step = step_to(at, at->name);
	return trail;
}

static bool may_be_watched(struct scene scene)
{
	return scene.directory && scene.directory->files->counts.holders &&
	       (scene.directory->references || (scene.node && scene.node->references));
}

void rumours_add(struct buf *rumours, enum event_kind kind, unsigned marks, struct scene at,
		 struct scene from)
{
	if (!may_be_watched(at) && !may_be_watched(from))
		return;
	if (depth_of(at) > DEEPEST_RUMOUR || depth_of(from) > DEEPEST_RUMOUR)
		return;
	/* All that is not a directory is made again as a regular file. */
	if (kind == EVENT_CREATE && at.node && !at.node->directory &&
	    !S_ISREG(at.node->status.mode))
		at.node = NULL;

	const struct rumour rumour = { kind, marks, trail_to(at), trail_to(from) };
	buf_add(rumours, &rumour, sizeof(rumour));
}

void rumours_add_vague(struct buf *rumours, struct node *directory)
{
	rumours_add(rumours, EVENT_CHANGE, MARK_DIRECTORY | MARK_ATTRIBUTES,
		    (struct scene){ directory->parent, directory->name, directory },
		    (struct scene){ 0 });
}

void rumours_spread(struct buf *rumours, struct files *files, const struct newsfeed_hooks *hooks)
{
	const struct rumour *all = (const struct rumour *)rumours->data;

	UNLOCKED(&files->lock);
	for (size_t i = 0; i < rumours->length / sizeof(*all); i++)
		hooks->spread(hooks->context, &all[i]);
	buf_free(rumours);
}
