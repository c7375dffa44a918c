#include <e2bfs/e2b/connect.h>

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#define PREFIX_SIZE 5
#define FLAG_LAST 2

void connect_add_frame(struct buf *stream, const char *payload, size_t length)
{
	uint32_t big_endian = htonl((uint32_t)length);

	buf_putc(stream, 0);
	buf_add(stream, &big_endian, sizeof(big_endian));
	buf_add(stream, payload, length);
}

/* The size of the whole frame, as far as its start tells. */
static size_t frame_size(const struct buf *partial)
{
	uint32_t big_endian;

	if (partial->length < PREFIX_SIZE)
		return PREFIX_SIZE;
	memcpy(&big_endian, partial->data + 1, sizeof(big_endian));
	return PREFIX_SIZE + (size_t)ntohl(big_endian);
}

int connect_decode(struct call *call, struct connect_decoder *decoder, const char *bytes,
		   size_t length)
{
	struct buf *partial = &decoder->partial;

	while (length) {
		size_t taken = MIN(length, frame_size(partial) - partial->length);
		buf_add(partial, bytes, taken);
		bytes += taken;
		length -= taken;

		if (decoder->ended || (partial->data[0] & ~FLAG_LAST))
			return fail(call, -EPROTO, "the sandbox's reply is not a Connect stream");
		if (frame_size(partial) > PREFIX_SIZE + CONNECT_FRAME_LIMIT)
			return fail(call, -EMSGSIZE, "the sandbox sends a frame of over %lu MiB",
				    CONNECT_FRAME_LIMIT >> 20);
		if (partial->length < frame_size(partial))
			continue;

		decoder->ended = partial->data[0] & FLAG_LAST;
		int r = decoder->frame(decoder->context, decoder->ended,
				       partial->data + PREFIX_SIZE, partial->length - PREFIX_SIZE);
		buf_truncate(partial, 0);
		if (r < 0)
			return r;
	}
	return 0;
}
