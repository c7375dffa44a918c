/* A supervisor's way to its command's input: first what is stored in the spool, then keys.
 * Threads: the supervisor has one. */
#pragma once

#include "orders.h"

#define MOST_TYPISTS 64

struct intake {
	int sink;   /* A pipe or a terminal that never blocks. Owned; -1 once it is closed. */
	int stored; /* Owned, and optional. */
	bool is_terminal;

	/* Private. */
	bool ends, blocked;
	off_t given, freed;
	struct buf keys;
	struct typist {
		uint64_t id, offset;
	} typists[MOST_TYPISTS]; /* The latest first. */
};

/* Passes on some of what waits. Call it again when the sink has room, if intake_has_more(). */
void intake_advance(struct intake *intake);
bool intake_has_more(const struct intake *intake);
/* For the orders about input and keys. */
int64_t intake_obey(struct intake *intake, const struct order *order);
void intake_close(struct intake *intake);
