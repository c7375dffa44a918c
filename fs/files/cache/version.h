/* Telling from a file's status whether the sandbox has added to it or rewritten it. */
#pragma once

#include "cache.h"

/* What has become of the node's fingerprint. */
enum proof {
	PROOF_NONE,
	PROOF_HOLDS,
	PROOF_BROKEN,
};

/* Compares a status with the one that was seen before it. */
void version_judge(struct node *node, const struct file_status *seen, enum proof proof);
/* Whether it is too early for a verdict on one that is suspect. */
bool version_may_be_growing(const struct node *node);
void version_doubt(struct node *node);
void version_break(struct node *node);
