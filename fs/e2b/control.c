#include <e2bfs/e2b/control.h>

#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>

#define STATE_CHANGE_ATTEMPTS 20
#define STATE_CHANGE_WAIT 0.5
#define SECOND_LOOKS 2
#define SECOND_LOOK_WAIT 0.25
#define NO_STATE (-1)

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

	if (api_lacks_route(&reply))
		return api_wrong_address(call);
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

struct visitor {
	json_object *metadata;
	void (*visit)(void *context, const struct sandbox_info *info);
	void *context;
};

/* What is listed may get killed, so the server is not trusted to have left the others out. */
static void visit_entry(void *context, json_object *entry)
{
	const struct visitor *visitor = context;
	AUTO_SANDBOX_INFO info = { 0 };
	struct call reading = { 0 };

	if (sandbox_info_parse(&reading, entry, &info) < 0)
		log_debug("a sandbox is left out of the list: %s", reading.why);
	else if (sandbox_info_has_metadata(&info, visitor->metadata))
		visitor->visit(visitor->context, &info);
}

int control_list(struct call *call, struct api *api, json_object *metadata,
		 void (*visit)(void *context, const struct sandbox_info *info), void *context)
{
	struct visitor visitor = { metadata, visit, context };
	AUTO_API_REPLY page = { 0 };
	AUTO_BUF path = { 0 };

	buf_puts(&path, "/v2/sandboxes?");
	if (metadata)
		add_metadata_query(&path, metadata);
	buf_puts(&path, "state=running,paused&");

	int r = api_list(call, api, buf_text(&path), &page, visit_entry, &visitor);
	if (r == -ENOENT)
		return api_wrong_address(call);
	if (r == -EOVERFLOW)
		return fail(call, r, "%s: choose sandboxes by their metadata", call->why);
	return r;
}

int control_refuse_unknown(struct call *call, const char *id)
{
	return fail(call, -ENOENT,
		    "the team has no sandbox %s, or its time has ended: check the ID with "
		    "`e2bctl list`",
		    id);
}

/* A 404 or a 409 does not tell the state: the server may have failed to look, or the sandbox may
 * be in the middle of another change. Returns 0 if it is as wanted, -ENOENT if it is gone, and
 * else -EBUSY. */
static int check_refusal(struct call *call, struct api *api, const char *id,
			 const struct api_reply *reply, int wanted)
{
	AUTO_FREE char *refusal = xstrdup(call->why);
	AUTO_SANDBOX_INFO info = { 0 };

	call->why[0] = '\0';
	int r = control_get(call, api, id, &info);
	if (r < 0 || (int)info.state == wanted)
		return r;
	if (info.state == SANDBOX_GONE)
		return control_refuse_unknown(call, id);
	if (api_lacks_route(reply))
		return fail(call, -EOPNOTSUPP, "the server lacks that call: update the server");
	return fail(call, -EBUSY, "%s", refusal);
}

/* Whether to ask again for a change that the sandbox was too busy for. */
static bool should_repeat(struct call *call, int *attempts, int *result)
{
	if (*result != -EBUSY || ++*attempts == STATE_CHANGE_ATTEMPTS)
		return false;
	*result = call_sleep(call, STATE_CHANGE_WAIT);
	return *result == 0;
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
	if (api_may_lack_route(&reply)) {
		request.path += strlen("/v2");
		r = api_call(call, api, &request, &reply);
	}
	if (reply.status == 404)
		return check_refusal(call, api, id, &reply, NO_STATE);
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

int control_explain_timeout(struct call *call, int r)
{
	if (r == -EINVAL && strcasestr(call->why, "timeout"))
		return fail(call, r, "%s: if need be, lower the timeout", call->why);
	return r;
}

int control_resume(struct call *call, struct api *api, const char *id, unsigned seconds,
		   struct sandbox_info *info)
{
	int r, attempts = 0;

	do
		r = connect_to(call, api, id, MIN(seconds, LONGEST_SURE_EXTENSION), info);
	while (should_repeat(call, &attempts, &r));
	return control_explain_timeout(call, MIN(r, 0));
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
	if (r < 0 && !api_may_lack_route(&reply))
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

static int change_state(struct call *call, struct api *api, const char *id,
			const struct api_request *request, enum sandbox_state wanted)
{
	AUTO_API_REPLY reply = { 0 };
	int r, attempts = 0;

	do {
		r = api_call(call, api, request, &reply);
		if (reply.status == 404 || reply.status == 409)
			r = check_refusal(call, api, id, &reply, wanted);
	} while (should_repeat(call, &attempts, &r));
	return r;
}

int control_pause(struct call *call, struct api *api, const char *id)
{
	AUTO_JSON *body = must_have(json_object_new_object());
	AUTO_FREE char *path = xasprintf("/sandboxes/%s/pause", id);
	/* Some servers stop the machine, and give up saving it, when the client hangs up. */
	const struct api_request request = { "POST", path, body, .see_through = true };

	return change_state(call, api, id, &request, SANDBOX_PAUSED);
}

int control_kill(struct call *call, struct api *api, const char *id)
{
	AUTO_FREE char *path = xasprintf("/sandboxes/%s", id);

	return change_state(call, api, id, &(struct api_request){ "DELETE", path }, SANDBOX_GONE);
}

int control_metrics(struct call *call, struct api *api, const char *id, json_object **samples)
{
	AUTO_API_REPLY reply = { 0 };

	int r = call_sandbox(call, api, "GET", id, "/metrics", NULL, &reply);
	if (api_lacks_route(&reply))
		return fail(call, -EOPNOTSUPP,
			    "the server keeps no metrics: run top or df in the sandbox instead");
	if (r == 0 && !json_object_is_type(reply.body, json_type_array))
		return api_wrong_address(call);
	if (r == 0)
		*samples = TAKE(reply.body);
	return r;
}
