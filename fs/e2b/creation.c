#include <e2bfs/e2b/creation.h>

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define CREATION_ATTEMPTS 4

/* Not every server honours an idempotency key, so the sandbox also carries it in its metadata. */
struct creation {
	struct api *api;
	unsigned seconds;
	char key[40];
	json_object *body;
	json_object *mark; /* The key alone, as metadata. */
	char *found;       /* The ID of a sandbox that has the key. */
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
	if (!api_may_lack_route(reply))
		return r;

	request.path = "/sandboxes";
	request.idempotency_key = NULL;
	json_set_bool(creation->body, "secure", true);
	return api_call(call, creation->api, &request, reply);
}

static void note_created(void *context, const struct sandbox_info *info)
{
	struct creation *creation = context;

	if (!creation->found)
		creation->found = xstrdup(info->id);
}

/* Looks for the sandbox until it is found or the deadline has passed, and once after that. */
static int find_created(struct call *call, struct creation *creation, double deadline)
{
	for (;;) {
		bool last = monotonic_now() >= deadline;
		int r = control_list(call, creation->api, creation->mark, note_created, creation);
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
	if (api_lacks_route(&reply))
		return api_wrong_address(call);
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

/* The caller owns the result. */
static json_object *make_body(const struct creation_order *order, const char *key)
{
	json_object *body = NULL;

	if (order->fields)
		json_object_deep_copy(order->fields, &body, NULL);
	else
		body = json_object_new_object();
	body = must_have(body);

	json_object *metadata = json_get(body, "metadata", json_type_object);
	json_set_string(metadata ?: json_set_object(body, "metadata"), CREATION_KEY, key);
	json_set_string(body, "templateID", order->template);
	json_set_int(body, "timeout", MIN(order->seconds, LONGEST_SURE_EXTENSION));
	json_set_bool(body, "autoPause", true);
	return body;
}

int creation_run(struct call *call, struct api *api, const struct creation_order *order,
		 struct sandbox_info *info)
{
	struct creation creation = { .api = api, .seconds = order->seconds };
	int r = 1;

	snprintf(creation.key, sizeof(creation.key), "%016" PRIx64 "%016" PRIx64, random_u64(),
		 random_u64());
	AUTO_JSON *body = creation.body = make_body(order, creation.key);
	AUTO_JSON *mark = creation.mark = must_have(json_object_new_object());
	json_set_string(mark, CREATION_KEY, creation.key);

	for (int attempt = 0; r > 0 && attempt < CREATION_ATTEMPTS; attempt++)
		r = try_creation(call, &creation, order->patience, info);
	free(creation.found);

	if (r > 0)
		return fail(call, -EIO, "%s: try again later", call->why);
	if (r == -ENOENT)
		return fail(call, r,
			    "the team has no template '%s', and no such snapshot: see `e2bctl "
			    "templates` or `e2bctl snapshot --list`",
			    order->template);
	if (r == -EINVAL && json_get(body, "volumeMounts", json_type_array) &&
	    strcasestr(call->why, "volume"))
		return fail(call, r, "%s: check -o volume=", call->why);
	return control_explain_timeout(call, r);
}

/* Servers ignore fields that they do not know. */
int creation_check_privacy(struct call *call, json_object *fields, const struct sandbox_info *info)
{
	if (!json_get(fields, "network", json_type_object) || info->traffic_token)
		return 0;
	return fail(
		call, -EOPNOTSUPP,
		"the server has left the new sandbox's ports open to anyone: update the server, "
		"or leave out -o private");
}
