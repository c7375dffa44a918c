/* A look asks the sandbox about many directories at once, and takes the answer into the cache. */
#pragma once

#include <e2bfs/wire/looks.h>

#include "../cache/cache.h"

/* Zero but for `files`, it is empty. */
struct look {
	struct files *files;
	size_t spare_entries; /* For the optional listings. */

	/* Private. */
	struct buf targets, items;
};

void look_free(struct look *look);
#define AUTO_LOOK AUTO(look_free) struct look

bool look_has_room(const struct look *look);

/* These add to the question. The directory's address must mean something already. With "" for the
 * name, it is about the directory itself, wherever that is. */
void look_for_name(struct look *look, struct node *directory, const char *name);
/* `how` has the limits of a look_item. */
void look_for_listing(struct look *look, struct node *directory, struct look_item how);

/* Fails as the first thing asked for does; with -EFBIG if that has too many entries. */
int look_send(struct call *call, struct look *look);

/* Whether a look that is under way may list it. */
bool listing_is_on_its_way(const struct node *directory);
