/* The sealed parts of drafts: uploaded side by side, and submitted to the queue in order. */
#pragma once

#include "draft.h"

/* Seals what is filling, if anything. Up to `carried_size` bytes travel with their batch, which
 * saves a round trip but holds up the queue. */
void part_seal(struct draft *draft, size_t carried_size);

/* Ends the replacement: after its parts, the new content becomes the file. */
void part_seal_publication(struct draft *draft);

/* Gives a draft that is replacing its stage, unless it has one. */
void draft_open_stage(struct draft *draft);

/* Submits the parts that are ready and whose paths are certain, or frees those of a failed draft.
 */
void parts_submit(struct draft *draft);
/* The same for all drafts, once a node has stopped `moving`. */
void parts_resume(struct files *files);
