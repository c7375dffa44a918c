#include "route.h"

#include <sys/param.h>

#include <e2bfs/base/thread.h>

#define GOODBYE_SECONDS 1.5

bool guest_user_in_group(const struct guest_user *user, gid_t gid)
{
	for (size_t i = 0; i < user->group_count; i++)
		if (user->groups[i] == gid)
			return true;
	return gid == user->gid;
}

void answer_free(struct answer *answer)
{
	buf_free(&answer->head);
	buf_free(&answer->body);
	*answer = (struct answer){ 0 };
}

/* The first attempt goes up while the stream starts. After a failure, the stream comes first. */
static int attempt(struct retry *retry, struct channel *channel, const struct question *question,
		   struct answer *answer)
{
	struct route *route = CONTAINER_OF(channel, struct route, channel);
	struct line line = { .question = question, .answer = answer };
	double began = monotonic_now();
	AUTO_BUF awaited = { 0 };

	answer_free(answer);
	int r = link_check(retry->call, channel->link);
	if (r == 0 && retry->failures)
		r = switchboard_connect(retry, route->board);
	if (r < 0)
		return r;

	line_open(retry->call, route->board, &line, &awaited);
	r = upload_request(retry, route, &line,
			   (struct wire_bytes){ awaited.data, awaited.length });
	if (r == 0 || (line.ended && r != -ENOSPC))
		r = line_await(retry, route->board, &line);
	if (r == 0 && line.outbox_length)
		r = download_body(retry, route, &line);
	line_close(route->board, &line);
	if (r == 0 && !line.outbox_length)
		pace_allow(&channel->download_pace, MAX(answer->body.length, line.unpacked_length),
			   monotonic_now() - began);
	if (r == 0 && line.unpacked_length)
		r = unpack_body(retry->call, &line);

	if (r == -EAGAIN && question->tally)
		question->tally->retries++;
	if (r == 0 || answer->refused)
		retry_progress(retry);
	if (r == 0)
		retry->call->why[0] = '\0';
	return r;
}

int channel_ask(struct call *call, struct channel *channel, const struct question *question,
		struct answer *answer)
{
	struct retry retry = retry_begin(call, channel->link);
	int r;

	do
		r = channel->attempt(&retry, channel, question, answer);
	while (retry_again(&retry, &r));
	return r;
}

int channel_check(struct call *call, const struct wire *reader)
{
	if (!wire_is_done(reader))
		return fail(call, -EPROTO, "a reply of e2bfs-guest makes no sense");
	return 0;
}

static void route_free(struct route *route)
{
	switchboard_free(route->board);
	budget_free(route->awaited.budget);
	free(route->channel.user.name);
	free(route->channel.user.groups);
	free(route->channel.user.home);
	free(route->channel.mount_id);
	free(route->channel.spool);
	free(route);
}

int channel_open(struct call *call, struct envd *envd, const char *mount_id, bool compresses,
		 struct channel **out)
{
	struct route *route = NEW(struct route);
	struct retry retry = retry_begin(call, envd->link);

	route->channel.attempt = attempt;
	route->channel.link = envd->link;
	route->channel.mount_id = xstrdup(mount_id);
	pace_init(&route->channel.upload_pace);
	pace_init(&route->channel.download_pace);
	gauge_init(&route->channel.upload_gauge);
	gauge_init(&route->channel.download_gauge);
	route->channel.compresses = compresses;
	budget_open(budget_new(AWAITED_BUDGET), &route->awaited);
	route->envd = envd;
	route->board = switchboard_new(&route->channel, envd);

	int r = switchboard_connect(&retry, route->board);
	if (r < 0)
		route_free(route);
	else
		*out = &route->channel;
	return r;
}

struct hurried {
	struct call call;
	double deadline;
};

static bool is_overdue(struct call *call)
{
	return monotonic_now() > CONTAINER_OF(call, struct hurried, call)->deadline;
}

void channel_close(struct channel *channel)
{
	struct hurried goodbye = { { .abandoned = is_overdue }, monotonic_now() + GOODBYE_SECONDS };
	struct route *route = CONTAINER_OF(channel, struct route, channel);
	const struct question question = { .kind = REQUEST_GOODBYE };
	AUTO_ANSWER answer = { 0 };

	/* envd before 0.5.17 can crash if we hang up while it sends the stream's last events. */
	if (channel_ask(&goodbye.call, channel, &question, &answer) == 0)
		switchboard_await_end(&goodbye.call, route->board);
	route_free(route);
}
