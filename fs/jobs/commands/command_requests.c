#include "command_requests.h"

#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define SHORTEST_PACKED_LOG (64UL << 10)
#define PACKED_ROUND_TRIPS 4
#define MOST_SETBACKS 10
#define SETBACK_SECONDS 0.5
#define LINK_POLL_SECONDS 0.2
#define LONGEST_LIST (8UL << 20)

/* Sends nothing meanwhile, since a request could wake a sandbox that was paused. */
static int wait_for_link(struct call *call, struct link *link)
{
	for (;;) {
		int r = link_check(call, link);
		if (r == 0 || r == -ENODEV)
			return r;
		r = call_sleep(call, LINK_POLL_SECONDS);
		if (r < 0)
			return r;
	}
}

bool command_persist(struct retry *retry, unsigned *setbacks, int *result)
{
	struct call *call = retry->call;

	if (retry_again(retry, result))
		return true;
	if (*result >= 0 || call_check(call) < 0)
		return false;

	bool outage = *result == -EHOSTUNREACH || link_check(call, retry->link) < 0;
	if (!outage && (++*setbacks > MOST_SETBACKS || *result == -ENOSPC || *result == -EPIPE))
		return false;

	int r = call_sleep(call, outage ? 0 : SETBACK_SECONDS);
	if (r == 0)
		r = wait_for_link(call, retry->link);
	if (r < 0)
		*result = r;
	*retry = retry_begin(call, retry->link);
	return r == 0;
}

uint64_t next_number(uint64_t last)
{
	uint64_t microseconds = (uint64_t)(monotonic_now() * 1e6);

	return MAX(last + 1, microseconds);
}

/* For a request whose reply says nothing more than its result. */
static int request(struct call *call, struct sandbox *sandbox, enum request_kind kind,
		   const struct buf *arguments)
{
	AUTO_ANSWER answer = { 0 };

	return channel_ask(call, sandbox->channel, &(struct question){ kind, *arguments }, &answer);
}

int command_list(struct call *call, struct sandbox *sandbox, const char *name, bool *whole,
		 struct answer *answer)
{
	AUTO_BUF arguments = { 0 };

	wire_name(WIRE_WRITER(&arguments), &name);
	const struct question question = { REQUEST_COMMAND_LIST, arguments, .limit = LONGEST_LIST };
	int r = channel_ask(call, sandbox->channel, &question, answer);
	if (r < 0)
		return r;

	struct wire head = wire_reader(answer->head.data, answer->head.length);
	wire_bool(&head, whole);
	return channel_check(call, &head);
}

int command_remove(struct call *call, struct sandbox *sandbox, struct command_removal removal)
{
	AUTO_BUF arguments = { 0 };

	wire_command_removal(WIRE_WRITER(&arguments), &removal);
	return request(call, sandbox, REQUEST_COMMAND_REMOVE, &arguments);
}

int command_send_signal(struct call *call, struct sandbox *sandbox, uint64_t run, int signal)
{
	AUTO_BUF arguments = { 0 };

	wire_command_signal(WIRE_WRITER(&arguments),
			    &(struct command_signal){ run, random_u64(), signal });
	return request(call, sandbox, REQUEST_COMMAND_SIGNAL, &arguments);
}

int command_resize(struct call *call, struct sandbox *sandbox, struct command_resize resize)
{
	AUTO_BUF arguments = { 0 };

	wire_command_resize(WIRE_WRITER(&arguments), &resize);
	return request(call, sandbox, REQUEST_COMMAND_RESIZE, &arguments);
}

int command_send_input(struct retry *retry, struct sandbox *sandbox, struct command_input input,
		       struct iovec bytes)
{
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	wire_command_input(WIRE_WRITER(&arguments), &input);
	const struct question question = {
		.kind = REQUEST_COMMAND_INPUT,
		.arguments = arguments,
		.body = &bytes,
		.body_parts = 1,
		.piped = true,
	};
	return sandbox->channel->attempt(retry, sandbox->channel, &question, &answer);
}

int command_discard_input(struct call *call, struct sandbox *sandbox, uint64_t input)
{
	AUTO_BUF arguments = { 0 };

	wire_u64(WIRE_WRITER(&arguments), &input);
	return request(call, sandbox, REQUEST_COMMAND_DISCARD, &arguments);
}

int64_t command_send_keys(struct retry *retry, struct sandbox *sandbox, struct command_keys keys)
{
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	wire_command_keys(WIRE_WRITER(&arguments), &keys);
	int r = sandbox->channel->attempt(retry, sandbox->channel,
					  &(struct question){ REQUEST_COMMAND_KEYS, arguments },
					  &answer);
	if (r < 0)
		return r;

	struct wire head = wire_reader(answer.head.data, answer.head.length);
	int64_t taken = (int64_t)wire_number(&head, 0, INT64_MAX);
	r = channel_check(retry->call, &head);
	return r < 0 ? r : taken;
}

int command_download(struct retry *retry, struct sandbox *sandbox, uint64_t run, const char *file,
		     struct envd_range *range)
{
	AUTO_FREE char *path = xasprintf(RUN_FORMAT "/%s", sandbox->channel->spool, run, file);

	range->path = path;
	int r = envd_download(retry, sandbox->envd, range);
	range->path = NULL;
	if (r != -ENOENT)
		return r;
	return fail(
		retry->call, -ESTALE,
		"the command's files are gone from the sandbox: it was removed, or has run again");
}

/* Each request leaves the link idle for two round trips, which packing has to win back. */
static bool is_worth_a_request(struct channel *channel, size_t length)
{
	unsigned least_gain = channel_least_gain(channel, &channel->download_gauge);

	return least_gain && length >= SHORTEST_PACKED_LOG &&
	       length >= PACKED_ROUND_TRIPS * gauge_round_trip_bytes(&channel->download_gauge);
}

/* Returns whether it came packed, and in full. */
static int read_log(struct retry *retry, struct channel *channel, struct command_read read,
		    struct envd_range *range)
{
	AUTO_BUF arguments = { 0 };
	AUTO_ANSWER answer = { 0 };

	wire_command_read(WIRE_WRITER(&arguments), &read);
	const struct question question = { REQUEST_COMMAND_READ, arguments, .limit = read.length };
	int r = channel->attempt(retry, channel, &question, &answer);
	/* A GET does without the guest, and has the last word on what is wrong with a log. */
	if (r < 0)
		return r == -EINTR || r == -ECANCELED ? r : false;

	struct wire head = wire_reader(answer.head.data, answer.head.length);
	range->file_size = wire_number(&head, 0, INT64_MAX);
	r = channel_check(retry->call, &head);
	if (r == 0 && answer.body.length)
		r = range->take(range->context, answer.body.data, answer.body.length);
	if (r < 0)
		return r;
	range->filled += answer.body.length;
	return answer.packed && answer.body.length == read.length;
}

static int get_log(struct retry *retry, struct sandbox *sandbox, uint64_t run,
		   enum command_log_name log, struct envd_range *range)
{
	struct gauge *gauge = &sandbox->channel->download_gauge;
	struct timing timing = gauge_begin(gauge);
	size_t before = range->filled;

	int r = command_download(retry, sandbox, run, command_log_file(log), range);
	gauge_end(gauge, timing, r == 0 ? range->filled - before : 0, 0);
	return r;
}

int command_download_log(struct retry *retry, struct sandbox *sandbox, uint64_t run,
			 enum command_log_name log, struct envd_range *range)
{
	int r = true;

	while (r > 0) {
		struct command_read read = { run, log, range->offset + range->filled,
					     MIN(range->length - range->filled, LONGEST_LOG_READ) };
		if (!is_worth_a_request(sandbox->channel, read.length))
			break;
		r = read_log(retry, sandbox->channel, read, range);
	}
	if (r < 0)
		return r;
	return get_log(retry, sandbox, run, log, range);
}
