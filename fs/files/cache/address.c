#include "address.h"

#define LONGEST_WALK 1.0 /* Seconds from the lookup of a directory to the call in it. */

void address_free(struct address *address)
{
	free(address->path);
	free(address->below);
}

/* Else whoever asks is in it, or has it open, and means no other. */
static bool may_be_reached_by_name(const struct node *directory)
{
	if (directory->parent && monotonic_now() > directory->told.name_until + LONGEST_WALK)
		return false;
	while (directory && node_has_name(directory))
		directory = directory->parent;
	return !directory;
}

struct address address_of_name(const struct node *directory, const char *name)
{
	const struct node *anchor = directory;

	while (anchor->parent && !node_is_identified(anchor))
		anchor = anchor->parent;

	struct address address = {
		.path = node_path(anchor),
		.below = node_path_from(directory, anchor),
	};
	address.ref.place =
		(struct place){ { address.path, anchor->status.id, address.below }, name };
	address.ref.place.directory.irreplaceable =
		node_is_identified(anchor) && !may_be_reached_by_name(anchor);
	return address;
}

struct address address_for_content(const struct node *directory, const char *name)
{
	struct address address = address_of_name(directory, name);

	address.ref.place.directory.irreplaceable = false;
	return address;
}

struct address address_of(struct node *node)
{
	if (node->directory)
		return address_of_name(node, "");

	struct address address = address_for_content(node->parent, node->name);
	if (!node->pin || !node->pin->unbound)
		address.ref.id = node->status.id;
	if (node->pin) {
		address.ref.pin = node->pin->number;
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
