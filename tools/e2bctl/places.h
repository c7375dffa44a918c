/* The directories in which the user's mounts show sandboxes of an account. A mount has to be told
 * of a pause, and has changes that a copy must include.
 * Threads: read-only once found. */
#pragma once

#include <e2bfs/base/call.h>
#include <e2bfs/base/json.h>

struct place {
	char *id;
	char *mountpoint;
	char *prefix; /* "" or "sandboxes/ID/". */
};

/* Zero is empty. */
struct places {
	struct place *all;
	size_t count;
};

void places_free(struct places *places);

/* Adds those that are connected, in each of the user's mounts that answers. */
void places_find(struct places *places);

/* Adds the sandbox of the mount at `chosen`, or of the one that find_mount() picks, and gives its
 * ID, borrowed. In a fleet, that is the one around the working directory. */
int places_find_own(struct call *call, struct places *places, const char *chosen, const char **id);

/* Waits for the changes to that sandbox in every place, and fails if one did. */
int places_sync(struct call *call, const struct places *places, const char *id);

/* Writes the word to `state` in every place. Returns how many took it. */
int places_order(struct call *call, const struct places *places, const char *id, const char *word);

/* Reads info.json in any place. Returns 0 if there is none, else 1, and the caller owns *info. */
int places_read_info(struct call *call, const struct places *places, const char *id,
		     json_object **info);
