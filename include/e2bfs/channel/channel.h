/* The way to e2bfs-guest: one question, one answer.
 *
 * The channel uploads and starts the program when it is needed, and again after it has left or was
 * killed. It holds a stream only while there are questions, and for a moment after.
 *
 * Threads: call from any thread. Questions do not wait for each other. Call with no lock held that
 * a news callback takes. */
#pragma once

#include <sys/uio.h>

#include <e2bfs/channel/gauge.h>
#include <e2bfs/channel/pace.h>
#include <e2bfs/e2b/envd.h>
#include <e2bfs/wire/mail.h>

/* Who we are in the sandbox. */
struct guest_user {
	char *name;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	size_t group_count;
	char *home; /* Absolute, with no "..". */
};

bool guest_user_in_group(const struct guest_user *user, gid_t gid);

/* What a transfer has moved, in bytes as they are before packing. */
struct tally {
	atomic_ullong bytes, retries;
};

/* All of it is borrowed, and all but the kind is optional. */
struct question {
	enum request_kind kind;
	struct buf arguments;
	const struct iovec *body;
	size_t body_parts;
	/* The handler can take the body as it comes, and suffers no harm if it stops half way. */
	bool piped;
	size_t limit; /* For the answer's body, past which it is -EMSGSIZE. */
	/* Nobody waits for the answer yet, so its body may take a round trip more to spare bytes.
	 */
	bool unhurried;
	struct tally *tally;

	/* Gets each piece of news, in order, on the stream's thread, which waits for it: so it must
	 * be quick and ask no question. A negative errno ends the question. It is never running
	 * once the question has returned. A break of the stream makes such a question -EAGAIN. */
	int (*news)(void *context, const char *bytes, size_t length);
	void *context;
};

struct answer {
	struct buf head, body;
	/* Counts the processes that have served this channel. What one held open, the next lacks.
	 */
	uint64_t incarnation;
	bool packed;  /* The body came that way. */
	bool refused; /* The error is the handler's own, rather than the link's. */
};

#define AUTO_ANSWER AUTO(answer_free) struct answer
void answer_free(struct answer *answer);

/* Tests put the guest's own code behind this, in their process. Fields are read-only. */
struct channel {
	/* One attempt, which is -EAGAIN if the request may or may not have run. It replaces
	 * *answer, which must be zero or an earlier one; the caller frees it in any case. */
	int (*attempt)(struct retry *retry, struct channel *channel,
		       const struct question *question, struct answer *answer);
	struct link *link;
	char *mount_id;
	char *spool;
	struct guest_user user;
	struct pace upload_pace, download_pace;
	struct gauge upload_gauge, download_gauge;
	bool compresses;
};

/* Reaches the sandbox, and starts the program. Borrows envd, and copies the ID. */
int channel_open(struct call *call, struct envd *envd, const char *mount_id, bool compresses,
		 struct channel **out);
/* Has the program tidy up and leave, if that is quickly done. No question may be under way. */
void channel_close(struct channel *channel);

/* Attempts until there is an answer. */
int channel_ask(struct call *call, struct channel *channel, const struct question *question,
		struct answer *answer);

/* What packing must save in the direction of one of its gauges, as gauge_least_gain() gives it. */
static inline unsigned channel_least_gain(const struct channel *channel, struct gauge *gauge)
{
	return channel->compresses ? gauge_least_gain(gauge) : 0;
}

/* Fails unless a reader of an answer has come to its end, and found it sound. */
int channel_check(struct call *call, const struct wire *reader);

/* Whether a process that envd lists with this argument is one that starts the program. */
bool channel_owns_script(const char *argument);
