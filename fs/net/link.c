#include <e2bfs/net/link.h>

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

/* All in seconds. A stall limit must outlast the keepalives of a quiet script. */
#define SHORTEST_STALL 2.0
#define FIRST_STALL 6.0
#define LONGEST_STALL 60.0
#define FIRST_BACKOFF 0.02
#define LONGEST_BACKOFF 2.0
#define PROBE_INTERVAL 0.5

struct link {
	double outage;
	bool no_proxy;
	char *probe_url;
	char **probe_headers;
	void (*diagnose)(struct call *call, void *context);
	void *diagnose_context;
	int (*guard)(struct call *call, void *context);
	void *guard_context;
	struct http_pool *pool;
	struct workers *prober;
	atomic_bool closing;

	/* Counted as they move, so that others can see progress. */
	atomic_ullong bytes_sent, bytes_received;

	pthread_mutex_t lock;
	uint64_t requests, retries;
	double last_success, last_break;
	bool failing, down, probing;
	char last_failure[256];
	int block_error;
	char *block_sentence;
};

struct link *link_new(const struct link_config *config)
{
	struct link *link = NEW(struct link);
	size_t count = 0;

	while (config->probe_headers && config->probe_headers[count])
		count++;
	link->probe_headers = xcalloc(count + 1, sizeof(char *));
	for (size_t i = 0; i < count; i++)
		link->probe_headers[i] = xstrdup(config->probe_headers[i]);
	link->probe_url = config->probe_url ? xstrdup(config->probe_url) : NULL;
	link->outage = config->outage;
	link->no_proxy = config->no_proxy;
	link->pool = http_pool_new();
	link->prober = workers_new();
	pthread_mutex_init(&link->lock, NULL);
	return link;
}

void link_free(struct link *link)
{
	if (!link)
		return;

	link->closing = true;
	workers_free(link->prober);
	http_pool_free(link->pool);
	for (char **header = link->probe_headers; *header; header++)
		free(*header);
	free(link->probe_headers);
	free(link->probe_url);
	free(link->block_sentence);
	free(link);
}

struct link_stats link_stats(struct link *link)
{
	LOCKED(&link->lock);
	struct link_stats stats = {
		.state = link->block_error ? LINK_BLOCKED
			 : link->down      ? LINK_DOWN
			 : link->failing   ? LINK_RETRYING
					   : LINK_UP,
		.requests = link->requests,
		.retries = link->retries,
		.last_break = link->last_break,
		.bytes_sent = link->bytes_sent,
		.bytes_received = link->bytes_received,
	};

	if (stats.state != LINK_UP)
		snprintf(stats.last_failure, sizeof(stats.last_failure), "%s",
			 link->block_error ? link->block_sentence : link->last_failure);
	return stats;
}

void link_set_diagnosis(struct link *link, void (*diagnose)(struct call *call, void *context),
			void *context)
{
	LOCKED(&link->lock);
	link->diagnose = diagnose;
	link->diagnose_context = context;
}

void link_set_guard(struct link *link, int (*guard)(struct call *call, void *context),
		    void *context)
{
	LOCKED(&link->lock);
	link->guard = guard;
	link->guard_context = context;
}

void link_block(struct link *link, int error, const char *sentence)
{
	LOCKED(&link->lock);
	free(link->block_sentence);
	link->block_sentence = xstrdup(sentence);
	link->block_error = error;
}

void link_unblock(struct link *link)
{
	LOCKED(&link->lock);
	if (link->block_error)
		link->down = link->failing = false;
	link->block_error = 0;
}

int link_check(struct call *call, struct link *link)
{
	LOCKED(&link->lock);
	if (link->block_error)
		return fail(call, link->block_error, "%s", link->block_sentence);
	if (link->down)
		return fail(call, -EHOSTUNREACH, "the link is down: %s", link->last_failure);
	return 0;
}

static void note_success(struct link *link)
{
	LOCKED(&link->lock);
	if (link->down)
		log_info("the link is back");
	link->last_success = monotonic_now();
	link->failing = link->down = false;
}

static void diagnose(struct call *call, struct link *link)
{
	if (link->diagnose)
		link->diagnose(call, link->diagnose_context);
}

/* Whether a request may go now. The guard may block the link. */
static int admit(struct call *call, struct link *link)
{
	int r = link_check(call, link);

	if (r == 0 && link->guard)
		r = link->guard(call, link->guard_context) ?: link_check(call, link);
	return r;
}

static bool should_probe(struct link *link)
{
	LOCKED(&link->lock);
	link->probing = link->down && !link->block_error && !link->closing;
	return link->probing;
}

static void probe_until_back(void *context)
{
	struct link *link = context;
	struct call call = { .stop = &link->closing };
	const struct http_request request = {
		.method = "GET",
		.url = link->probe_url,
		.headers = (const char *const *)link->probe_headers,
		.stall_limit = SHORTEST_STALL,
		.no_proxy = link->no_proxy,
	};

	while (diagnose(&call, link), should_probe(link)) {
		AUTO_RESPONSE response = { 0 };
		bool held = link->guard && (link->guard(&call, link->guard_context) < 0 ||
					    link_stats(link).state == LINK_BLOCKED);
		if (!held && http_perform(&call, link->pool, &request, &response) == 0 &&
		    response.status < 500)
			note_success(link);
		else
			call_sleep(&call, PROBE_INTERVAL);
	}
}

struct retry retry_begin(struct call *call, struct link *link)
{
	return (struct retry){ .call = call, .link = link, .last_progress = monotonic_now() };
}

void retry_progress(struct retry *retry)
{
	retry->last_progress = monotonic_now();
	retry->failures_in_a_row = 0;
	note_success(retry->link);
}

static double time_left(const struct retry *retry)
{
	double limit = retry->call->patience > 0 ? retry->call->patience : retry->link->outage;

	return retry->last_progress + limit - monotonic_now();
}

/* What looks like a stall may be a slow server, or a socket buffer draining into a slow link. */
static double stall_limit(const struct retry *retry)
{
	double grown = MIN(ldexp(FIRST_STALL, (int)MIN(retry->stalls, 8)), LONGEST_STALL);

	return MAX(MIN(grown, time_left(retry)), SHORTEST_STALL);
}

static bool means_later(int status)
{
	return status == 408 || status == 409 || status == 429 || (status >= 502 && status <= 504);
}

static int postpone(struct retry *retry, const char *url, const struct http_response *response)
{
	AUTO_FREE char *server = http_server_name(url);
	AUTO_JSON *body = json_parse(response->body.data, response->body.length);
	const char *message = json_get_string(body, "message", NULL);
	const char *retry_after = http_header(response, "Retry-After");
	uint64_t seconds;

	if (retry_after && parse_u64(retry_after, &seconds))
		retry->server_delay = (double)seconds;
	return fail(retry->call, -EAGAIN, "%s answers %d%s%.200s", server, response->status,
		    message ? ": " : "", message ?: "");
}

/* Stands between an exchange and its callbacks, to count bytes as they move. */
struct meter {
	struct link *link;
	const struct http_request *request;
	uint64_t sent, received;
};

static ssize_t metered_read(void *context, char *buffer, size_t size, uint64_t offset)
{
	struct meter *meter = context;
	ssize_t length = meter->request->read(meter->request->context, buffer, size, offset);

	meter->sent += MAX(length, 0);
	meter->link->bytes_sent += MAX(length, 0);
	return length;
}

static int metered_write(void *context, const struct http_response *response, const char *bytes,
			 size_t length)
{
	struct meter *meter = context;

	meter->received += length;
	meter->link->bytes_received += length;
	return meter->request->write(meter->request->context, response, bytes, length);
}

int retry_perform(struct retry *retry, const struct http_request *request,
		  struct http_response *response)
{
	struct link *link = retry->link;
	struct meter meter = { .link = link, .request = request };
	struct http_request metered = *request;

	http_response_free(response);
	int r = call_check(retry->call) ?: admit(retry->call, link);
	if (r < 0)
		return r;

	metered.read = request->read ? metered_read : NULL;
	metered.write = request->write ? metered_write : NULL;
	metered.context = &meter;
	metered.stall_limit = request->stall_limit ?: stall_limit(retry);
	metered.no_proxy |= link->no_proxy;
	double began = monotonic_now();
	r = http_perform(retry->call, link->pool, &metered, response);
	log_debug("%s at %.3f took %.1f ms: status %d, %ju bytes up, %ju down", request->method,
		  began, (monotonic_now() - began) * 1000, response->status,
		  (uintmax_t)response->sent, (uintmax_t)response->received);

	link->bytes_sent += response->sent - meter.sent;
	link->bytes_received += response->received - meter.received;
	retry->may_have_run |= response->may_have_run;
	retry->stalls += response->stalled;
	if (r == 0 && means_later(response->status))
		r = postpone(retry, request->url, response);
	if (r == 0)
		note_success(link);

	LOCKED(&link->lock);
	link->requests++;
	if (r == -EAGAIN)
		link->last_break = monotonic_now();
	return r;
}

static int give_up(struct retry *retry)
{
	struct link *link = retry->link;
	struct call *call = retry->call;
	double now = monotonic_now();

	if (call->patience > 0)
		return -EHOSTUNREACH;

	LOCKED(&link->lock);
	if (link->probe_url && !link->down && now - link->last_success >= link->outage) {
		log_error("the link is down, and calls fail until it is back: %s", call->why);
		link->down = true;
		if (!link->probing)
			workers_run(link->prober, probe_until_back, link);
		link->probing = true;
	}
	return fail(call, -EHOSTUNREACH, "no progress for %.0f s (see -o outage): %s",
		    now - retry->last_progress, call->why);
}

static double backoff(struct retry *retry)
{
	double longest = ldexp(FIRST_BACKOFF, (int)MIN(retry->failures_in_a_row, 16));
	double jitter = 0.5 + (double)(random_u64() % 1000) / 2000;
	double delay = retry->server_delay + MIN(longest, LONGEST_BACKOFF) * jitter;

	retry->server_delay = 0;
	retry->failures_in_a_row++;
	return delay;
}

static void note_failure(struct retry *retry)
{
	struct link *link = retry->link;

	log_debug("will retry: %s", retry->call->why);
	retry->failures++;
	LOCKED(&link->lock);
	link->retries++;
	link->failing = true;
	snprintf(link->last_failure, sizeof(link->last_failure), "%.255s", retry->call->why);
}

static int wait_to_retry(struct retry *retry)
{
	struct call *call = retry->call;
	char failure[sizeof(call->why)];

	note_failure(retry);
	double delay = backoff(retry), left = time_left(retry);
	int r = call_sleep(call, MIN(delay, left));
	if (r < 0)
		return r;

	memcpy(failure, call->why, sizeof(failure));
	diagnose(call, retry->link);
	memcpy(call->why, failure, sizeof(failure));
	return link_check(call, retry->link) ?: delay >= left ? give_up(retry) : 0;
}

bool retry_again(struct retry *retry, int *result)
{
	if (*result != -EAGAIN) {
		if (*result >= 0 && retry->failures)
			retry->call->why[0] = '\0';
		return false;
	}

	int r = wait_to_retry(retry);
	if (r < 0)
		*result = r;
	return r == 0;
}
