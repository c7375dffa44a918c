#include "echoes.h"

static struct echo_path path_of(const struct echoes *echoes, const struct trail *trail)
{
	struct echo_path path = { .count = trail->count };

	if (!trail->count)
		return path;
	path.steps = xcalloc(trail->count, sizeof(*path.steps));
	for (size_t i = 0; i < trail->count; i++) {
		path.steps[i].name = trail->steps[i].name;
		if (trail->steps[i].node)
			path.steps[i].item = (struct item){ echoes->ops, trail->steps[i].node };
	}
	free(trail->steps);
	free(path.steps[0].name);
	path.steps[0].name = xstrdup(echoes->place);
	return path;
}

static void spread(void *context, const struct rumour *rumour)
{
	const struct echoes *echoes = context;

	mount_echo(echoes->mount,
		   (struct echo){ rumour->kind, rumour->marks, path_of(echoes, &rumour->at),
				  path_of(echoes, &rumour->from) });
}

static void find_watched(void *context, struct buf *inodes)
{
	mount_find_watched(((struct echoes *)context)->mount, inodes);
}

struct newsfeed_hooks echoes_hooks(struct echoes *echoes)
{
	return (struct newsfeed_hooks){ spread, find_watched, echoes };
}
