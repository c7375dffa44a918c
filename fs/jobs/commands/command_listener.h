/* Hears of all the runs that a mount follows in one sandbox, through one subscription.
 *
 * When the runs change, or the subscription nears its end, the next is made while it still stands,
 * so that no output has to wait. Reports may therefore come twice, and are merged by their offsets.
 *
 * Threads: call from any thread. Its lock comes after the job model's. */
#pragma once

#include <e2bfs/jobs/job.h>

#include "command_requests.h"

struct listener;

/* What has been heard of a run, and not yet taken. Each tail ends at its log's size. */
struct tidings {
	struct command_state state;
	struct buf tails[COMMAND_LOGS];
};

void tidings_free(struct tidings *tidings);

/* Private, from listener_add() to listener_remove(). */
struct hearing {
	struct list link;
	struct tidings tidings;
	bool expected, fresh;
	int error;
	char *why;
	pthread_cond_t changed;
};

/* Borrows both, and works in the directory's background. */
struct listener *listener_new(struct job_directory *directory, struct sandbox *sandbox);
void listener_free(struct listener *listener);

void listener_add(struct listener *listener, struct hearing *hearing,
		  const struct command_interest *interest);
void listener_remove(struct listener *listener, struct hearing *hearing);
/* For a report that has come another way. */
void listener_tell(struct listener *listener, const struct command_report *report);
/* Waits, through any outage, for something new. *out must be zero. */
int listener_await(struct call *call, struct listener *listener, struct hearing *hearing,
		   struct tidings *out);
