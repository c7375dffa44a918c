#include <e2bfs/e2b/api.h>

#include <ctype.h>
#include <curl/curl.h>
#include <math.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

/* Our own pace, so that a fleet leaves most of the team's allowance to its other programs. */
#define REQUESTS_PER_SECOND 100.0
#define BURST_SECONDS 1.0
#define LONGEST_HOLD 120
/* A 500 may well be for good, so it is not waited out like an outage. */
#define MOST_SERVER_ERRORS 4

#define REPLY_LIMIT (8UL * 1024 * 1024)
#define LONGEST_MESSAGE 240
#define PAGE_LENGTH 100
#define MOST_PAGES 1000
/* A Date header has whole seconds, and is late by the time that the reply took. */
#define CLOCK_TOLERANCE 3.0

/* A route whose allowance was once used up. The server limits each separately. */
struct route {
	struct list link;
	char *name;
	double held_until;
};

struct api {
	struct settings settings;
	char *key_header, *server_name;
	struct link *link;
	_Atomic double clock_offset;

	pthread_mutex_t lock;
	double next_turn;
	struct list routes;
};

int api_new(struct call *call, double outage, struct api **out)
{
	struct api *api = NEW(struct api);

	pthread_mutex_init(&api->lock, NULL);
	list_init(&api->routes);
	int r = settings_read(call, &api->settings);
	if (r < 0) {
		api_free(api);
		return r;
	}

	api->key_header = xasprintf("X-API-Key: %s", api->settings.key);
	api->server_name = http_server_name(api->settings.api_url);
	api->link = link_new(&(struct link_config){ .outage = outage });
	*out = api;
	return 0;
}

void api_free(struct api *api)
{
	if (!api)
		return;

	LIST_EACH(route, &api->routes, struct route, link) {
		free(route->name);
		free(route);
	}
	link_free(api->link);
	settings_free(&api->settings);
	free(api->key_header);
	free(api->server_name);
	free(api);
}

const struct settings *api_settings(const struct api *api)
{
	return &api->settings;
}

double api_now(const struct api *api)
{
	struct timespec now = wall_now();

	return (double)now.tv_sec + (double)now.tv_nsec / 1e9 + api->clock_offset;
}

void api_reply_free(struct api_reply *reply)
{
	json_object_put(reply->body);
	free(reply->next_token);
	*reply = (struct api_reply){ 0 };
}

/* The method and path without the IDs: after any version, words and IDs take turns. */
static char *route_name(const struct api_request *request)
{
	AUTO_FREE char *path = xstrndup(request->path, strcspn(request->path, "?"));
	struct buf name = { 0 };
	char *rest = path + 1;
	bool is_id = false;

	buf_puts(&name, request->method);
	for (const char *segment; (segment = strsep(&rest, "/"));) {
		bool is_version = !is_id && segment[0] == 'v' && isdigit((unsigned char)segment[1]);
		buf_printf(&name, "/%s", is_id ? "*" : segment);
		is_id = !is_id && !is_version;
	}
	return buf_take(&name);
}

/* With the lock held. */
static struct route *find_route(struct api *api, const char *name)
{
	LIST_EACH(route, &api->routes, struct route, link)
		if (streq(route->name, name))
			return route;
	return NULL;
}

/* Books a turn for the request, and returns the seconds until it. */
static double book_turn(struct api *api, const struct api_request *request)
{
	AUTO_FREE char *name = route_name(request);

	LOCKED(&api->lock);
	const struct route *route = find_route(api, name);
	double now = monotonic_now();

	api->next_turn = MAX(api->next_turn, now - BURST_SECONDS) + 1 / REQUESTS_PER_SECOND;
	return MAX(api->next_turn, route ? route->held_until : 0) - now;
}

static bool header_number(const struct http_response *response, const char *name, uint64_t *out)
{
	const char *value = http_header(response, name);

	return value && parse_u64(value, out);
}

/* Holds back every thread's requests for a route whose allowance is used up. A 429 that tells of no
 * allowance may concern one sandbox alone, so then only its own request waits. */
static void note_rate_limit(struct api *api, const struct api_request *request,
			    const struct http_response *response)
{
	uint64_t remaining, seconds;

	if (!header_number(response, "RateLimit-Remaining", &remaining) || remaining > 0)
		return;
	if (!header_number(response, "Retry-After", &seconds) &&
	    !header_number(response, "RateLimit-Reset", &seconds))
		return;

	AUTO_FREE char *name = route_name(request);
	LOCKED(&api->lock);
	struct route *route = find_route(api, name);
	if (!route) {
		route = NEW(struct route);
		route->name = TAKE(name);
		list_append(&api->routes, &route->link);
	}
	route->held_until = monotonic_now() + (double)MIN(seconds, LONGEST_HOLD);
}

static void note_clock(struct api *api, const struct http_response *response)
{
	const char *date = http_header(response, "Date");
	time_t theirs = date ? curl_getdate(date, NULL) : -1;

	if (theirs > 0) {
		double offset = (double)(theirs - wall_now().tv_sec);
		api->clock_offset = fabs(offset) > CLOCK_TOLERANCE ? offset : 0;
	}
}

/* What the server said, on one line and without the key, which some servers repeat. */
static char *server_message(struct api *api, const struct api_reply *reply)
{
	const char *message = json_get_string(reply->body, "message", "");
	const char *key = api->settings.key;
	AUTO_BUF text = { 0 };

	while (*message && text.length < LONGEST_MESSAGE) {
		bool secret = starts_with(message, key);
		if (secret)
			buf_puts(&text, "[key]");
		else
			buf_putc(&text, *message == '\n' ? ' ' : *message);
		message += secret ? strlen(key) : 1;
	}
	return text.length ? buf_take(&text) : xasprintf("status %d", reply->status);
}

static int explain_refusal(struct call *call, struct api *api, const struct api_reply *reply)
{
	AUTO_FREE char *message = server_message(api, reply);
	const char *server = api->server_name;

	switch (reply->status) {
	case 400:
		return fail(call, -EINVAL, "%s refused the request (%s)", server, message);
	case 401:
		return fail(call, -EACCES,
			    "%s does not accept the API key in %s: give a current key of the team",
			    server, api->settings.key_origin);
	case 403:
		return fail(call, -EACCES, "%s does not allow that with the key in %s (%s)", server,
			    api->settings.key_origin, message);
	case 404:
		return fail(call, -ENOENT, "%s does not know it (%s)", server, message);
	case 409:
		return fail(call, -EBUSY, "%s cannot do that now (%s): try again", server, message);
	case 429:
		return fail(call, -EDQUOT,
			    "the team is at its quota (%s): end what is not needed, or raise it",
			    message);
	default:
		return fail(call, -EIO, "%s failed (%s)%s", server, message,
			    reply->status < 500 ? ": check E2B_API_URL" : "");
	}
}

static bool header_is(const struct http_response *response, const char *name, const char *value)
{
	return streq(http_header(response, name) ?: "", value);
}

/* Whether a failure passes with time. `result` is the link's verdict, which the API can refine. */
static bool is_temporary(const struct retry *retry, const struct api_request *request,
			 const struct http_response *response, json_object *body, int result)
{
	if (http_header(response, "Should-Retry"))
		return header_is(response, "Should-Retry", "true");

	switch (response->status) {
	case 409: /* With a key, the first try is still running. */
		return request->idempotency_key != NULL;
	case 429: /* Only the API knows of quotas. The balancer in front of it sends no JSON. */
		return http_header(response, "Retry-After") ||
		       !json_get_string(body, "message", NULL);
	case 500:
		if (request->idempotent || streq(request->method, "GET"))
			return retry->failures + 1 < MOST_SERVER_ERRORS;
		break;
	default:
		break;
	}
	return result == -EAGAIN;
}

static bool is_in_doubt(const struct http_response *response)
{
	if (header_is(response, "Should-Retry", "true"))
		return false;
	if (response->status >= 300)
		return response->status >= 500 || response->status == 408;
	return response->may_have_run;
}

static int attempt(struct retry *retry, struct api *api, const struct api_request *request,
		   const struct http_request *http, struct api_reply *reply)
{
	AUTO_RESPONSE response = { 0 };

	api_reply_free(reply);
	int r = call_sleep(retry->call, book_turn(api, request));
	if (r < 0)
		return r;

	r = retry_perform(retry, http, &response);
	log_debug("API: %s %s: %d", request->method, request->path, response.status);
	note_rate_limit(api, request, &response);
	note_clock(api, &response);

	reply->status = response.status;
	reply->body = json_parse(response.body.data, response.body.length);
	if (r == 0 && response.status / 100 == 2) {
		const char *token = http_header(&response, "X-Next-Token");
		reply->next_token = token && *token ? xstrdup(token) : NULL;
		return 0;
	}

	reply->in_doubt = is_in_doubt(&response);
	bool unsafe = request->once && reply->in_doubt;
	if (r < 0 && r != -EAGAIN)
		return r;
	if (unsafe || !is_temporary(retry, request, &response, reply->body, r)) {
		if (response.status < 300)
			return -EIO;
		return explain_refusal(retry->call, api, reply);
	}
	if (r == 0)
		return fail(retry->call, -EAGAIN, "%s answers %d", api->server_name, reply->status);
	return r;
}

static int explain_giving_up(struct call *call, const struct api_reply *reply)
{
	return fail(call, -EHOSTUNREACH, "%s: %s", call->why,
		    reply->status ? "try again in a minute"
				  : "check the network, and E2B_API_URL or E2B_DOMAIN");
}

int api_call(struct call *call, struct api *api, const struct api_request *request,
	     struct api_reply *reply)
{
	AUTO_FREE char *url = xasprintf("%s%s", api->settings.api_url, request->path);
	AUTO_FREE char *idempotency = NULL;
	const char *headers[4] = { api->key_header };
	size_t header_count = 1;
	bool slow = request->slow || request->once || request->see_through;
	struct http_request http = {
		.method = request->method,
		.url = url,
		.headers = headers,
		.reply_limit = REPLY_LIMIT,
		/* An idle connection may have died unseen, which that much patience would hide. */
		.stall_limit = slow ? API_LONGEST_REQUEST : 0,
		.never_repeat = slow,
		.see_through = request->see_through,
	};

	if (request->body) {
		headers[header_count++] = "Content-Type: application/json";
		http.body = json_text(request->body);
		http.body_length = strlen(http.body);
	}
	if (request->idempotency_key) {
		idempotency = xasprintf("Idempotency-Key: %s", request->idempotency_key);
		headers[header_count++] = idempotency;
	}

	struct retry retry = retry_begin(call, api->link);
	int r;
	do
		r = attempt(&retry, api, request, &http, reply);
	while (retry_again(&retry, &r));
	if (r == -EHOSTUNREACH)
		return explain_giving_up(call, reply);
	return r;
}

bool api_may_lack_route(const struct api_reply *reply)
{
	return reply->status == 400 || reply->status == 404 || reply->status == 405;
}

bool api_lacks_route(const struct api_reply *reply)
{
	const char *message = json_get_string(reply->body, "message", NULL);

	if (reply->status == 405 || reply->status == 501)
		return true;
	if (!message)
		return reply->status == 404;
	return api_may_lack_route(reply) &&
	       (!strncasecmp(message, "route ", 6) || strstr(message, "no matching operation"));
}

int api_wrong_address(struct call *call)
{
	return fail(call, -EPROTO, "what answers is not E2B's API: check E2B_API_URL and its path");
}

/* Replaces *page with the one that follows it, or a zero *page with the first. */
static int get_next_page(struct call *call, struct api *api, const char *start,
			 struct api_reply *page)
{
	AUTO_BUF path = { 0 };

	buf_printf(&path, "%slimit=%d", start, PAGE_LENGTH);
	if (page->next_token) {
		buf_puts(&path, "&nextToken=");
		buf_add_url_encoded(&path, page->next_token);
	}

	int r = api_call(call, api, &(struct api_request){ "GET", buf_text(&path) }, page);
	if (r == 0 && !json_object_is_type(page->body, json_type_array))
		return api_wrong_address(call);
	return r;
}

int api_list(struct call *call, struct api *api, const char *path, struct api_reply *page,
	     void (*visit)(void *context, json_object *entry), void *context)
{
	size_t count = 0;

	api_reply_free(page);
	for (int pages = 0; pages < MOST_PAGES && count <= MOST_PAGES * PAGE_LENGTH; pages++) {
		int r = get_next_page(call, api, path, page);
		if (r < 0)
			return r;

		for (size_t i = 0; i < json_object_array_length(page->body); i++, count++)
			visit(context, json_object_array_get_idx(page->body, i));
		if (!page->next_token)
			return 0;
	}
	return fail(call, -EOVERFLOW, "the list has over %d entries", MOST_PAGES * PAGE_LENGTH);
}
