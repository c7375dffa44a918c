/* How requests reach e2bfs-guest, and replies come back. docs/architecture.md has the reasons.
 *
 * A request is a seal, a head (struct request_head and the kind's arguments) and a body. It is
 * uploaded to the guest's inbox in one or more pieces, each behind an envelope. All that the guest
 * says comes down one stream, as frames.
 *
 * Threads: these are plain values. */
#pragma once

#include <sys/types.h>

#include <e2bfs/wire/codec.h>

enum request_kind {
	REQUEST_GOODBYE,
	REQUEST_COMMAND_START,
	REQUEST_COMMAND_FOLLOW,
	REQUEST_COMMAND_LIST,
	REQUEST_COMMAND_REMOVE,
	REQUEST_COMMAND_SIGNAL,
	REQUEST_COMMAND_INPUT,
	REQUEST_COMMAND_DISCARD,
	REQUEST_COMMAND_READ,
	REQUEST_COMMAND_KEYS,
	REQUEST_COMMAND_RESIZE,
	REQUEST_LOOK,
	REQUEST_XATTRS,
	REQUEST_SPACE,
	REQUEST_MOUNTS,
	REQUEST_READ,
	REQUEST_SEEK,
	REQUEST_STAGE,
	REQUEST_MATCH,
	REQUEST_CHANGE,
	REQUEST_LOCK,
	REQUEST_LOCK_ERA,
	REQUEST_EVENTS,
	REQUEST_WATCH,
	REQUEST_PORTS_BEGIN,
	REQUEST_PORTS_SEND,
	REQUEST_PORTS_FOLLOW,
	REQUEST_KINDS,
};

#define LONGEST_HEAD (4UL << 20)
#define LONGEST_BODY (16UL << 20) /* Of a request. */
#define LONGEST_FRAME (1UL << 20)
#define LONGEST_INLINE (256UL << 10)
#define SHORTEST_PACKED (2UL << 10)
/* Whether more bytes than these are worth packing is judged by samples. */
#define PACKING_SAMPLES 16
#define PACKING_SAMPLE 2048UL
#define MOST_AWAITED 16384

/* Below each of the guest's mailboxes. A piece whose name is PIPE_PREFIX and a count may find a
 * FIFO waiting for it. */
#define INBOX "in"
#define OUTBOX "out"
#define PIPE_PREFIX "p"
#define MOST_MAILBOXES 2

/* What the program prints first, as start.sh does: each word is ended by a NUL. */
#define WORD_INTACT "intact"
#define WORD_FRAMES "frames"

/* All in seconds. A guest that hears nothing for long leaves, so a request that gives news is ended
 * now and then, to be made again. */
#define HEARTBEAT_INTERVAL 1.0
#define LONGEST_SUBSCRIPTION 10.0

/* These two have a fixed size, and are little-endian. */
struct envelope {
	uint64_t id;
	uint64_t total, offset, length; /* Of the request, and of this piece within it. */
	uint64_t check;
};

struct seal {
	uint64_t head_length, head_hash;
};

struct envelope envelope_close(struct envelope envelope);
/* False if it is not one that envelope_close() could have made. */
bool envelope_open(struct envelope *envelope);

struct request_head {
	enum request_kind kind;
	size_t inline_limit; /* A longer body of the reply goes to the outbox. */
	/* The earlier requests that are still awaited, as their distances below this one's ID. All
	 * others are dead: they stop, are never started, and give back what they hold. */
	struct wire_bytes awaited;
	/* The number of the stream on which the reply is expected, which may be yet to start. */
	uint64_t stream;
	/* The reply's body, and news, are packed if that saves this percentage. 0 means never. */
	unsigned least_gain;
};

void wire_request_head(struct wire *wire, struct request_head *head);

enum frame_type {
	FRAME_HELLO, /* First on every stream. */
	FRAME_BUSY,  /* The IDs of the requests that are being worked on. */
	FRAME_NEWS,
	FRAME_PACKED_NEWS, /* Its true length, as a number, and then its bytes as deflate. */
	FRAME_BODY,        /* The next bytes of a reply's body. */
	FRAME_REPLY,
	FRAME_AGAIN, /* There will be no reply. */
};

/* On the stream, each follows its length in four bytes, little-endian. */
struct frame {
	enum frame_type type;
	uint64_t id;
	struct wire_bytes content;
};

void frame_add(struct buf *stream, struct frame frame);
/* The number of bytes that the first frame takes, 0 if more must come, or -EPROTO. */
ssize_t frame_parse(const char *bytes, size_t length, struct frame *out);

struct hello {
	uint64_t incarnation; /* Another for each process. */
	const char *user, *home;
	uid_t uid;
	gid_t gid;
	struct wire_bytes groups; /* Numbers. */
	const char *spool;
	const char *mailboxes[MOST_MAILBOXES]; /* The best first. The others may be empty. */
};

void wire_hello(struct wire *wire, struct hello *hello);

struct reply {
	int error;
	const char *why; /* May be empty. */
	struct wire_bytes head;
	/* If not 0, the body has that length, and is the file named by the ID, in decimal, in the
	 * first mailbox's outbox. */
	uint64_t outbox_length;
	/* If not 0, the body is a bare deflate stream of that many bytes. */
	uint64_t unpacked_length;
};

void wire_reply(struct wire *wire, struct reply *reply);
