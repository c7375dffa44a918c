/* How a node is named to the sandbox. An address holds as of the end of the queue. */
#pragma once

#include "cache.h"

struct address {
	struct file_ref ref; /* Its name is borrowed from the node. */
	char *path, *below;
};

#define AUTO_ADDRESS AUTO(address_free) struct address
void address_free(struct address *address);

/* Whether the kernel cannot have come there by its path. Then the caller is in it or has it open,
 * and does not mean a directory that has replaced it. */
bool is_irreplaceable(const struct node *directory);

/* Whatever has that name in the directory. With "", the directory itself. */
struct address address_of_name(const struct node *directory, const char *name);
/* The node's own file. It is taken for granted that the address gets sent. */
struct address address_of(struct node *node);

/* The change that the sandbox must have applied before an address means anything there. */
uint64_t address_awaits(const struct node *node);
