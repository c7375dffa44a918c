/* A step is one change, while it is being applied.
 *
 * A guest may die anywhere in a step, and the next then runs it again. So a step that would do harm
 * twice states its intent just before, and looks at `redo` first.
 *
 * Threads: steps run one at a time. */
#pragma once

#include <e2bfs/wire/changes.h>

#include "bytes.h"
#include "holdings.h"
#include "receipt.h"

struct step_directory {
	int fd; /* O_PATH, or -1. */
	struct timespec mtime_before;
	bool changed;
};

struct step {
	struct call *call;
	const struct holdings *holdings;
	const struct change *change;
	struct span payload;
	struct receipt_line *line;
	const struct intent *redo; /* What an earlier run of it stated, or NULL. */

	/* What it leaves for the outcome. */
	struct found subject;
	struct timespec ctime_before;
	struct step_directory directories[2];
};

enum {
	OF_SUBJECT,
	OF_DESTINATION
};

void step_intend(struct step *step, struct intent intent);

/* Finds the change's file, as the subject. */
int step_find(struct step *step, enum binding binding);
/* Makes what has that name the subject. */
int step_take(struct step *step, int directory, const char *name);
/* The step keeps the result. */
int step_directory(struct step *step, int which);

/* Gives the change's time to a file that it has changed, as wire/changes.h says. */
void step_date(const struct step *step, int fd, struct timespec mtime_before);
void step_close(struct step *step);
