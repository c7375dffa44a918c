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

static uint64_t last_displacement(const struct node *node)
{
	uint64_t last = 0;

	for (; node; node = node->parent)
		if (node->told.displacement && name_is_leased(node))
			last = MAX(last, node->told.displacement);
	return last;
}

int check_way(struct call *call, struct node *node)
{
	struct warning *warning = &node->files->ways->warnings[(unsigned)call->pid % WARNINGS];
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

	uint64_t displacement = last_displacement(node);
	if (!displacement ||
	    (warning->thread == call->pid && warning->displacement >= displacement))
		return 0;
	*warning = (struct warning){ call->pid, displacement };
	return -ESTALE;
}
