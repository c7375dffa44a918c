/* Guessing, from how directories are used, what else a look should ask for. */
#pragma once

#include "look.h"

enum purpose {
	FOR_LOOKUP,
	FOR_READING,
};

struct guesses *guesses_new(void);

/* `child` is the one that was found, or NULL. */
void note_use(struct node *node, enum purpose purpose, struct node *child);

/* Whether a name that the cache cannot answer for should be had by listing its directory. */
bool is_worth_listing(struct node *directory, const struct node *child);

/* Adds the listing and, if it seems part of a walk, what that will come to next. Else it adds the
 * recent directories too. */
void guess_around_listing(struct look *look, struct node *node, enum purpose purpose);
/* Adds the directories that were used lately and have gone stale. */
void guess_recent(struct look *look, const struct node *except);
