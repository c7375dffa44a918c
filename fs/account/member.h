/* One sandbox of the account: what the API last said of it, and what follows for its link.
 *
 * A member costs no connection or thread until its directory is entered. From then on its link is
 * blocked whenever the sandbox is known to be paused or gone, so that calls fail at once and no
 * request can wake it.
 *
 * Threads: call from any thread. A member's lock comes after the fleet's and the roster's, and
 * before the engine's and the link's; it is never held across a request. */
#pragma once

#include <e2bfs/base/table.h>
#include <e2bfs/e2b/control.h>
#include <e2bfs/tree/sandbox_directory.h>

/* Seconds for a question to the API in the middle of other work. */
#define ASIDE_PATIENCE 2.0

struct member {
	struct mount *mount;
	char *id;
	struct sandbox_directory *directory;
	atomic_uint references;  /* To its directory's own items. The fleet owns the member. */
	struct workers *courier; /* Carries out its orders. */
	/* A call after this monotonic time resumes it. INFINITY unless -o wake applies just now. */
	_Atomic double wake_after;

	pthread_mutex_t lock;
	pthread_cond_t quiet;
	struct sandbox_info info;
	/* Monotonic times: when `info` was asked for, and when its state began, as far as we know.
	 */
	double asked, state_since;
	bool talking;  /* A question or an order to the API is under way: one at a time. */
	double failed; /* When the API last gave no answer. */
	/* What this mount has made of it, or is making of it; else SANDBOX_RUNNING. */
	enum sandbox_state ordered;
	struct sandbox *sandbox; /* Once connected. The directory owns it. */
	bool blocked;            /* Its link is. */
	char *interpreter_url, *traffic_token;
	bool closing;

	/* The keeper's, under `lock`. */
	double tended, extended, rolled_over, worked;
	bool at_cap;   /* The plan allows no later end for this run. */
	bool untended; /* The last try failed, and that has been logged. */

	/* The fleet's, under its lock. */
	struct table_slot slot;
	struct list link;
	bool busy; /* A worker has it. */
};

/* Takes in what the API said when asked at that monotonic time, unless newer news has come. */
void member_learn(struct member *member, const struct sandbox_info *info, double asked);

/* Asks the API, unless it has been asked since that monotonic time. Returns the state. */
int member_look(struct call *call, struct member *member, double since);
enum sandbox_state member_state(struct member *member);

/* The errno and sentence for a call on the sandbox in that state, or 0. */
int member_refuse(struct call *call, const struct member *member, enum sandbox_state state);

/* Whether a call has come that -o wake resumes the sandbox for. Takes no lock. */
bool member_is_awaited(const struct member *member);

/* Copies what `news` tells, and keeps the rest, since each kind of reply leaves some fields out. */
void sandbox_info_merge(struct sandbox_info *kept, const struct sandbox_info *news);

/* The rest need the lock. */

/* Waits until nobody talks. The caller may then set `talking`, until member_end_talk(). */
int member_await_quiet(struct call *call, struct member *member);
void member_end_talk(struct member *member);
/* member_learn(), for whoever talks. */
void member_take_news(struct member *member, const struct sandbox_info *info, double asked);

/* Blocks or unblocks the link, as what is known demands. */
void member_gate(struct member *member);
/* Whether a connected sandbox has a transfer, a waiting change or a running job. */
bool member_has_work(const struct member *member);
