#include "route.h"

#include <inttypes.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>
#include <e2bfs/net/gzip.h>

struct counted {
	struct envd_range range;
	struct tally *tally;
	size_t reported;
	struct budget_account *awaited;
	size_t charge;
};

static void discharge(struct counted *counted, size_t bytes)
{
	bytes = MIN(bytes, counted->charge);
	counted->charge -= bytes;
	budget_give(counted->awaited, bytes);
}

static void count(struct envd_range *range)
{
	struct counted *counted = CONTAINER_OF(range, struct counted, range);

	if (counted->tally)
		counted->tally->bytes += range->filled - counted->reported;
	discharge(counted, range->filled - counted->reported);
	counted->reported = range->filled;
}

static int try_download(struct retry *retry, struct route *route, struct envd_range *range)
{
	struct gauge *gauge = &route->channel.download_gauge;
	struct timing timing = gauge_begin(gauge);
	size_t before = range->filled;

	int r = envd_download(retry, route->envd, range);
	gauge_end(gauge, timing, r == 0 ? range->filled - before : 0, 0);
	return r;
}

int download_body(struct retry *retry, struct route *route, struct line *line)
{
	AUTO_FREE char *mailbox = switchboard_mailbox(route->board, 0);
	AUTO_FREE char *path = xasprintf("%s/" OUTBOX "/%" PRIu64, mailbox, line->id);
	struct pace *pace = &route->channel.download_pace;
	struct buf *body = &line->answer->body;
	struct counted counted = {
		.range = { .path = path,
			   .buffer = buf_reserve(body, line->outbox_length),
			   .length = line->outbox_length,
			   .progress = count },
		.tally = line->question->tally,
		.awaited = &route->awaited,
		.charge = line->question->unhurried ? line->outbox_length : 0,
	};

	int r = counted.charge ? budget_take(retry->call, counted.awaited, counted.charge) : 0;
	if (r < 0)
		return r;

	double began = monotonic_now();
	do {
		r = try_download(retry, route, &counted.range);
		if (r == -EAGAIN && counted.tally)
			counted.tally->retries++;
		if (r == -EAGAIN && counted.range.filled)
			pace_failed(pace, line->outbox_length);
	} while (retry_again(retry, &r));
	discharge(&counted, counted.charge);

	if (r == -ENOENT || (r == 0 && counted.range.filled < line->outbox_length))
		return fail(retry->call, -EAGAIN, "a reply was gone before it could be fetched");
	if (r < 0)
		return r;
	pace_succeeded(pace, MAX(line->outbox_length, line->unpacked_length),
		       monotonic_now() - began);
	buf_truncate(body, line->outbox_length);
	return 0;
}

int unpack_body(struct call *call, const struct line *line)
{
	struct answer *answer = line->answer;
	struct tally *tally = line->question->tally;
	AUTO_BUF packed = answer->body;

	answer->body = (struct buf){ 0 };
	answer->packed = true;
	if (!inflate_exactly(packed.data, packed.length, line->unpacked_length, &answer->body))
		return fail(call, -EPROTO,
			    "a reply of e2bfs-guest does not unpack to its stated size");
	if (tally && answer->body.length > packed.length)
		tally->bytes += answer->body.length - packed.length;
	return 0;
}
