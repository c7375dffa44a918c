/* Listing directories, with a guess at which will be wanted next when a tree is being walked. */
#pragma once

#include "cache.h"

enum listing_purpose {
	FOR_READING, /* All names are needed. */
	FOR_LOOKUP,  /* One is, so a large directory is not worth listing. */
};

/* Fetches the directory's listing, or waits for a fetch that may bring it. `guess` allows more to
 * be fetched with it. The caller looks again afterwards. */
int walk_fetch(struct call *call, struct node *directory, enum listing_purpose purpose, bool guess);

/* The directory's listing has been of use. */
void walk_note_use(struct node *directory, enum listing_purpose purpose);

/* A missing name has been asked for. In a directory that is being filled, more will be, so its
 * listing is renewed in the background before it expires. */
void walk_note_miss(struct node *directory);
