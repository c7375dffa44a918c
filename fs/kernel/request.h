/* A request from the kernel, as a call into the tree: who asks, when to give up, and the reply.
 * Threads: a request belongs to one thread at a time. It gets exactly one reply. */
#pragma once

#include <e2bfs/net/link.h>

#include "layer.h"

/* How to tell that nobody waits for the answer any more. */
enum caller_watch {
	/* The kernel sends an interrupt, once, for any signal. Only a fatal one counts. */
	WATCH_INTERRUPT,
	/* But any signal ends the wait for a lock. */
	WATCH_ANY_SIGNAL,
	/* Reads ahead get no interrupt, and outlive their process. */
	WATCH_PROCESS,
	/* Nor can the close of an exiting process be interrupted. */
	WATCH_EXIT,
};

struct request {
	struct call call;
	struct kernel *kernel;
	fuse_req_t req;
	uint64_t epoch; /* See inodes_epoch(). */

	enum caller_watch watch;
	/* For WATCH_EXIT: wait while bytes move on this link. */
	struct link_watch traffic;
	bool waited_before; /* For the same file, until a signal ended that. */

	/* Private. */
	double next_look;
	bool caller_left;
};

#define REQUEST(name, req)                                                                         \
	AUTO(request_end) struct request name;                                                     \
	request_init(&(name), req)

void request_init(struct request *request, fuse_req_t req);

static inline void request_end(struct request *request)
{
	call_end_reply(&request->call);
}

/* Whether the caller has a signal that would end a read from a pipe, and that means "stop". */
bool request_is_told_to_stop(struct request *request);

/* The item behind an ID, borrowed; -EACCES if it is not for this caller. */
int request_item(struct request *request, fuse_ino_t id, struct item *out);
/* The same for a directory, in which the name must be possible. */
int request_parent(struct request *request, fuse_ino_t id, const char *name, struct item *out);

/* Takes from the mode of a new file what the caller's umask, or the directory, forbids. */
int request_mask(struct request *request, struct item directory, mode_t *mode);

/* For an item that does not judge access itself: whether its mode lets its owner. */
int request_check_mode(struct request *request, struct item item, int wanted);

/* Logs the sentence of a failure, unless that is an ordinary answer or has just been logged. */
void request_log(struct request *request, int result);

/* Each replies with the failure if the result is negative. */
void reply_result(struct request *request, int result);
void reply_attributes(struct request *request, int result, fuse_ino_t id,
		      const struct attributes *attributes);
/* Takes the entry's reference. */
void reply_entry(struct request *request, int result, const struct entry *entry);
