#include "route.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>
#include <e2bfs/net/gzip.h>

#define SMALLEST_PIPED (64UL << 10)
#define SMALLEST_TIMED (32UL << 10)
/* The stream's base64 makes a body a third longer. */
#define LONGEST_UNHURRIED_INLINE (8UL << 10)
/* Seconds for which an upload goes on after the reply, so that its connection can be kept. */
#define GRACE 0.25

/* A request's bytes, which lie in many places, and a position among them. */
struct parts {
	struct iovec *all;
	size_t count, total;
	size_t index, start;
};

struct piece {
	struct envelope envelope; /* Closed. */
	struct parts *parts;
	size_t offset, length;
	bool packed;
	size_t sent;
};

/* Stands in for the question's call while a piece is uploaded. */
struct uploading {
	struct call call;
	struct call *asker;
	const struct line *line;
};

static size_t copy_parts(struct parts *parts, size_t offset, char *buffer, size_t size)
{
	size_t done = 0;

	if (offset < parts->start)
		parts->index = parts->start = 0;
	while (done < size) {
		const struct iovec *part = &parts->all[parts->index];
		size_t skip = offset + done - parts->start;
		if (skip >= part->iov_len) {
			parts->start += part->iov_len;
			parts->index++;
			continue;
		}
		size_t length = MIN(size - done, part->iov_len - skip);
		memcpy(buffer + done, (const char *)part->iov_base + skip, length);
		done += length;
	}
	return done;
}

static ssize_t read_piece(void *context, char *buffer, size_t size, uint64_t offset)
{
	struct piece *piece = context;
	size_t done = 0;

	if (offset < sizeof(piece->envelope)) {
		done = MIN(size, sizeof(piece->envelope) - offset);
		memcpy(buffer, (const char *)&piece->envelope + offset, done);
	}
	if (done < size)
		done += copy_parts(piece->parts,
				   piece->offset + offset + done - sizeof(piece->envelope),
				   buffer + done, size - done);
	return (ssize_t)done;
}

static bool is_needless(struct call *call)
{
	const struct uploading *uploading = CONTAINER_OF(call, struct uploading, call);
	double ended = uploading->line->ended;

	return call_check(uploading->asker) < 0 || (ended && monotonic_now() - ended > GRACE);
}

static bool is_worth_packing(struct route *route, const struct piece *piece)
{
	unsigned least_gain = channel_least_gain(&route->channel, &route->channel.upload_gauge);
	size_t stride = piece->length / PACKING_SAMPLES, each = MIN(stride, PACKING_SAMPLE);

	if (!least_gain || piece->length < SHORTEST_PACKED)
		return false;

	AUTO_FREE char *samples = xmalloc(each * PACKING_SAMPLES);
	for (size_t i = 0; i < PACKING_SAMPLES; i++)
		copy_parts(piece->parts, piece->offset + i * stride, samples + i * each, each);
	return deflate_gain(samples, each * PACKING_SAMPLES) >= least_gain;
}

static int send_source(struct retry *retry, struct route *route, struct piece *piece,
		       const char *path, const struct http_request *source)
{
	if (piece->packed)
		return envd_upload_packed(retry, route->envd, path, source, &piece->sent);
	piece->sent = piece->length;
	return envd_upload(retry, route->envd, path, source);
}

static int post(struct retry *retry, struct route *route, const struct line *line,
		struct piece *piece, const char *path)
{
	struct call *asker = retry->call;
	struct uploading uploading = {
		.call = { .abandoned = is_needless,
			  .patience = asker->patience,
			  .pid = asker->pid },
		.asker = asker,
		.line = line,
	};
	const struct http_request source = {
		.body_length = sizeof(piece->envelope) + piece->length,
		.read = read_piece,
		.context = piece,
	};

	retry->call = &uploading.call;
	int r = send_source(retry, route, piece, path, &source);
	retry->call = asker;
	if (r == -EINTR)
		return call_check(asker);
	return r < 0 ? fail(asker, r, "%s", uploading.call.why) : 0;
}

static int post_to_pipe(struct retry *retry, struct route *route, struct line *line,
			struct piece *piece)
{
	AUTO_FREE char *mailbox = switchboard_mailbox(route->board, 0);
	AUTO_FREE char *path =
		xasprintf("%s/" INBOX "/" PIPE_PREFIX "%llu", mailbox, ++route->pipes_named);

	line->piping = true;
	int r = post(retry, route, line, piece, path);
	line->piping = false;
	if (r == -EINVAL)
		route->pipes_refused = true;
	/* The reader has gone, or the name was taken by a file for which there was no room. */
	return r == -EPIPE || r == -ENXIO ? -EAGAIN : r;
}

static int post_to_file(struct retry *retry, struct route *route, const struct line *line,
			struct piece *piece)
{
	int r = -ENOSPC;

	for (size_t i = 0; i < MOST_MAILBOXES && r == -ENOSPC; i++) {
		AUTO_FREE char *mailbox = switchboard_mailbox(route->board, i);
		if (!mailbox)
			break;
		AUTO_FREE char *path =
			xasprintf("%s/" INBOX "/%llu", mailbox, ++route->files_named);
		r = post(retry, route, line, piece, path);
	}
	return r;
}

static int post_anywhere(struct retry *retry, struct route *route, struct line *line,
			 struct piece *piece)
{
	bool piped = line->question->piped && piece->length == piece->parts->total &&
		     piece->length >= SMALLEST_PIPED && !route->pipes_refused &&
		     switchboard_is_connected(route->board);

	int r = 0;
	if (piped)
		r = post_to_pipe(retry, route, line, piece);
	if (!piped || r == -EINVAL || r == -ENOSPC)
		r = post_to_file(retry, route, line, piece);
	return r;
}

static int post_timed(struct retry *retry, struct route *route, struct line *line,
		      struct piece *piece)
{
	struct gauge *gauge = &route->channel.upload_gauge;

	if (piece->length < SMALLEST_TIMED)
		return post_anywhere(retry, route, line, piece);

	struct timing timing = gauge_begin(gauge);
	int r = post_anywhere(retry, route, line, piece);
	gauge_end(gauge, timing, r == 0 ? piece->sent : 0, piece->packed ? piece->length : 0);
	return r;
}

static int post_piece(struct retry *retry, struct route *route, struct line *line,
		      struct piece *piece)
{
	struct channel *channel = &route->channel;
	bool had_run = retry->may_have_run;

	piece->packed = is_worth_packing(route, piece);
	retry->may_have_run = false;
	double began = monotonic_now();
	int r = post_timed(retry, route, line, piece);
	double seconds = monotonic_now() - began;

	if (r == 0) {
		pace_succeeded(&channel->upload_pace, piece->length, seconds);
		gauge_note_exchange(&channel->upload_gauge, seconds);
		gauge_note_exchange(&channel->download_gauge, seconds);
	} else if (r == -EAGAIN && retry->may_have_run) {
		pace_failed(&channel->upload_pace, piece->length);
	}
	retry->may_have_run |= had_run;
	return r;
}

static int post_pieces(struct retry *retry, struct route *route, struct line *line,
		       struct parts *parts)
{
	struct tally *tally = line->question->tally;
	int r = 0;

	for (size_t done = 0; done < parts->total && r == 0 && !line->ended;) {
		size_t fitting = route->channel.upload_pace.size, left = parts->total - done;
		struct piece piece = {
			.parts = parts,
			.offset = done,
			.length = left > fitting + fitting / 4 ? fitting : left,
		};

		piece.envelope = envelope_close(
			(struct envelope){ line->id, parts->total, done, piece.length });
		r = post_piece(retry, route, line, &piece);
		if (r == 0) {
			done += piece.length;
			if (done < parts->total)
				retry_progress(retry);
			if (tally && line->question->body_parts)
				tally->bytes += piece.length;
		} else if (done && r == -EAGAIN && !line->ended) {
			/* The pieces that have arrived stay good while the line is open. */
			if (tally)
				tally->retries++;
			if (retry_again(retry, &r))
				r = 0;
		}
	}
	return r;
}

int upload_request(struct retry *retry, struct route *route, struct line *line,
		   struct wire_bytes awaited)
{
	const struct question *question = line->question;
	AUTO_FREE struct iovec *all = xcalloc(2 + question->body_parts, sizeof(*all));
	struct parts parts = { .all = all, .count = 2 + question->body_parts };
	AUTO_BUF head = { 0 };

	struct request_head opening = {
		.kind = question->kind,
		.inline_limit = question->unhurried ? LONGEST_UNHURRIED_INLINE : LONGEST_INLINE,
		.awaited = awaited,
		.stream = line->stream,
		.least_gain = channel_least_gain(&route->channel, &route->channel.download_gauge),
	};
	wire_request_head(WIRE_WRITER(&head), &opening);
	buf_add(&head, question->arguments.data, question->arguments.length);
	if (head.length > LONGEST_HEAD)
		return fail(retry->call, -E2BIG, "a request is too long");

	struct seal seal = { htole64(head.length),
			     htole64(wire_hash(head.data, head.length, line->id)) };
	all[0] = (struct iovec){ &seal, sizeof(seal) };
	all[1] = (struct iovec){ head.data, head.length };
	for (size_t i = 0; i < question->body_parts; i++)
		all[2 + i] = question->body[i];
	for (size_t i = 0; i < parts.count; i++)
		parts.total += all[i].iov_len;
	return post_pieces(retry, route, line, &parts);
}
