#include <e2bfs/e2b/copies.h>

#include <sys/param.h>

#include <e2bfs/base/text.h>

struct kind {
	const char *action, *noun;
	const char *lister; /* The command that shows what has been made. */
};

static const struct kind snapshots = { "snapshots", "snapshot", "e2bctl snapshot --list" };
static const struct kind forks = { "fork", "fork", "e2bctl list" };

static int refuse_kind(struct call *call, const struct kind *kind)
{
	return fail(call, -EOPNOTSUPP,
		    "the server has no %ss: update it, or copy the files through a mount",
		    kind->noun);
}

static int explain_doubt(struct call *call, const struct kind *kind, const char *cause)
{
	return fail(call, -EIO,
		    "the %s may or may not have been made (%s): see `%s` before you try again",
		    kind->noun, cause, kind->lister);
}

int copies_refuse_paused(struct call *call, const char *id)
{
	return fail(call, -EHOSTDOWN, "sandbox %s is paused: run `e2bctl resume %s` first", id, id);
}

/* For a snapshot, the server says of a paused sandbox that it does not know it. */
static int explain_absence(struct call *call, struct api *api, const char *id, int r)
{
	AUTO_FREE char *refusal = xstrdup(call->why);
	AUTO_SANDBOX_INFO info = { 0 };

	if (control_get(call, api, id, &info) < 0 || info.state == SANDBOX_RUNNING)
		return fail(call, r, "%s", refusal);
	if (info.state == SANDBOX_GONE)
		return control_refuse_unknown(call, id);
	return copies_refuse_paused(call, id);
}

static int request_copy(struct call *call, struct api *api, const char *id, const struct kind *kind,
			json_object *body, struct api_reply *reply)
{
	AUTO_FREE char *path = xasprintf("/sandboxes/%s/%s", id, kind->action);
	const struct api_request request = { "POST", path, body, .once = true,
					     .see_through = true };

	int r = api_call(call, api, &request, reply);
	if (r == 0)
		return 0;
	if (api_lacks_route(reply))
		return refuse_kind(call, kind);
	if (reply->status == 404 || reply->status == 409)
		return explain_absence(call, api, id, r);
	if (reply->in_doubt)
		return explain_doubt(call, kind, call_cause(call, r));
	return control_explain_timeout(call, r);
}

static const char *snapshot_id_of(json_object *snapshot)
{
	const char *id = json_get_string(snapshot, "snapshotID", "");

	return *id && http_is_header_safe(id) ? id : NULL;
}

int copies_snapshot(struct call *call, struct api *api, const char *id,
		    const struct snapshot_order *order, char **snapshot_id)
{
	AUTO_JSON *body = must_have(json_object_new_object());
	AUTO_API_REPLY reply = { 0 };

	if (order->name)
		json_set_string(body, "name", order->name);
	if (order->disk_only)
		json_set_bool(body, "memory", false);

	int r = request_copy(call, api, id, &snapshots, body, &reply);
	if (r < 0)
		return r;
	if (!snapshot_id_of(reply.body))
		return explain_doubt(call, &snapshots, "the reply has no usable ID");
	*snapshot_id = xstrdup(snapshot_id_of(reply.body));
	return 0;
}

struct visitor {
	void (*visit)(void *context, const char *snapshot_id);
	void *context;
};

static void visit_snapshot(void *context, json_object *entry)
{
	const struct visitor *visitor = context;

	if (snapshot_id_of(entry))
		visitor->visit(visitor->context, snapshot_id_of(entry));
}

int copies_list_snapshots(struct call *call, struct api *api, const char *id,
			  void (*visit)(void *context, const char *snapshot_id), void *context)
{
	AUTO_FREE char *path =
		id ? xasprintf("/snapshots?sandboxID=%s&", id) : xstrdup("/snapshots?");
	struct visitor visitor = { visit, context };
	AUTO_API_REPLY page = { 0 };

	int r = api_list(call, api, path, &page, visit_snapshot, &visitor);
	if (api_lacks_route(&page))
		return refuse_kind(call, &snapshots);
	return r;
}

static void report_fork(const struct fork_order *order, json_object *outcome)
{
	json_object *sandbox = json_get(outcome, "sandbox", json_type_object);
	json_object *error = json_get(outcome, "error", json_type_object);
	const char *id = json_get_string(sandbox, "sandboxID", "");

	if (is_sandbox_id(id))
		order->report(order->context, id, NULL);
	else
		order->report(order->context, NULL,
			      json_get_string(error, "message", "the reply has no usable ID"));
}

int copies_fork(struct call *call, struct api *api, const char *id, const struct fork_order *order)
{
	AUTO_JSON *body = must_have(json_object_new_object());
	AUTO_API_REPLY reply = { 0 };

	json_set_int(body, "timeout", MIN(order->seconds, LONGEST_SURE_EXTENSION));
	json_set_int(body, "count", order->count);

	int r = request_copy(call, api, id, &forks, body, &reply);
	if (r < 0)
		return r;
	if (!json_object_is_type(reply.body, json_type_array))
		return explain_doubt(call, &forks, "the reply is not a list");
	for (size_t i = 0; i < order->count; i++)
		report_fork(order, json_object_array_get_idx(reply.body, i));
	return 0;
}
