#include "address.h"

#define LONGEST_WALK 1.0 /* Seconds from the lookup of a directory to the call in it. */

void address_free(struct address *address)
{
	free(address->path);
	free(address->below);
}

static const struct node *anchor_of(const struct node *directory)
{
	while (directory->parent && !node_is_identified(directory))
		directory = directory->parent;
	return directory;
}

bool is_irreplaceable(const struct node *directory)
{
	const struct node *at = anchor_of(directory);

	if (at->parent && monotonic_now() > at->told.name_until + LONGEST_WALK)
		return true;
	while (at && node_has_name(at))
		at = at->parent;
	return at;
}

struct address address_of_name(const struct node *directory, const char *name)
{
	const struct node *anchor = anchor_of(directory);
	struct address address = {
		.path = node_path(anchor),
		.below = node_path_from(directory, anchor),
	};

	address.ref.place = (struct place){
		{ address.path, anchor->status.id, address.below, is_irreplaceable(anchor) },
		name,
	};
	return address;
}

struct address address_of(struct node *node)
{
	if (node->directory)
		return address_of_name(node, "");

	struct address address = address_of_name(node->parent, node->name);
	if (!node->pin || !node->pin->unbound)
		address.ref.id = node->status.id;
	if (node->pin) {
		address.ref.pin = node->pin->number;
		address.ref.place.directory.irreplaceable = node->pin->in_irreplaceable;
		node->pin->sent = true;
	}
	return address;
}

uint64_t address_awaits(const struct node *node)
{
	uint64_t last = 0;

	for (; node && !(node->directory && node_is_identified(node)); node = node->parent)
		last = MAX(last, node->placed);
	return last;
}
