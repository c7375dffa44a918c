/* A flight is one batch of records, from when it is sent until its answer has been dealt with. */
#pragma once

#include "record.h"

struct flight {
	struct list link;
	struct files *files;
	struct record *first;
	size_t count;

	/* Read again for each attempt. */
	struct batch_head head;
	struct call call;
	double asked;

	/* Set when it is over. */
	bool over;
	int result;
	bool may_have_run; /* Though the result is negative. */
	struct answer answer;
	size_t tried;

	/* Private. */
	struct buf changes, iovecs;
	size_t bytes;
};

struct flight *flight_new(struct files *files, uint64_t number);
void flight_free(struct flight *flight);

/* Takes the record that follows its last, if there is room. */
bool flight_board(struct flight *flight, struct record *record);

/* Lets go of the lock until it is over. On success, the answer's body has `tried` sound outcomes,
 * of which only the last may be a failure. */
void flight_fly(struct flight *flight);
