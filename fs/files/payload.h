/* Bytes on their way to the sandbox, and their upload into its spool.
 * Threads: these take no lock and need none; a payload belongs to one thread at a time. */
#pragma once

#include "progress.h"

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
	struct budget_account *account; /* If set, the blocks were charged to it. */
};

/* What a block takes from the budget. */
static inline size_t block_cost(size_t length)
{
	return length + 2 * sizeof(struct block);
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

/* A name among the parts that has never been used. The caller owns it. */
char *piece_name(struct files *files);

/* One attempt to upload some of the payload under that name. Call it without the lock. */
int payload_upload_piece(struct retry *retry, struct files *files, const struct payload *payload,
			 size_t start, size_t length, const char *name);

/* Uploads all of it, in as many pieces as the link needs, and gives their names with blanks between
 * them. Call it without the lock. `progress` may be NULL. */
int payload_upload(struct retry *retry, struct files *files, const struct payload *payload,
		   struct progress *progress, char **pieces);

/* Adds the names of all files that stem from the pieces, each ended by a NUL. */
void add_piece_names(struct buf *names, const char *pieces);
