/* Changes that failed while nobody waited for them, kept until somebody is told. */
#pragma once

#include "state.h"

/* Logs the sentence too. `owner` only identifies the entry, and may be NULL. */
void failures_add(struct files *files, const void *owner, int error, const char *sentence);
/* The owner is going. If `reported`, its failure goes too. */
void failures_disown(struct files *files, const void *owner, bool reported);
/* Empties the list. Returns the first errno, or 0; `lines` may be NULL. */
int failures_report(struct call *call, struct files *files, struct buf *lines);
