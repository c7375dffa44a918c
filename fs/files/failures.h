/* Changes that failed while nobody waited for them, kept until somebody is told. */
#pragma once

#include "state.h"

/* Logs the sentence too. `owner` only identifies the entry, and may be NULL. */
void failures_add(struct files *files, const void *owner, int error, const char *sentence);

enum telling {
	UNTOLD,
	HINTED, /* A call has failed, but the next barrier must still report it. */
	REPORTED,
};

/* The owner is going, or has told its caller. */
void failures_disown(struct files *files, const void *owner, enum telling telling);
/* The errno of the first failure that no call has had yet, or 0. They all stay listed. */
int failures_hint(struct call *call, struct files *files);
/* Empties the list. Returns the first errno, or 0; `lines` may be NULL. */
int failures_report(struct call *call, struct files *files, struct buf *lines);
