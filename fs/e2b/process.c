#include <e2bfs/e2b/process.h>

#include <signal.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/connect.h>

#define UNARY_REPLY_LIMIT (16UL << 20)

struct subscription {
	struct retry *retry;
	struct process_stream *stream;
	struct connect_decoder decoder;
	struct buf output;
	bool process_ended;
};

static int deliver(struct subscription *subscription, enum process_output which, const char *base64,
		   size_t length)
{
	struct process_stream *stream = subscription->stream;
	struct buf *output = &subscription->output;

	buf_truncate(output, 0);
	if (!buf_add_unbase64(output, base64, length))
		return fail(subscription->retry->call, -EPROTO,
			    "the sandbox sends output that is not base64");
	if (!stream->output || !output->length)
		return 0;
	return stream->output(stream->context, which, output->data, output->length);
}

static int on_data(struct subscription *subscription, json_object *data)
{
	const char *out = json_get_string(data, "stdout", "");
	const char *err = json_get_string(data, "stderr", "");

	int r = deliver(subscription, PROCESS_STDOUT, out, strlen(out));
	if (r == 0)
		r = deliver(subscription, PROCESS_STDERR, err, strlen(err));
	return r;
}

/* envd names the signal only in words, as in "signal: killed". */
static int signal_in(const char *status)
{
	for (int number = 1; number < SIGRTMIN; number++) {
		const char *description = sigdescr_np(number);
		if (description && strcasestr(status, description))
			return number;
	}
	return SIGKILL;
}

static void on_end(struct subscription *subscription, json_object *end)
{
	struct process_stream *stream = subscription->stream;
	int64_t code = json_get_int(end, "exitCode", 0);

	subscription->process_ended = true;
	stream->signalled = code < 0;
	stream->exit_code = code < 0 ? 128 + signal_in(json_get_string(end, "status", ""))
				     : (int)MIN(code, 255);
}

static int on_event(struct subscription *subscription, json_object *event)
{
	struct process_stream *stream = subscription->stream;
	json_object *member;

	if ((member = json_get(event, "data", json_type_object)))
		return on_data(subscription, member);
	if ((member = json_get(event, "start", json_type_object)) && stream->started)
		return stream->started(stream->context, (uint32_t)json_get_int(member, "pid", 0));
	if ((member = json_get(event, "end", json_type_object)))
		on_end(subscription, member);
	/* A script may work for longer than any outage, and is then still getting somewhere. */
	if (json_get(event, "keepalive", json_type_object))
		retry_progress(subscription->retry);
	return 0;
}

static int on_stream_error(struct call *call, json_object *error)
{
	static const struct {
		const char *code;
		int error;
	} codes[] = {
		{ "not_found", -ENOENT },         { "deadline_exceeded", -ETIME },
		{ "invalid_argument", -EINVAL },  { "unauthenticated", -EACCES },
		{ "permission_denied", -EACCES }, { "unavailable", -EAGAIN },
		{ "canceled", -EAGAIN },          { "resource_exhausted", -EAGAIN },
	};
	const char *code = json_get_string(error, "code", "");
	int r = -EIO;

	for (size_t i = 0; i < COUNT_OF(codes); i++)
		if (streq(code, codes[i].code))
			r = codes[i].error;

	const char *message = json_get_string(error, "message", code);
	return fail(call, r, "the sandbox cannot run a process: %.300s%s", message,
		    strstr(message, "username") ? ": check -o user" : "");
}

/* Nearly all bytes come in frames of one shape, which need no general parser. Go's encoder may add
 * a blank here and there, so blanks are skipped. */
static const char *skip_literal(const char *at, const char *end, const char *literal)
{
	for (; *literal; literal++) {
		while (at < end && *at == ' ')
			at++;
		if (at == end || *at++ != *literal)
			return NULL;
	}
	return at;
}

static bool find_plain_output(const char *payload, size_t length, enum process_output *which,
			      const char **start, const char **stop)
{
	const char *end = payload + length;
	const char *key = skip_literal(payload, end, "{\"event\":{\"data\":{\"std");

	*start = key ? skip_literal(key, end, "out\":\"") : NULL;
	*which = *start ? PROCESS_STDOUT : PROCESS_STDERR;
	if (key && !*start)
		*start = skip_literal(key, end, "err\":\"");
	*stop = *start ? memchr(*start, '"', end - *start) : NULL;
	return *stop && skip_literal(*stop, end, "\"}}}") == end &&
	       !memchr(*start, '\\', *stop - *start);
}

static int on_frame(void *context, bool last, const char *payload, size_t length)
{
	struct subscription *subscription = context;
	struct call *call = subscription->retry->call;
	enum process_output which;
	const char *start, *stop;

	if (!last && find_plain_output(payload, length, &which, &start, &stop))
		return deliver(subscription, which, start, stop - start);

	AUTO_JSON *message = json_parse(payload, length);
	if (!json_object_is_type(message, json_type_object))
		return fail(call, -EPROTO, "the sandbox sends a frame that is not JSON");
	if (!last)
		return on_event(subscription, json_get(message, "event", json_type_object));

	json_object *error = json_get(message, "error", json_type_object);
	if (error && !subscription->process_ended)
		return on_stream_error(call, error);
	return 0;
}

static int on_bytes(void *context, const struct http_response *response, const char *bytes,
		    size_t length)
{
	struct subscription *subscription = context;

	return connect_decode(subscription->retry->call, &subscription->decoder, bytes, length);
}

static int subscribe(struct retry *retry, struct envd *envd, const char *url, json_object *message,
		     struct process_stream *stream)
{
	unsigned keepalive = stream->keepalive ?: 1;
	AUTO_FREE char *ping = xasprintf("Keepalive-Ping-Interval: %u", keepalive);
	AUTO_FREE char *timeout = stream->lifetime > 0 ? xasprintf("Connect-Timeout-Ms: %.0f",
								   stream->lifetime * 1000)
						       : NULL;
	AUTO_BUF body = { 0 };
	const char *text = json_text(message);
	connect_add_frame(&body, text, strlen(text));

	struct subscription subscription = {
		.retry = retry,
		.stream = stream,
		.decoder = { .frame = on_frame, .context = &subscription },
	};
	const struct http_request request = {
		.method = "POST",
		.url = url,
		.headers = (const char *[]){ "Content-Type: application/connect+json",
					     "Connect-Protocol-Version: 1", ping, timeout, NULL },
		.body = body.data,
		.body_length = body.length,
		.write = on_bytes,
		.context = &subscription,
		.stall_limit = keepalive > 1 ? keepalive * 2.0 + 1 : 0,
	};
	AUTO_RESPONSE response = { 0 };

	int r = envd_perform(retry, envd, &request, &response);
	buf_free(&subscription.decoder.partial);
	buf_free(&subscription.output);

	if (subscription.process_ended && (r == 0 || r == -EAGAIN))
		return 0;
	if (r < 0)
		return r;
	if (response.status == 404)
		return fail(retry->call, -ENXIO, "no sandbox answers at this URL: check its path");
	if (response.status != 200)
		return envd_failure(retry->call, &response);
	return fail(retry->call, -EAGAIN, "a stream from the sandbox ended before its process");
}

int process_start(struct retry *retry, struct envd *envd, const char *script,
		  struct process_stream *stream)
{
	AUTO_JSON *message = must_have(json_object_new_object());
	json_object *process = json_set_object(message, "process");
	json_object *arguments = json_set_array(process, "args");

	json_set_string(process, "cmd", "/bin/bash");
	json_object_array_add(arguments, must_have(json_object_new_string("-c")));
	json_object_array_add(arguments, must_have(json_object_new_string(script)));
	/* The template's own directory may be missing, or closed to this user. */
	json_set_string(process, "cwd", "/");
	json_set_bool(message, "stdin", false);
	return subscribe(retry, envd, "/process.Process/Start", message, stream);
}

int process_connect(struct retry *retry, struct envd *envd, uint32_t pid,
		    struct process_stream *stream)
{
	AUTO_JSON *message = must_have(json_object_new_object());

	json_set_int(json_set_object(message, "process"), "pid", pid);
	return subscribe(retry, envd, "/process.Process/Connect", message, stream);
}

int process_call(struct retry *retry, struct envd *envd, const char *method, json_object *request,
		 json_object **reply)
{
	AUTO_FREE char *url = xasprintf("/process.Process/%s", method);
	const char *text = request ? json_text(request) : "{}";
	const struct http_request exchange = {
		.method = "POST",
		.url = url,
		.headers = (const char *[]){ "Content-Type: application/json",
					     "Connect-Protocol-Version: 1", NULL },
		.body = text,
		.body_length = strlen(text),
		.reply_limit = UNARY_REPLY_LIMIT,
	};
	AUTO_RESPONSE response = { 0 };

	int r = envd_perform(retry, envd, &exchange, &response);
	if (r < 0)
		return r;
	if (response.status != 200)
		return envd_failure(retry->call, &response);

	*reply = json_parse(response.body.data, response.body.length);
	return *reply ? 0
		      : fail(retry->call, -EPROTO, "the sandbox's reply to %s is not JSON", method);
}

int process_signal(struct retry *retry, struct envd *envd, uint32_t pid, bool force)
{
	AUTO_JSON *request = must_have(json_object_new_object());
	AUTO_JSON *reply = NULL;

	json_set_int(json_set_object(request, "process"), "pid", pid);
	json_set_string(request, "signal", force ? "SIGNAL_SIGKILL" : "SIGNAL_SIGTERM");
	return process_call(retry, envd, "SendSignal", request, &reply);
}
