/* One script made from the first records of the queue, and one upload with their small payloads.
 * guest/batch.sh is the other half.
 * Threads: a batch belongs to the queue's sender. Its records are `taken`, and so do not change. */
#pragma once

#include "queue.h"

/* A failure ends its batch, whose other payloads must then go up again. So the next batch has one
 * record, and each after a success twice as many. */
#define GREATEST_CAUTION 12U

struct batch {
	struct files *files;
	uint64_t number;
	struct change **changes;
	size_t change_count;
	size_t *steps; /* How many records each covers: small files of one directory share one. */
	size_t step_count;
	struct buf litter;

	struct node **watched; /* Held. */
	size_t watch_count;
	struct buf watch_line;
	struct look look;

	struct buf step_lines;
	struct payload payload;
	char *pieces;

	/* Results. */
	struct call call, upload_call;
	int upload_result;
	size_t steps_done;
	struct status_reader statuses;
	struct buf reply;
	/* These are about the step after those that are done, if there is one. */
	int step_result;
	bool payload_missing, may_have_begun;
};

/* Takes at least one record, and none after that number. */
void batch_plan(struct batch *batch, struct files *files, uint64_t last_number);
void batch_free(struct batch *batch);

/* Without the lock: makes step_lines and the payload. */
void batch_compose(struct batch *batch);

/* Without the lock. A failure is that of the whole batch, with its sentence in batch->call. */
int batch_run(struct batch *batch);
