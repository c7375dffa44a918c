#include <e2bfs/e2b/interpreter.h>

#include <math.h>
#include <strings.h>
#include <sys/param.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define DEFAULT_LANGUAGE "python"
#define LONGEST_NAME 200
/* Tries that reach no interpreter although envd answers, after which there is taken to be none. */
#define MOST_REFUSALS 4
/* A running cell's server says something every five seconds. */
#define SHORTEST_SILENCE 15.0
/* A kernel takes a while to start. */
#define CONTEXT_STALL 60.0

struct context {
	struct list link;
	char *name, *id, *language;
};

struct interpreter {
	struct envd *envd;
	char *url;
	char *headers[6];
	double longest_silence;

	pthread_mutex_t lock;
	pthread_cond_t free;
	bool finding_context; /* Whoever has set it owns the list. */
	struct list contexts;
};

struct interpreter *interpreter_new(struct envd *envd, const char *url, const char *traffic_token,
				    double outage)
{
	struct interpreter *interpreter = NEW(struct interpreter);
	char **header = interpreter->headers;

	interpreter->envd = envd;
	interpreter->url = xstrdup(url);
	while (ends_with(interpreter->url, "/"))
		interpreter->url[strlen(interpreter->url) - 1] = '\0';
	interpreter->longest_silence = MAX(outage, SHORTEST_SILENCE);

	*header++ = xstrdup("Content-Type: application/json");
	*header++ = xstrdup("E2b-Sandbox-Port: 49999");
	if (envd->sandbox_id)
		*header++ = xasprintf("E2b-Sandbox-Id: %s", envd->sandbox_id);
	if (envd->token)
		*header++ = xasprintf("X-Access-Token: %s", envd->token);
	if (traffic_token && *traffic_token && http_is_header_safe(traffic_token))
		*header = xasprintf("E2B-Traffic-Access-Token: %s", traffic_token);

	pthread_mutex_init(&interpreter->lock, NULL);
	pthread_cond_init(&interpreter->free, NULL);
	list_init(&interpreter->contexts);
	return interpreter;
}

static void context_free(struct context *context)
{
	list_remove(&context->link);
	free(context->name);
	free(context->id);
	free(context->language);
	free(context);
}

void interpreter_free(struct interpreter *interpreter)
{
	if (!interpreter)
		return;

	LIST_EACH(context, &interpreter->contexts, struct context, link)
		context_free(context);
	for (char **header = interpreter->headers; *header; header++)
		free(*header);
	free(interpreter->url);
	free(interpreter);
}

/* Waits through an outage, and fails if the sandbox is paused or gone. */
static int reach_envd(struct call *call, struct envd *envd)
{
	const struct http_request request = { .method = "GET", .url = "/health" };
	struct retry retry = retry_begin(call, envd->link);
	AUTO_RESPONSE response = { 0 };
	int r;

	do
		r = envd_perform(&retry, envd, &request, &response);
	while (retry_again(&retry, &r));
	return r;
}

static int no_interpreter(struct call *call, const char *evidence)
{
	return fail(call, -ENOTSUP,
		    "the sandbox has no code interpreter (%.200s): use a template that has one, "
		    "such as code-interpreter-v1, or give -o code_url=",
		    evidence);
}

static bool is_port_closed(const struct http_response *response)
{
	return response->status == 502 && strstr(buf_text(&response->body), "port is not open");
}

/* Whether a proxy has put the request off, and passed none of it on. */
static bool was_put_off(const struct http_response *response)
{
	return response->status == 409 || response->status == 429 ||
	       (response->status && !response->may_have_run);
}

/* Repeats a request only if no interpreter can have got it. */
static int perform(struct call *call, struct interpreter *interpreter, const char *path,
		   struct http_request request, struct http_response *response)
{
	AUTO_FREE char *url = xasprintf("%s%s", interpreter->url, path);
	struct retry retry = retry_begin(call, interpreter->envd->link);
	unsigned refusals = 0;
	int r;

	request.url = url;
	request.headers = (const char *const *)interpreter->headers;
	request.never_repeat = true;
	do {
		r = retry_perform(&retry, &request, response);
		if (r != -EAGAIN || was_put_off(response))
			continue;
		if (response->may_have_run && !is_port_closed(response))
			return -ECONNRESET;

		AUTO_FREE char *evidence = xstrdup(call->why);
		r = reach_envd(call, interpreter->envd);
		if (r < 0)
			return r;
		if (is_port_closed(response) || ++refusals == MOST_REFUSALS)
			return no_interpreter(call, evidence);
		retry = retry_begin(call, interpreter->envd->link);
		r = fail(call, -EAGAIN, "%s", evidence);
	} while (retry_again(&retry, &r));
	return r;
}

static int explain_status(struct call *call, const struct http_response *response,
			  const char *language)
{
	const char *body = buf_text(&response->body);
	int length = (int)MIN(strcspn(body, "\r\n"), 200);

	if (response->status == 404)
		return no_interpreter(call, "it answers 404");
	if (response->status == 401 || response->status == 403)
		return fail(call, -EACCES, "the code interpreter refuses the sandbox's token");
	if (response->status == 500 && language)
		return fail(call, -EINVAL,
			    "the code interpreter cannot run the language '%s' (%.*s): try python, "
			    "javascript, typescript, r, java or bash",
			    language, length, body);
	return fail(call, -EIO, "the code interpreter answers %d: %.*s", response->status, length,
		    body);
}

/* GET without a body, POST with one. The caller owns *reply. */
static int call_contexts(struct call *call, struct interpreter *interpreter, json_object *body,
			 json_object **reply)
{
	const char *text = body ? json_text(body) : NULL;
	const struct http_request request = {
		.method = body ? "POST" : "GET",
		.body = text,
		.body_length = text ? strlen(text) : 0,
		.stall_limit = CONTEXT_STALL,
	};
	AUTO_RESPONSE response = { 0 };

	int r = perform(call, interpreter, "/contexts", request, &response);
	if (r < 0)
		return r;
	if (response.status != 200)
		return explain_status(call, &response, json_get_string(body, "language", NULL));
	*reply = json_parse(response.body.data, response.body.length);
	return 0;
}

static int remember_context(struct call *call, struct interpreter *interpreter, const char *name,
			    json_object *description)
{
	const char *id = json_get_string(description, "id", NULL);

	if (!id)
		return fail(call, -EPROTO, "the code interpreter gives a context no ID");

	struct context *context = NEW(struct context);
	context->name = xstrdup(name);
	context->id = xstrndup(id, LONGEST_NAME);
	context->language = xstrndup(json_get_string(description, "language", ""), LONGEST_NAME);
	list_append(&interpreter->contexts, &context->link);
	return 0;
}

static int add_context(struct call *call, struct interpreter *interpreter,
		       const struct execution *execution)
{
	const char *name = execution->context_name;
	AUTO_JSON *existing = NULL;

	int r = call_contexts(call, interpreter, NULL, &existing);
	if (r < 0)
		return r;

	bool listed = json_object_is_type(existing, json_type_array);
	for (size_t i = 0; listed && i < json_object_array_length(existing); i++) {
		json_object *description = json_object_array_get_idx(existing, i);
		if (streq(json_get_string(description, "id", ""), name))
			return remember_context(call, interpreter, name, description);
	}

	AUTO_JSON *request = must_have(json_object_new_object());
	AUTO_JSON *made = NULL;
	json_set_string(request, "language",
			*execution->language ? execution->language : DEFAULT_LANGUAGE);
	r = call_contexts(call, interpreter, request, &made);
	if (r < 0)
		return r;
	return remember_context(call, interpreter, name, made);
}

static struct context *find_context(struct interpreter *interpreter, const char *name)
{
	LIST_EACH(context, &interpreter->contexts, struct context, link)
		if (streq(context->name, name))
			return context;
	return NULL;
}

static int take_contexts(struct call *call, struct interpreter *interpreter)
{
	int r = 0;

	LOCKED(&interpreter->lock);
	while (r == 0 && interpreter->finding_context)
		r = call_wait(call, &interpreter->free, &interpreter->lock);
	interpreter->finding_context |= r == 0;
	return r;
}

static void leave_contexts(struct interpreter *interpreter)
{
	LOCKED(&interpreter->lock);
	interpreter->finding_context = false;
	pthread_cond_signal(&interpreter->free);
}

static const char *full_name(const char *language)
{
	if (!strcasecmp(language, "js"))
		return "javascript";
	if (!strcasecmp(language, "ts"))
		return "typescript";
	return language;
}

static int name_context(struct call *call, struct interpreter *interpreter,
			const struct execution *execution, json_object *request)
{
	const char *name = execution->context_name;

	if (!find_context(interpreter, name)) {
		int r = add_context(call, interpreter, execution);
		if (r < 0)
			return r;
	}

	const struct context *context = find_context(interpreter, name);
	if (*execution->language &&
	    strcasecmp(full_name(execution->language), full_name(context->language)) != 0)
		return fail(call, -EINVAL, "the context '%s' runs %s, not %s: name another", name,
			    context->language, execution->language);
	json_set_string(request, "context_id", context->id);
	return 0;
}

/* A request that names neither breaks once the server's default context has been restarted. */
static int name_target(struct call *call, struct interpreter *interpreter,
		       const struct execution *execution, json_object *request)
{
	if (!*execution->context_name) {
		json_set_string(request, "language",
				*execution->language ? execution->language : DEFAULT_LANGUAGE);
		return 0;
	}

	int r = take_contexts(call, interpreter);
	if (r < 0)
		return r;
	r = name_context(call, interpreter, execution, request);
	leave_contexts(interpreter);
	return r;
}

static int lose_context(struct call *call, struct interpreter *interpreter, const char *name)
{
	int r = take_contexts(call, interpreter);
	if (r < 0)
		return r;

	struct context *context = find_context(interpreter, name);
	if (context)
		context_free(context);
	leave_contexts(interpreter);
	return fail(
		call, -ENOENT,
		"the context '%s' is gone, with its variables: run the cell again for a new one",
		name);
}

/* A queued cell's server is silent for any time, but a running one's is not. */
struct listener {
	struct call call;
	struct call *outer;
	const struct execution *execution;
	double longest_silence, last_heard;
};

static bool has_gone_silent(const struct listener *listener)
{
	return listener->last_heard &&
	       monotonic_now() - listener->last_heard > listener->longest_silence;
}

static bool should_hang_up(struct call *call)
{
	struct listener *listener = CONTAINER_OF(call, struct listener, call);

	return call_check(listener->outer) < 0 || has_gone_silent(listener);
}

static int hear(void *context, const struct http_response *response, const char *bytes,
		size_t length)
{
	struct listener *listener = context;

	listener->last_heard = monotonic_now();
	int r = listener->execution->take(listener->execution->context, bytes, length);
	if (r < 0)
		return fail(&listener->call, r, "%s", listener->outer->why);
	return 0;
}

static int stream(struct call *call, struct interpreter *interpreter,
		  const struct execution *execution, const char *body,
		  struct http_response *response)
{
	struct listener listener = {
		.call = { .abandoned = should_hang_up },
		.outer = call,
		.execution = execution,
		.longest_silence = interpreter->longest_silence,
	};
	const struct http_request request = {
		.method = "POST",
		.body = body,
		.body_length = strlen(body),
		.write = hear,
		.context = &listener,
		.stall_limit = INFINITY,
	};

	int r = perform(&listener.call, interpreter, "/execute", request, response);
	if (r == -EINTR && has_gone_silent(&listener))
		return fail(
			call, -ETIMEDOUT,
			"the code interpreter was silent for %.0f s, so the cell's end is unknown",
			listener.longest_silence);
	if (r == -ECONNRESET)
		return fail(call, r, "the cell's end is unknown, and it is not run again: %s",
			    listener.call.why);
	if (r >= 0)
		return 0;
	if (call_check(call) < 0)
		return call_check(call);
	return fail(call, r, "%s", call_cause(&listener.call, r));
}

static bool is_name(const char *text)
{
	return strlen(text) <= LONGEST_NAME && is_valid_utf8(text, strlen(text)) &&
	       !strchr(text, '\n');
}

int interpreter_execute(struct call *call, struct interpreter *interpreter,
			const struct execution *execution)
{
	AUTO_JSON *request = must_have(json_object_new_object());
	AUTO_RESPONSE response = { 0 };

	if (!is_valid_utf8(execution->code, execution->length) ||
	    memchr(execution->code, '\0', execution->length))
		return fail(call, -EINVAL, "source is not UTF-8 text: save it as that");
	if (!is_name(execution->language) || !is_name(execution->context_name))
		return fail(call, -EINVAL,
			    "language and context each take one short line of UTF-8");

	json_object_object_add(
		request, "code",
		must_have(json_object_new_string_len(execution->code, (int)execution->length)));
	int r = name_target(call, interpreter, execution, request);
	if (r == 0)
		r = stream(call, interpreter, execution, json_text(request), &response);
	if (r < 0 || response.status == 200)
		return r;
	if (response.status == 404 && *execution->context_name)
		return lose_context(call, interpreter, execution->context_name);
	return explain_status(call, &response, json_get_string(request, "language", NULL));
}
