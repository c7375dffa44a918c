#include "route.h"

#include <inttypes.h>

#include <e2bfs/base/thread.h>

struct counted {
	struct envd_range range;
	struct tally *tally;
	size_t reported;
};

static void count(struct envd_range *range)
{
	struct counted *counted = CONTAINER_OF(range, struct counted, range);

	if (counted->tally)
		counted->tally->bytes += range->filled - counted->reported;
	counted->reported = range->filled;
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
	};
	double began = monotonic_now();
	int r;

	do {
		r = envd_download(retry, route->envd, &counted.range);
		if (r == -EAGAIN && counted.tally)
			counted.tally->retries++;
		if (r == -EAGAIN && counted.range.filled)
			pace_failed(pace, line->outbox_length);
	} while (retry_again(retry, &r));

	if (r == -ENOENT || (r == 0 && counted.range.filled < line->outbox_length))
		return fail(retry->call, -EAGAIN, "a reply was gone before it could be fetched");
	if (r < 0)
		return r;
	pace_succeeded(pace, line->outbox_length, monotonic_now() - began);
	buf_truncate(body, line->outbox_length);
	return 0;
}
