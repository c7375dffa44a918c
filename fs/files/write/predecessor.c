#include "predecessor.h"

#include <ctype.h>

#define SMALLEST_PREDECESSOR (256 * KIB)

enum likeness {
	UNLIKE,
	BESIDE_A_TEMPORARY,
	BEING_READ, /* As by sed -i. */
	NAMESAKE,   /* And more by the length of what the names share. */
};

/* As "data.bin" stands in ".data.bin.Ab12Cd" and "data.bin~", but not in "data.bin2". */
static bool stands_in(const char *inner, const char *outer)
{
	for (const char *at = outer; (at = strstr(at, inner)); at++)
		if ((at == outer || !isalnum((unsigned char)at[-1])) &&
		    !isalnum((unsigned char)at[strlen(inner)]))
			return true;
	return false;
}

/* rsync's names begin with a dot too, but those are namesakes or else new files. */
static bool looks_temporary(const char *name)
{
	return strcasestr(name, "tmp") || starts_with(name, ".goutputstream-");
}

static size_t likeness(const struct node *node, const struct node *other)
{
	if (other == node || other->state != NODE_PRESENT || other->drafted ||
	    !S_ISREG(other->status.mode) || other->status.size < SMALLEST_PREDECESSOR)
		return UNLIKE;
	if (stands_in(other->name, node->name) || stands_in(node->name, other->name))
		return NAMESAKE + MIN(strlen(node->name), strlen(other->name));
	if (other->content && other->opens)
		return BEING_READ;
	return looks_temporary(node->name) ? BESIDE_A_TEMPORARY : UNLIKE;
}

struct node *guess_predecessor(struct node *node)
{
	struct node *best = NULL;
	size_t greatest = UNLIKE;

	if (node->state == NODE_PRESENT && node->seen.size >= SMALLEST_PREDECESSOR)
		return node;
	if (!node_has_name(node))
		return NULL;

	LIST_EACH(other, &node->parent->directory->children, struct node, sibling) {
		size_t score = likeness(node, other);
		if (score > greatest ||
		    (best && score == greatest && other->status.size > best->status.size)) {
			best = other;
			greatest = score;
		}
	}
	return best;
}
