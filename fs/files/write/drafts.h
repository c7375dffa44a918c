/* All of a sandbox's drafts. */
#pragma once

#include "draft.h"

struct drafts *drafts_new(void);

/* Sends off what is being edited, and the new content for which is_finished() is true, if that is
 * not NULL. */
void drafts_send_off(struct files *files,
		     bool (*is_finished)(const void *context, const struct draft *draft),
		     const void *context);
/* Whether any that was written before that time is yet to have its publication queued. */
bool drafts_are_publishing(const struct files *files, double before);
/* Sends off what is being edited, and waits until what is being published is in the queue. */
int drafts_flush(struct call *call, struct files *files);
size_t drafts_cancel(struct node *within);
size_t drafts_count_busy(const struct files *files);
void drafts_describe(struct files *files, const char *prefix, json_object *array);
/* Sends what has waited long enough. Returns whether any draft still has work. */
bool drafts_tick(struct files *files);
