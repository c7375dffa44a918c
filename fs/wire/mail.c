#include <e2bfs/wire/mail.h>

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <string.h>

#define LONGEST_REQUEST (sizeof(struct seal) + LONGEST_HEAD + LONGEST_BODY)
#define LONGEST_SENTENCE 511

static uint64_t check_of(const struct envelope *closed)
{
	return wire_hash(closed, offsetof(struct envelope, check), 0);
}

struct envelope envelope_close(struct envelope envelope)
{
	struct envelope closed = { htole64(envelope.id), htole64(envelope.total),
				   htole64(envelope.offset), htole64(envelope.length) };

	closed.check = htole64(check_of(&closed));
	return closed;
}

bool envelope_open(struct envelope *envelope)
{
	if (le64toh(envelope->check) != check_of(envelope))
		return false;

	*envelope = (struct envelope){ le64toh(envelope->id), le64toh(envelope->total),
				       le64toh(envelope->offset), le64toh(envelope->length) };
	return envelope->total <= LONGEST_REQUEST && envelope->offset <= envelope->total &&
	       envelope->length <= envelope->total - envelope->offset;
}

void wire_request_head(struct wire *wire, struct request_head *head)
{
	WIRE_NUMBER(wire, head->kind, REQUEST_KINDS - 1);
	WIRE_NUMBER(wire, head->inline_limit, LONGEST_INLINE);
	wire_bytes(wire, &head->awaited, MOST_AWAITED * sizeof(uint64_t));
	wire_u64(wire, &head->stream);
	WIRE_NUMBER(wire, head->least_gain, 100);
}

static void wire_frame(struct wire *wire, struct frame *frame)
{
	WIRE_NUMBER(wire, frame->type, FRAME_AGAIN);
	wire_u64(wire, &frame->id);
	wire_bytes(wire, &frame->content, LONGEST_FRAME);
}

void frame_add(struct buf *stream, struct frame frame)
{
	size_t start = stream->length;
	uint32_t length = 0;

	buf_add(stream, &length, sizeof(length));
	wire_frame(WIRE_WRITER(stream), &frame);
	length = htole32(stream->length - start - sizeof(length));
	memcpy(stream->data + start, &length, sizeof(length));
}

ssize_t frame_parse(const char *bytes, size_t length, struct frame *out)
{
	uint32_t claimed;

	if (length < sizeof(claimed))
		return 0;
	memcpy(&claimed, bytes, sizeof(claimed));
	claimed = le32toh(claimed);
	if (claimed > LONGEST_FRAME + sizeof(*out))
		return -EPROTO;
	if (length - sizeof(claimed) < claimed)
		return 0;

	struct wire wire = wire_reader(bytes + sizeof(claimed), claimed);
	wire_frame(&wire, out);
	return wire_is_done(&wire) ? (ssize_t)(sizeof(claimed) + claimed) : -EPROTO;
}

static void wire_short_path(struct wire *wire, const char **path, bool required)
{
	wire_path(wire, path);
	if (!wire->out)
		wire_require(wire, strlen(*path) < PATH_MAX / 2 && (**path || !required));
}

void wire_hello(struct wire *wire, struct hello *hello)
{
	wire_u64(wire, &hello->incarnation);
	wire_text(wire, &hello->user, LOGIN_NAME_MAX);
	wire_short_path(wire, &hello->home, true);
	WIRE_NUMBER(wire, hello->uid, UINT32_MAX);
	WIRE_NUMBER(wire, hello->gid, UINT32_MAX);
	wire_bytes(wire, &hello->groups, NGROUPS_MAX * sizeof(uint64_t));
	wire_short_path(wire, &hello->spool, true);
	for (size_t i = 0; i < MOST_MAILBOXES; i++)
		wire_short_path(wire, &hello->mailboxes[i], i == 0);
}

void wire_reply(struct wire *wire, struct reply *reply)
{
	wire_errno(wire, &reply->error);
	wire_text(wire, &reply->why, LONGEST_SENTENCE);
	wire_bytes(wire, &reply->head, LONGEST_FRAME);
	WIRE_NUMBER(wire, reply->outbox_length, INT64_MAX);
	WIRE_NUMBER(wire, reply->unpacked_length, INT64_MAX);
}
