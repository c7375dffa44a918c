#include <e2bfs/e2b/control.h>

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define PAGE_SIZE_ASKED 100
#define MOST_PAGES 1000
#define CREATION_ATTEMPTS 4
#define STATE_CHANGE_ATTEMPTS 20
#define STATE_CHANGE_WAIT 0.5
#define SECOND_LOOKS 2
#define SECOND_LOOK_WAIT 0.25

static json_object *object_with_int(const char *key, int64_t value)
{
	json_object *object = must_have(json_object_new_object());

	json_set_int(object, key, value);
	return object;
}

static int call_sandbox(struct call *call, struct api *api, const char *method, const char *id,
			const char *action, json_object *body, struct api_reply *reply)
{
	AUTO_FREE char *path = xasprintf("/sandboxes/%s%s", id, action);
	struct api_request request = { .method = method, .path = path, .body = body };

	return api_call(call, api, &request, reply);
}

/* How servers answer a route that they lack. None of these has had an effect. */
static bool may_lack_route(const struct api_reply *reply)
{
	return reply->status == 400 || reply->status == 404 || reply->status == 405;
}

/* Tells the 404 of a proxy, or of a wrong path prefix, from that for a sandbox or a template. */
static bool is_from_elsewhere(const struct api_reply *reply)
{
	const char *message = json_get_string(reply->body, "message", NULL);

	return reply->status == 404 && (!message || !strncasecmp(message, "route ", 6));
}

static int wrong_address(struct call *call)
{
	return fail(call, -EPROTO, "what answers is not E2B's API: check E2B_API_URL and its path");
}

static int parse_reply_for(struct call *call, const char *id, const struct api_reply *reply,
			   struct sandbox_info *info)
{
	int r = sandbox_info_parse(call, reply->body, info);

	if (r == 0 && !streq(info->id, id))
		return fail(call, -EPROTO, "asked about sandbox %s, the API told of another", id);
	return r;
}

int control_glance(struct call *call, struct api *api, const char *id, struct sandbox_info *info)
{
	AUTO_API_REPLY reply = { 0 };

	int r = call_sandbox(call, api, "GET", id, "", NULL, &reply);
	if (r == 0)
		return parse_reply_for(call, id, &reply, info);
	if (reply.status != 404 && reply.status != 400) /* 400: it is not of this server's form. */
		return r;

	if (is_from_elsewhere(&reply))
		return wrong_address(call);
	sandbox_info_free(info);
	*info = (struct sandbox_info){ .id = xstrdup(id), .state = SANDBOX_GONE };
	call->why[0] = '\0';
	return 0;
}

int control_get(struct call *call, struct api *api, const char *id, struct sandbox_info *info)
{
	int r = control_glance(call, api, id, info);

	for (int look = 0; look < SECOND_LOOKS && r == 0 && info->state == SANDBOX_GONE; look++) {
		r = call_sleep(call, SECOND_LOOK_WAIT);
		if (r == 0)
			r = control_glance(call, api, id, info);
	}
	return r;
}

static void add_encoded_twice(struct buf *buf, const char *text)
{
	AUTO_BUF once = { 0 };

	buf_add_url_encoded(&once, text);
	buf_add_url_encoded(buf, buf_text(&once));
}

/* The server expects keys and values encoded three times, and their separators once. */
static void add_metadata_query(struct buf *path, json_object *metadata)
{
	AUTO_BUF pairs = { 0 };

	json_object_object_foreach(metadata, key, value) {
		buf_puts(&pairs, pairs.length ? "&" : "");
		add_encoded_twice(&pairs, key);
		buf_putc(&pairs, '=');
		add_encoded_twice(&pairs, json_object_get_string(value));
	}
	buf_puts(path, "metadata=");
	buf_add_url_encoded(path, buf_text(&pairs));
	buf_putc(path, '&');
}

/* Replaces *page with the one that follows it, or a zero *page with the first. */
static int get_next_page(struct call *call, struct api *api, json_object *metadata,
			 struct api_reply *page)
{
	AUTO_BUF path = { 0 };

	buf_puts(&path, "/v2/sandboxes?");
	if (metadata)
		add_metadata_query(&path, metadata);
	buf_printf(&path, "state=running,paused&limit=%d", PAGE_SIZE_ASKED);
	if (page->next_token) {
		buf_puts(&path, "&nextToken=");
		buf_add_url_encoded(&path, page->next_token);
	}

	int r = api_call(call, api, &(struct api_request){ "GET", buf_text(&path) }, page);
	if (r == -ENOENT || (r == 0 && !json_object_is_type(page->body, json_type_array)))
		return wrong_address(call);
	return r;
}

int control_list(struct call *call, struct api *api, json_object *metadata,
		 void (*visit)(void *context, const struct sandbox_info *info), void *context)
{
	AUTO_API_REPLY page = { 0 };
	AUTO_SANDBOX_INFO info = { 0 };
	size_t count = 0;

	for (int pages = 0; pages < MOST_PAGES && count <= MOST_PAGES * PAGE_SIZE_ASKED; pages++) {
		int r = get_next_page(call, api, metadata, &page);
		if (r < 0)
			return r;

		for (size_t i = 0; i < json_object_array_length(page.body); i++, count++) {
			struct call reading = { 0 };
			json_object *entry = json_object_array_get_idx(page.body, i);
			if (sandbox_info_parse(&reading, entry, &info) == 0)
				visit(context, &info);
			else
				log_debug("a sandbox is left out of the list: %s", reading.why);
		}
		if (!page.next_token)
			return 0;
	}
	return fail(call, -EOVERFLOW, "there are over %d sandboxes: mount account:KEY=VALUE",
		    MOST_PAGES * PAGE_SIZE_ASKED);
}

/* Returns 1 if that resumed the sandbox. */
static int connect_to(struct call *call, struct api *api, const char *id, unsigned seconds,
		      struct sandbox_info *info)
{
	AUTO_JSON *body = object_with_int("timeout", seconds);
	AUTO_FREE char *path = xasprintf("/v2/sandboxes/%s/connect", id);
	AUTO_API_REPLY reply = { 0 };
	/* A resume is given up when its client hangs up. */
	struct api_request request = { "POST", path, body, .idempotent = true, .slow = true };

	int r = api_call(call, api, &request, &reply);
	if (may_lack_route(&reply)) {
		request.path += strlen("/v2");
		r = api_call(call, api, &request, &reply);
	}
	if (r == 0)
		r = parse_reply_for(call, id, &reply, info);
	return r < 0 ? r : reply.status == 201;
}

/* connect_to(), for when the sandbox is not meant to wake. */
static int connect_quietly(struct call *call, struct api *api, const char *id, unsigned seconds,
			   struct sandbox_info *info)
{
	int r = connect_to(call, api, id, seconds, info);
	if (r <= 0)
		return r;

	log_warning("sandbox %s paused just as e2bfs called on it, so it is paused again", id);
	info->state = SANDBOX_PAUSED;
	return control_pause(call, api, id);
}

static int explain_timeout(struct call *call, int r)
{
	if (r == -EINVAL && strcasestr(call->why, "timeout"))
		return fail(call, r, "%s: if need be, lower the timeout", call->why);
	return r;
}

int control_resume(struct call *call, struct api *api, const char *id, unsigned seconds,
		   struct sandbox_info *info)
{
	for (int attempt = 1;; attempt++) {
		int r = connect_to(call, api, id, MIN(seconds, LONGEST_SURE_EXTENSION), info);
		if (r != -EBUSY || attempt == STATE_CHANGE_ATTEMPTS) /* It is still pausing. */
			return explain_timeout(call, MIN(r, 0));
		r = call_sleep(call, STATE_CHANGE_WAIT);
		if (r < 0)
			return r;
	}
}

int control_get_tokens(struct call *call, struct api *api, const char *id,
		       struct sandbox_info *info)
{
	return connect_quietly(call, api, id, 1, info);
}

/* Refresh and connect both keep a later end. Only refresh cannot resume, but it reaches an hour
 * ahead at most, and Dormice lacks it. Set-timeout is never used: it would cut a later end. */
int control_extend(struct call *call, struct api *api, const char *id, unsigned seconds)
{
	AUTO_JSON *body = object_with_int("duration", MIN(seconds, LONGEST_SURE_EXTENSION));
	AUTO_API_REPLY reply = { 0 };
	AUTO_SANDBOX_INFO info = { 0 };

	int r = call_sandbox(call, api, "POST", id, "/refreshes", body, &reply);
	if (reply.status == 400) /* It is at the cap. */
		return 0;
	if (r == 0 && seconds <= LONGEST_SURE_EXTENSION)
		return 0;
	if (r < 0 && !may_lack_route(&reply))
		return r;

	if (r < 0) { /* That is also the answer for a paused sandbox. */
		r = control_get(call, api, id, &info);
		if (r < 0 || info.state != SANDBOX_RUNNING)
			return r;
	}
	/* Connect refuses to reach past the cap, which it does not tell, so ask for less. */
	do
		r = connect_quietly(call, api, id, seconds, &info);
	while (r == -EINVAL && (seconds /= 2) > LONGEST_SURE_EXTENSION);
	return r == -EINVAL ? 0 : r;
}

/* A 409 is for a sandbox that is paused already, but also for one that is in some other change, or
 * that was resumed meanwhile. Returns -EBUSY if it runs. */
static int explain_conflict(struct call *call, struct api *api, const char *id)
{
	AUTO_FREE char *refusal = xstrdup(call->why);
	AUTO_SANDBOX_INFO info = { 0 };

	call->why[0] = '\0';
	int r = control_get(call, api, id, &info);
	if (r < 0 || info.state == SANDBOX_PAUSED)
		return r;
	return fail(call, info.state == SANDBOX_GONE ? -ENOENT : -EBUSY, "%s", refusal);
}

int control_pause(struct call *call, struct api *api, const char *id)
{
	AUTO_JSON *body = must_have(json_object_new_object());
	AUTO_FREE char *path = xasprintf("/sandboxes/%s/pause", id);
	AUTO_API_REPLY reply = { 0 };
	/* Some servers stop the machine, and give up saving it, when the client hangs up. */
	const struct api_request request = { "POST", path, body, .see_through = true };

	for (int attempt = 1;; attempt++) {
		int r = api_call(call, api, &request, &reply);
		if (reply.status == 409)
			r = explain_conflict(call, api, id);
		if (r != -EBUSY || attempt == STATE_CHANGE_ATTEMPTS)
			return r;
		r = call_sleep(call, STATE_CHANGE_WAIT);
		if (r < 0)
			return r;
	}
}

int control_kill(struct call *call, struct api *api, const char *id)
{
	AUTO_API_REPLY reply = { 0 };

	int r = call_sandbox(call, api, "DELETE", id, "", NULL, &reply);
	return reply.status == 404 ? 0 : r;
}

/* Not every server honours an idempotency key, so the sandbox also carries it in its metadata. */
struct creation {
	struct api *api;
	unsigned seconds;
	char key[40];
	json_object *body, *metadata;
	char *found; /* The ID of a sandbox that has the key. */
};

static int request_creation(struct call *call, struct creation *creation, struct api_reply *reply)
{
	struct api_request request = {
		.method = "POST",
		.path = "/v2/sandboxes",
		.body = creation->body,
		.once = true,
		.idempotency_key = creation->key,
	};

	json_object_object_del(creation->body, "secure");
	int r = api_call(call, creation->api, &request, reply);
	if (!may_lack_route(reply))
		return r;

	request.path = "/sandboxes";
	request.idempotency_key = NULL;
	json_set_bool(creation->body, "secure", true);
	return api_call(call, creation->api, &request, reply);
}

static void note_created(void *context, const struct sandbox_info *info)
{
	struct creation *creation = context;

	if (!creation->found &&
	    streq(json_get_string(info->metadata, CREATION_KEY, ""), creation->key))
		creation->found = xstrdup(info->id);
}

/* Looks for the sandbox until it is found or the deadline has passed, and once after that. */
static int find_created(struct call *call, struct creation *creation, double deadline)
{
	for (;;) {
		bool last = monotonic_now() >= deadline;
		int r = control_list(call, creation->api, creation->metadata, note_created,
				     creation);
		if (r < 0 || creation->found || last)
			return r;
		r = call_sleep(call, 1);
		if (r < 0)
			return r;
	}
}

/* Returns 1 if nothing was made and nothing will be, so that asking again is safe. */
static int try_creation(struct call *call, struct creation *creation, double patience,
			struct sandbox_info *info)
{
	AUTO_API_REPLY reply = { 0 };

	int r = request_creation(call, creation, &reply);
	if (r == 0)
		return sandbox_info_parse(call, reply.body, info);
	if (is_from_elsewhere(&reply))
		return wrong_address(call);
	if (!reply.in_doubt && reply.status != 422)
		return r;

	/* With these two the API itself says that it has given up. */
	bool ended = (reply.status == 500 || reply.status == 503) && reply.body;
	AUTO_FREE char *cause = xstrdup(call_cause(call, r));
	double wait = ended ? 0.5 : MIN(patience, API_LONGEST_REQUEST);
	if (!ended)
		log_warning("the reply to a create was lost, so e2bfs looks for the sandbox");

	r = find_created(call, creation, monotonic_now() + wait);
	if (r == 0 && creation->found)
		return control_resume(call, creation->api, creation->found, creation->seconds,
				      info);
	if (r == 0 && (ended || patience >= API_LONGEST_REQUEST)) {
		call_explain(call, "%s", cause);
		return 1;
	}
	return fail(call, -EIO,
		    "no sandbox has appeared (%s): try again, and kill any with the metadata %s=%s",
		    cause, CREATION_KEY, creation->key);
}

int control_create(struct call *call, struct api *api, const char *template, unsigned seconds,
		   double patience, struct sandbox_info *info)
{
	AUTO_JSON *body = object_with_int("timeout", MIN(seconds, LONGEST_SURE_EXTENSION));
	struct creation creation = {
		.api = api,
		.seconds = seconds,
		.body = body,
		.metadata = json_set_object(body, "metadata"),
	};
	int r = 1;

	snprintf(creation.key, sizeof(creation.key), "%016" PRIx64 "%016" PRIx64, random_u64(),
		 random_u64());
	json_set_string(creation.metadata, CREATION_KEY, creation.key);
	json_set_string(body, "templateID", template);
	json_set_bool(body, "autoPause", true);

	for (int attempt = 0; r > 0 && attempt < CREATION_ATTEMPTS; attempt++)
		r = try_creation(call, &creation, patience, info);
	free(creation.found);

	if (r > 0)
		return fail(call, -EIO, "%s: try again later", call->why);
	if (r == -ENOENT)
		return fail(
			call, r,
			"the team has no template '%s': check its name with `e2b template list`",
			template);
	return explain_timeout(call, r);
}
