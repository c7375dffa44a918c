/* Keeps the stream from e2bfs-guest while it is wanted, and gives each frame to whoever awaits it.
 *
 * The stream's thread makes one attempt each time that it is asked to, so those who wait decide for
 * how long to go on, and nothing is sent for a mount that nobody uses.
 *
 * Threads: call from any thread. Its lock comes before the link's alone, and is not held while a
 * news callback runs. */
#pragma once

#include <e2bfs/base/list.h>
#include <e2bfs/channel/channel.h>

struct switchboard;

/* One attempt at a question, from when it has an ID until its answer is whole. */
struct line {
	const struct question *question;
	struct answer *answer;
	uint64_t id, stream;
	uint64_t outbox_length;   /* If not 0, the answer's body is yet to be downloaded. */
	uint64_t unpacked_length; /* If not 0, it is yet to be unpacked. */
	_Atomic double ended;     /* When the result came. */
	atomic_bool piping; /* If the guest dies now, its FIFO may hold the upload for good. */

	/* Private. */
	struct list link;
	pthread_cond_t changed;
	uint64_t incarnation; /* Of the process that was there when it opened, or 0. */
	double last_sign;
	bool subscribed, in_callback;
	int result;
	char *why;
};

/* Borrows both. The first hello fills in the channel's user. */
struct switchboard *switchboard_new(struct channel *channel, struct envd *envd);
/* No line may be open. */
void switchboard_free(struct switchboard *board);

/* Waits until there is a stream, through as many attempts as the retry allows. */
int switchboard_connect(struct retry *retry, struct switchboard *board);
bool switchboard_is_connected(struct switchboard *board);
/* Waits until there is no stream, or the call is given up. */
void switchboard_await_end(struct call *call, struct switchboard *board);

/* The caller owns the path. NULL if the guest has no such mailbox. */
char *switchboard_mailbox(struct switchboard *board, size_t which);

/* Gives the line its ID, and the IDs of the others as struct request_head has them. Has the stream
 * started if there is none, without waiting. */
void line_open(struct call *call, struct switchboard *board, struct line *line,
	       struct buf *awaited);
/* Once the request has been uploaded: waits for the result, across breaks of the stream. */
int line_await(struct retry *retry, struct switchboard *board, struct line *line);
void line_close(struct switchboard *board, struct line *line);
