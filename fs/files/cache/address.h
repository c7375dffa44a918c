/* How a node is named to the sandbox. An address holds as of the end of the queue. */
#pragma once

#include "cache.h"

struct address {
	struct file_ref ref; /* Its name is borrowed from the node. */
	char *path, *below;
};

#define AUTO_ADDRESS AUTO(address_free) struct address
void address_free(struct address *address);

/* Whatever has that name in the directory. With "", the directory itself. */
struct address address_of_name(const struct node *directory, const char *name);
/* The same for a file that was opened by name, and may turn out to be in the directory's successor.
 */
struct address address_for_content(const struct node *directory, const char *name);
/* The node's own file. It is taken for granted that the address gets sent. */
struct address address_of(struct node *node);

/* The change that the sandbox must have applied before an address means anything there. */
uint64_t address_awaits(const struct node *node);
