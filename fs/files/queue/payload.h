/* Bytes on their way to the sandbox.
 * Threads: these take no lock and need none; a payload belongs to one thread at a time. */
#pragma once

#include <e2bfs/wire/files.h>

#include "../engine.h"

/* One write. */
struct block {
	struct block *next;
	off_t offset;
	size_t length;
	char bytes[];
};

/* Zero is an empty payload. */
struct payload {
	struct block *first, *last;
	size_t length;
	size_t extents;                 /* Runs of blocks that follow each other in the file. */
	off_t start, end;               /* They all lie between these. */
	struct budget_account *account; /* If set, the blocks were charged to it. */
};

/* What a block takes from the budget. */
static inline size_t block_cost(size_t length)
{
	return length + 2 * sizeof(struct block);
}

static inline off_t block_end(const struct block *block)
{
	return block->offset + (off_t)block->length;
}

struct block *block_new(const void *bytes, size_t length, off_t offset);
/* Takes the block. */
void payload_add(struct payload *payload, struct block *block);
void payload_free(struct payload *payload);

static inline struct payload payload_take(struct payload *payload)
{
	struct payload taken = *payload;

	*payload = (struct payload){ 0 };
	return taken;
}

/* Copies whatever the payload has of that range of the file over the buffer. */
void payload_overlay(const struct payload *payload, char *buffer, size_t size, off_t offset);

/* The extent that begins with that block. Moves on to the block after it. */
struct extent payload_next_run(const struct block **block);
/* Appends its extents, as they go on the wire. */
void payload_add_extents(const struct payload *payload, struct buf *out);
/* Appends a struct iovec for each block, which borrows it. */
void payload_add_iovecs(const struct payload *payload, struct buf *iovecs);
/* The same for a part of one extent, where the blocks rise. It lies at or after *from, which moves
 * along. */
void payload_add_slice(struct block **from, struct extent slice, struct buf *iovecs);

static inline void question_set_body(struct question *question, const struct buf *iovecs)
{
	question->body = (const struct iovec *)iovecs->data;
	question->body_parts = iovecs->length / sizeof(struct iovec);
}
