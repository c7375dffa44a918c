/* The hidden files that gather new content (wire/changes.h). Each is held with its directory, so
 * it is found wherever that goes, and keeps its bytes even if the sandbox removes it.
 * Threads: call from any thread. Its lock is taken before that of the directories. */
#pragma once

#include "../premises.h"
#include "directories.h"

struct stages;

/* Borrows both. */
struct stages *stages_new(const struct premises *premises, struct directories *directories);
/* Leaves the files where they are. */
void stages_free(struct stages *stages);

/* An O_PATH descriptor for the caller to close. With `makes`, one that has no ID yet is made. */
int stages_open(struct stages *stages, const struct file_ref *ref, bool makes);
/* Whoever writes for a request that may be dead holds this, and sees that it is not. */
pthread_mutex_t *stages_guard(struct stages *stages, uint64_t number);

/* Gives a stage that is open its public name. -EXDEV if it cannot get there. */
int stages_rename(struct stages *stages, uint64_t number, int directory, const char *name,
		  unsigned flags);
/* Removes it, unless it was renamed, and forgets it for good. */
void stages_drop(struct stages *stages, const struct file_ref *ref);
void stages_drop_all(struct stages *stages);

/* If a directory has nothing but this mount's stages, moves them up, and returns true. */
bool stages_evacuate(struct stages *stages, int parent, const char *name);

/* Keeps the notes true. Returns whether there are stages. */
bool stages_tick(struct stages *stages);
