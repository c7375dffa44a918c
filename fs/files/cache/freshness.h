/* What may be believed without asking the sandbox. Nothing else compares times for that.
 *
 * `asked` is when a question was put: an answer to one put later is good enough for it, whatever
 * has happened since. */
#pragma once

#include "cache.h"

struct freshness *freshness_new(void);

/* Whether the node has its name, or with NODE_ABSENT nothing does; whether its status is right; and
 * whether a directory has no other children than those known. */
bool name_is_fresh(const struct node *node, double asked);
bool status_is_fresh(const struct node *node, double asked);
bool listing_is_fresh(const struct node *directory, double asked);
/* For something of a sandbox that is no node. */
bool vouch_is_fresh(const struct files *files, struct vouch vouch);

/* For how many more seconds the kernel may believe them. */
double name_life(const struct node *node);
double status_life(const struct node *node);

/* Whether it was once complete, and is now stale or soon will be. */
bool listing_is_ageing(const struct node *directory);

void vouch_for(struct vouch *vouch, double asked);

void doubt_node(struct node *node);
/* Only its status, and only until a later question, or an event, brings another. */
void doubt_sighting(struct node *node);
void doubt_all(struct files *files);
/* Only what was asked by then. */
void doubt_all_before(struct files *files, double when);
/* A file with several names has been changed through one of them. */
void doubt_links(struct files *files);

/* News from that directory has found no node to amend. An older answer may yet bring one. */
void note_stray_news(struct files *files, const struct file_id *directory);
/* For a node with a new name or ID: doubts what was asked before such news. */
void heed_stray_news(struct node *node);

/* Frees what is stale and unused, if the tree has grown enough to be worth the walk. */
void prune_stale(struct files *files);
