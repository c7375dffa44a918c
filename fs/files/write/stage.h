/* A stage is a hidden file in the sandbox, where new content gathers until it is published. Parts
 * go to it side by side, outside the queue. */
#pragma once

#include "../cache/address.h"
#include "../queue/record.h"

struct stage;

/* part_ended() runs for each part, with a cause if it failed, until the stage is let go. */
struct stage_owner {
	void (*part_ended)(void *context, int result, const char *cause);
	void *context;
};

/* For a node's new content. It comes about with its first part or change. */
struct stage *stage_new(struct node *node, struct stage_owner owner);
/* Stops its parts, and has it removed. Accepts NULL. */
void stage_discard(struct stage *stage);
/* For one that a queued publication will take. It must be idle. */
void stage_hand_over(struct stage *stage);

/* How many bytes the next part should have. */
size_t stage_part_size(const struct stage *stage);
/* Takes the payload. */
void stage_send(struct stage *stage, struct payload payload);
bool stage_is_idle(const struct stage *stage);
/* Whether another part would have to wait for its turn. */
bool stage_is_saturated(const struct stage *stage);
/* What its parts have moved, which is then counted from zero. */
void stage_collect_tally(struct stage *stage, struct tally *tally);

/* It is taken for granted that the address gets sent. */
struct address stage_address(struct stage *stage);
/* Later parts wait for this queued change to it. */
void stage_follow(struct stage *stage, uint64_t change);
