/* Taking in what the sandbox tells of its files.
 *
 * Answers come in any order, so each has the guest's stamp, and `asked`, when its question was put.
 * None overrules a newer one, or a change that the sandbox has yet to apply. */
#pragma once

#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/reads.h>

#include "cache.h"

/* Makes the sandbox send the whole of the node's directory. */
#define UNKNOWN_DIGEST 1

/* What a directory has under a name, as of the stamp: that file, or with NULL nothing. */
void observe_name(struct node *directory, const char *name, const struct sighting *sighting,
		  uint64_t stamp, double asked);
/* Whether names as of that stamp are of any use. */
bool names_are_news(const struct node *directory, uint64_t stamp, double asked);
/* It has just those names that were observed with this stamp; or, `unchanged`, those it had. */
void observe_listing(struct node *directory, uint64_t stamp, double asked, bool unchanged);
uint64_t listing_digest(const struct node *directory);

/* What the node's own address has led to. */
void observe_file(struct node *node, const struct sighting *sighting, double asked);
/* The same from a read. Returns whether the bytes are of the present version. */
bool observe_read(struct node *node, const struct read_result *result, struct premise premise,
		  double asked);
/* Its address leads nowhere. */
void observe_loss(struct node *node);

/* These follow a change of this mount's, which is no longer counted in the node. */
void observe_subject(struct node *node, enum change_kind kind, const struct outcome *outcome,
		     double asked);
void observe_own_directory(struct node *directory, const struct sighting *sighting, double asked);
void observe_placement(struct node *node, uint64_t stamp, double asked);
/* What was expected of it may not have come about. */
void distrust(struct node *node);

/* A publication is about to be queued, which may give it another file. */
void expect_new_identity(struct node *node);
