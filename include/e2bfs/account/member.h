/* One sandbox of the account: what the API last said of it, and its directory.
 *
 * A member costs no connection or thread until its directory is entered. From then on its link is
 * blocked whenever the sandbox is known to be paused or gone, so that calls fail at once and no
 * request can wake it.
 *
 * Threads: call from any thread. A member's lock comes after the fleet's and the roster's, and
 * before the engine's; it is never held across a request. */
#pragma once

#include <e2bfs/base/table.h>
#include <e2bfs/e2b/control.h>
#include <e2bfs/tree/sandbox_directory.h>

struct member {
	struct mount *mount;
	char *id;
	struct sandbox_directory *directory;
	atomic_uint references; /* To its directory's own items. The fleet owns the member. */

	pthread_mutex_t lock;
	pthread_cond_t quiet;
	struct sandbox_info info;
	/* Monotonic times: when `info` was asked for, and when its state began, as far as we know.
	 */
	double asked, state_since;
	bool talking;  /* A question or an order to the API is under way: one at a time. */
	double failed; /* When the API last gave no answer. */
	struct sandbox *sandbox; /* Once connected. The directory owns it. */
	char *interpreter_url, *traffic_token;
	bool closing;

	/* The keeper's, under `lock`. */
	double tended, extended;
	bool at_cap;   /* The plan allows no later end for this run. */
	bool untended; /* The last try failed, and that has been logged. */

	/* The fleet's, under its lock. */
	struct table_slot slot;
	struct list link;
	bool busy; /* A worker has it. */
};

/* `place` is as for sandbox_directory_new(). The member is gone until it is told otherwise. */
struct member *member_new(struct mount *mount, const char *id, const char *place);
/* Closes the sandbox. Nothing may be using it. */
void member_free(struct member *member);

/* Takes in what the API said when asked at that monotonic time, unless newer news has come. */
void member_learn(struct member *member, const struct sandbox_info *info, double asked);

/* Asks the API, unless it has been asked since that monotonic time. Returns the state. */
int member_look(struct call *call, struct member *member, double since);
enum sandbox_state member_state(struct member *member);

int member_resume(struct call *call, struct member *member);
/* A create or a resume asks for an hour at most. This asks for the rest of -o timeout, which cannot
 * be left to the keeper: whoever wants that much may unmount at once, or close the laptop. */
int member_grant_long_timeout(struct call *call, struct member *member);
