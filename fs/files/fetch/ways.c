#include "ways.h"

#include <math.h>

#include "../cache/freshness.h"
#include "../cache/lease.h"
#include "ensure.h"

#define WARNINGS 251

struct ways {
	struct warning {
		pid_t thread;
		uint64_t displacement; /* The last that it has been told of. */
	} warnings[WARNINGS];
};

struct ways *ways_new(void)
{
	return NEW(struct ways);
}

static struct node *find_doubtful(struct node *node, double asked)
{
	while (node &&
	       !(name_is_leased(node) && node_has_name(node) && !name_is_fresh(node, asked)))
		node = node->parent;
	return node;
}

static int renew_way(struct call *call, struct node *node)
{
	double asked = monotonic_now();

	for (struct node *next; (next = find_doubtful(node, asked));) {
		AUTO_NODE *doubtful = node_ref(next);
		int r = ensure_name(call, doubtful);
		/* What lies above the caller's own directory may be closed to it. */
		if (r == -EACCES)
			doubtful->told.name_until = 0;
		else if (r < 0)
			return r;
	}
	return 0;
}

static struct warning *warning_of(const struct call *call, const struct node *node)
{
	return &node->files->ways->warnings[(unsigned)call->pid % WARNINGS];
}

/* The last to have moved among the node and those above it, unless the caller has been told. */
static struct node *find_displaced(const struct call *call, struct node *node)
{
	const struct warning *warning = warning_of(call, node);
	uint64_t last = warning->thread == call->pid ? warning->displacement : 0;
	struct node *displaced = NULL;

	for (; node; node = node->parent) {
		if (node->told.displacement > last && name_is_leased(node)) {
			displaced = node;
			last = node->told.displacement;
		}
	}
	return displaced;
}

static int warn(const struct call *call, struct node *node)
{
	const struct node *displaced = find_displaced(call, node);

	if (!displaced)
		return 0;
	*warning_of(call, node) = (struct warning){ call->pid, displaced->told.displacement };
	return -ESTALE;
}

int check_way(struct call *call, struct node *node)
{
	int r = renew_way(call, node);

	if (r < 0)
		return r;
	return warn(call, node);
}

/* Takes the path apart. */
static bool leads_nowhere(struct call *call, struct node *start, char *path)
{
	AUTO_NODE *node = node_ref(start);

	for (const char *name; (name = strsep(&path, "/"));) {
		struct node *child = NULL;
		if (!*name)
			continue;
		int r = find_child(call, node, name, &child);
		if (r < 0)
			return r == -ENOENT || r == -ENOTDIR || r == -ESTALE;
		node_unref(node);
		node = child;
	}
	return false;
}

int check_way_to_name(struct call *call, struct node *directory, const char *name)
{
	int r = renew_way(call, directory);
	const struct node *displaced = find_displaced(call, directory);

	if (r < 0 || !displaced)
		return r;

	AUTO_FREE char *between = node_path_from(directory, displaced);
	AUTO_FREE char *by_path = xasprintf("%s/%s/%s", displaced->told.old_path, between, name);
	AUTO_FREE char *from_within = xstrdup(name);
	if (leads_nowhere(call, directory, from_within) &&
	    leads_nowhere(call, cache_root(directory->files), by_path))
		return -ENOENT;
	return warn(call, directory);
}
