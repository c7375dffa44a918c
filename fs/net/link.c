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
#define HOLD_POLL_INTERVAL 0.02

struct hook {
	union {
		void (*diagnose)(struct call *call, void *context);
		int (*guard)(struct call *call, void *context);
		bool (*exempts)(void *context);
	};
	void *context;
};

struct link {
	double outage;
	bool no_proxy;
	char *probe_url;
	char **probe_headers;
	struct http_pool *pool;
	struct workers *prober;
	atomic_bool closing;

	/* Counted as they move, so that others can see progress. */
	atomic_ullong bytes_sent, bytes_received;
	/* Changed under the lock, and read without it. */
	atomic_bool failing, held;
	_Atomic double released;

	pthread_mutex_t lock;
	struct hook diagnosis, guard, exemption;
	uint64_t requests, retries;
	double last_success, last_break;
	bool down, probing;
	char last_failure[256];
	int block_error;
	char *block_sentence;
	const char *hold_sentence;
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

static enum link_state state_of(const struct link *link)
{
	if (link->held)
		return LINK_RETRYING;
	if (link->block_error)
		return LINK_BLOCKED;
	if (link->down)
		return LINK_DOWN;
	return link->failing ? LINK_RETRYING : LINK_UP;
}

struct link_stats link_stats(struct link *link)
{
	LOCKED(&link->lock);
	struct link_stats stats = {
		.state = state_of(link),
		.requests = link->requests,
		.retries = link->retries,
		.last_break = link->last_break,
		.bytes_sent = link->bytes_sent,
		.bytes_received = link->bytes_received,
	};
	const char *failure = link->last_failure;

	if (link->held)
		failure = link->hold_sentence;
	else if (link->block_error)
		failure = link->block_sentence;
	if (stats.state != LINK_UP)
		snprintf(stats.last_failure, sizeof(stats.last_failure), "%s", failure);
	return stats;
}

double link_silence(struct link_watch *watch)
{
	const struct link *link = watch->link;
	double now = monotonic_now();
	uint64_t bytes = 0;

	if (link && (watch->counts == LINK_EITHER_WAY || watch->counts == LINK_DELIVERED))
		bytes += link->bytes_sent;
	if (link && watch->counts != LINK_DELIVERED)
		bytes += link->bytes_received;

	bool needs_success = watch->counts == LINK_ANSWERED || watch->counts == LINK_DELIVERED;
	bool in_vain = link && needs_success && link->failing;
	if (!watch->last_movement || (bytes != watch->bytes && !in_vain) || (link && link->held))
		watch->last_movement = now;
	watch->bytes = bytes;
	return now - watch->last_movement;
}

void link_set_diagnosis(struct link *link, void (*diagnose)(struct call *call, void *context),
			void *context)
{
	LOCKED(&link->lock);
	link->diagnosis = (struct hook){ .diagnose = diagnose, .context = context };
}

void link_set_guard(struct link *link, int (*guard)(struct call *call, void *context),
		    void *context)
{
	LOCKED(&link->lock);
	link->guard = (struct hook){ .guard = guard, .context = context };
}

void link_set_exemption(struct link *link, bool (*exempts)(void *context), void *context)
{
	LOCKED(&link->lock);
	link->exemption = (struct hook){ .exempts = exempts, .context = context };
}

void link_hold(struct link *link, const char *sentence)
{
	LOCKED(&link->lock);
	link->hold_sentence = sentence;
	link->held = true;
}

void link_release(struct link *link)
{
	LOCKED(&link->lock);
	link->released = monotonic_now();
	link->held = false;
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
	if (link->block_error) {
		link->down = false;
		link->failing = false;
	}
	link->block_error = 0;
}

int link_check(struct call *call, struct link *link)
{
	LOCKED(&link->lock);
	const struct hook *exemption = &link->exemption;

	if (link->held)
		return 0;
	if (link->block_error && exemption->exempts && exemption->exempts(exemption->context))
		return 0;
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
	link->failing = false;
	link->down = false;
}

static struct hook read_hook(struct link *link, const struct hook *hook)
{
	LOCKED(&link->lock);
	return *hook;
}

static void diagnose(struct call *call, struct link *link)
{
	struct hook hook = read_hook(link, &link->diagnosis);

	if (hook.diagnose && !link->held)
		hook.diagnose(call, hook.context);
}

static int ask_guard(struct call *call, struct link *link)
{
	struct hook hook = read_hook(link, &link->guard);

	if (hook.guard)
		return hook.guard(call, hook.context);
	return 0;
}

/* link_check(), once the link is not held. */
static int await_passage(struct call *call, struct link *link)
{
	int r = call_check(call);

	while (r == 0 && link->held)
		r = call_sleep(call, HOLD_POLL_INTERVAL);
	if (r < 0)
		return r;
	return link_check(call, link);
}

/* Whether a request may go now. The guard may block the link, or hold it. */
static int admit(struct call *call, struct link *link)
{
	int r = await_passage(call, link);

	if (r == 0)
		r = ask_guard(call, link);
	if (r == 0)
		r = await_passage(call, link);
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
		bool admitted = ask_guard(&call, link) == 0 && link_stats(link).state == LINK_DOWN;
		if (admitted && http_perform(&call, link->pool, &request, &response) == 0 &&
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

	if (retry->link->held)
		return limit;
	return MAX(retry->last_progress, retry->link->released) + limit - monotonic_now();
}

/* What looks like a stall may be a slow server, or a socket buffer draining into a slow link. */
static double stall_limit(const struct retry *retry)
{
	double grown = MIN(ldexp(FIRST_STALL, (int)MIN(retry->stalls, 8)), LONGEST_STALL);

	return MAX(MIN(grown, time_left(retry)), MAX(retry->call->least_wait, SHORTEST_STALL));
}

static bool means_later(int status)
{
	return status == 408 || status == 409 || status == 429 || (status >= 502 && status <= 504);
}

/* Whether E2B's proxy has answered without passing the request on. Only its words tell, since what
 * is behind it has a 500 of its own, and a 502 is also given for a connection that broke. */
static bool was_turned_away(const struct http_response *response)
{
	const char *text = buf_text(&response->body);

	if (response->status == 500)
		return starts_with(text, "Unexpected error when routing request") ||
		       starts_with(text, "Failed to route request to sandbox");
	if (response->status != 502)
		return false;

	AUTO_JSON *body = json_parse(text, response->body.length);
	return ends_with(json_get_string(body, "message", ""), "sandbox was not found");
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
	int r = admit(retry->call, link);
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
	bool turned_away = r == 0 && was_turned_away(response);
	if (turned_away)
		response->may_have_run = false;
	retry->may_have_run |= response->may_have_run;
	retry->stalls += response->stalled;
	if (turned_away || (r == 0 && means_later(response->status)))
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
	r = await_passage(call, retry->link);
	if (r == 0 && delay >= left && time_left(retry) <= 0)
		return give_up(retry);
	return r;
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
