#include "address.h"

void address_free(struct address *address)
{
	free(address->path);
	free(address->below);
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
