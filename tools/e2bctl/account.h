/* What the commands on an account's sandboxes share: which ones are meant, and the way to the API.
 * Threads: the main one, but for the tasks of account_each(). */
#pragma once

#include <e2bfs/e2b/control.h>

#include "places.h"

/* For how many seconds a sandbox runs after a resume or a fork, unless --timeout says. */
#define DEFAULT_TIMEOUT 300

struct target {
	char *id;
	bool done;
	int result;
	char *cause;
	json_object *findings; /* For the task to set. The account frees it. */
};

/* Zero is empty. */
struct account {
	struct api *api; /* NULL until account_connect(). */
	struct places places;
	struct target *targets;
	size_t count;
};

#define AUTO_ACCOUNT AUTO(account_free) struct account
void account_free(struct account *account);

/* Finds the key, unless that has been done, and makes the call one for a first contact. */
int account_connect(struct call *call, struct account *account);

/* Fills in the targets, and the places. The words, which end with NULL, are IDs, or else KEY=VALUE
 * for those with all of that metadata. With none, it is the sandbox of the mount: see
 * places_find_own(). */
int account_choose(struct call *call, struct account *account, const char *chosen_mount,
		   char **words);
/* The same, for a command that takes one ID at most. */
int account_choose_one(struct call *call, struct account *account, const char *chosen_mount,
		       char *word, const char **id);

/* Each word must be KEY=VALUE. With none *metadata stays NULL, and else the caller owns it. */
int parse_metadata(struct call *call, char **words, json_object **metadata);

/* Fails if the API knows no such sandbox. Since it has answered, the call is now more patient. */
int account_look_up(struct call *call, const struct account *account, const char *id,
		    struct sandbox_info *info);

/* For a sandbox that has been asked to run for that many seconds: asks for what one request cannot
 * give, and warns if the plan grants less. */
int account_prolong(struct call *call, const struct account *account, const char *id,
		    unsigned seconds);

/* Returns 1 if the target is done with, 0 if it is left for a later task, or a negative errno. */
typedef int target_task(struct call *call, const struct account *account, struct target *target,
			const void *context);

/* Runs the task for each target that is not done, several at once. */
void account_each(struct account *account, target_task *task, const void *context);
/* Prints why targets have failed, and returns the exit code. */
int account_report(const struct account *account);

/* From now on, a signal to end only ends the calls of account_each() and this one, which may be
 * NULL. So a request that must be seen through is, and its outcome is printed. The signal takes
 * effect in account_heed_signals(), which main() calls last. */
void account_defer_signals(struct call *call);
void account_heed_signals(void);

/* The value of --timeout. */
int parse_timeout(struct call *call, const char *text, unsigned *seconds);
