#include "rpc.h"

#include <arpa/inet.h>
#include <math.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>

#include "gzip.h"

#define TYPE_STREAM "application/connect+json"
#define HEADER_SIZE 5
#define FLAG_COMPRESSED 1
#define FLAG_LAST 2
#define LARGEST_MESSAGE (64UL * 1024 * 1024)
#define KEEPALIVE_SECONDS 90
#define DORMICE_KEEPALIVE_SECONDS 30

static void rpc_free(void *state)
{
	struct rpc *rpc = state;

	if (rpc->free_state)
		rpc->free_state(rpc->state);
	free(rpc);
}

size_t rpc_begin_message(struct buf *out)
{
	buf_add(out, (char[HEADER_SIZE]){ 0 }, HEADER_SIZE);
	return out->length;
}

void rpc_end_message(struct rpc *rpc, struct buf *out, size_t start)
{
	if (rpc->compresses) {
		AUTO_BUF packed = { 0 };

		gzip_compress_whole(out->data + start, out->length - start, &packed);
		buf_truncate(out, start);
		buf_add(out, packed.data, packed.length);
		out->data[start - HEADER_SIZE] |= FLAG_COMPRESSED;
	}

	uint32_t length = htonl((uint32_t)(out->length - start));
	memcpy(out->data + start - sizeof(length), &length, sizeof(length));
	rpc->last_sent = monotonic_now();
}

void rpc_add_message(struct rpc *rpc, struct buf *out, const char *text)
{
	size_t start = rpc_begin_message(out);

	buf_puts(out, text);
	rpc_end_message(rpc, out, start);
}

static void describe_failure(const struct request *request, int error, json_object *object)
{
	json_set_string(object, "code", failure_class(error)->code);
	json_set_string(object, "message", request->why);
}

static void add_last_frame(struct rpc *rpc, struct buf *out, int error)
{
	AUTO_JSON *message = must_have(json_object_new_object());
	size_t header = out->length;

	if (error < 0)
		describe_failure(rpc->request, error, json_set_object(message, "error"));
	rpc_add_message(rpc, out, json_text(message));
	out->data[header] |= FLAG_LAST;
}

int rpc_wait(struct rpc *rpc, int fd)
{
	double keepalive = rpc->last_sent + rpc->keepalive_interval;

	int r = http_wait(rpc->request, fd, MIN(keepalive, rpc->deadline));
	if (r == -ECONNRESET)
		return r;
	if (monotonic_now() >= rpc->deadline)
		return refuse(rpc->request, -ETIMEDOUT, "context deadline exceeded");
	return r == 0 ? RPC_READABLE : RPC_KEEPALIVE_DUE;
}

static void fail_unary(struct request *request, int error)
{
	AUTO_JSON *reply = must_have(json_object_new_object());

	describe_failure(request, error, reply);
	http_reply_json(request, failure_class(error)->status, TYPE_JSON, reply);
}

static void add_stream_headers(const struct rpc *rpc)
{
	http_add_header(rpc->request, "Content-Type", TYPE_STREAM);
	if (rpc->compresses)
		http_add_header(rpc->request, "Connect-Content-Encoding", "gzip");
}

/* Replies with a whole stream at once: an error, or one empty message. */
static void end_stream(struct request *request, int error)
{
	struct rpc *rpc = request->state;
	AUTO_BUF out = { 0 };

	if (error == -EFBIG) {
		fail_unary(request, error);
		return;
	}
	if (error == 0)
		rpc_add_message(rpc, &out, "{}");
	add_last_frame(rpc, &out, error);
	add_stream_headers(rpc);
	http_reply(request, 200, NULL, out.data, out.length);
}

static bool is_utf8(const char *text, size_t length)
{
	for (size_t at = 0, step; at < length; at += step)
		if ((step = utf8_character_length(text + at, length - at)) == 0)
			return false;
	return true;
}

static int decode(struct request *request, const char *text, size_t length, json_object **message)
{
	*message = is_utf8(text, length) ? json_parse(text, length) : NULL;
	if (!json_object_is_type(*message, json_type_object))
		return refuse(request, -EINVAL, "unmarshal message: not a JSON object in UTF-8");
	return 0;
}

/* Takes the first frame out of the body. If that is not whole yet, *message stays NULL. */
static int take_frame(struct request *request, json_object **message)
{
	struct buf *body = &request->body;
	uint32_t length;

	if (body->length < HEADER_SIZE)
		return 0;
	memcpy(&length, body->data + 1, sizeof(length));
	length = ntohl(length);
	if (body->data[0] != 0 || length > LARGEST_MESSAGE)
		return refuse(request, -EINVAL, "protocol error: invalid envelope");
	if (body->length - HEADER_SIZE < length)
		return 0;

	int r = decode(request, body->data + HEADER_SIZE, length, message);
	buf_consume(body, HEADER_SIZE + (size_t)length);
	return r;
}

static int call_unary(struct request *request)
{
	const struct rpc *rpc = request->state;
	AUTO_JSON *out = must_have(json_object_new_object());
	AUTO_JSON *in = NULL;

	int r = decode(request, request->body.data, request->body.length, &in);
	if (r == 0)
		r = rpc->method->unary(request, in, out);
	if (r < 0)
		return r;

	const char *text = json_text(out);
	if (!is_utf8(text, strlen(text)))
		return refuse(request, -EIO,
			      "marshal message: proto: field filesystem.EntryInfo.name contains "
			      "invalid UTF-8");
	if (request->dormice || !http_header_lists(request, "Accept-Encoding", "gzip"))
		return http_reply(request, 200, TYPE_JSON, text, strlen(text));

	AUTO_BUF packed = { 0 };
	gzip_compress_whole(text, strlen(text), &packed);
	http_add_header(request, "Content-Encoding", "gzip");
	return http_reply(request, 200, TYPE_JSON, packed.data, packed.length);
}

static int next_frames(struct request *request, struct buf *out)
{
	struct rpc *rpc = request->state;

	int r = rpc->method->next(rpc, out);
	if (r == STREAM_MORE || r == -ECONNRESET)
		return r;
	add_last_frame(rpc, out, r);
	return STREAM_END;
}

static int open_stream(struct request *request)
{
	struct rpc *rpc = request->state;
	AUTO_JSON *in = NULL;

	int r = take_frame(request, &in);
	if (r == 0 && !in)
		r = refuse(request, -EINVAL, "protocol error: incomplete envelope");
	if (r == 0)
		r = rpc->method->open(rpc, in);
	if (r < 0)
		return r;

	buf_free(&request->body);
	add_stream_headers(rpc);
	return http_reply_stream(request, next_frames);
}

static int receive_frames(struct request *request, const char *bytes, size_t length)
{
	struct rpc *rpc = request->state;

	buf_add(&request->body, bytes, length);
	for (;;) {
		AUTO_JSON *in = NULL;

		int r = take_frame(request, &in);
		if (r < 0 || !in)
			return r;
		r = rpc->method->receive(rpc, in);
		if (r < 0)
			return r;
	}
}

static int finish_receiving(struct request *request)
{
	if (request->body.length > 0)
		return refuse(request, -EINVAL, "protocol error: incomplete envelope");
	end_stream(request, 0);
	return 0;
}

static int choose_account(struct request *request)
{
	const char *header = http_header(request, "Authorization");
	AUTO_BUF credentials = { 0 };
	const char *name = "user";

	if (header && starts_with(header, "Basic ")) {
		header += strlen("Basic ");
		if (buf_add_unbase64(&credentials, header, strlen(header)) &&
		    credentials.length > 0) {
			buf_truncate(&credentials, strcspn(credentials.data, ":"));
			name = credentials.data;
		}
	}
	request->account = account_by_name(name);
	if (!request->account)
		return refuse(request, -EACCES, "invalid username: '%s'", name);
	if (request->dormice && starts_with(request->route, "/filesystem."))
		account_limit_thread(request->account);
	return 0;
}

static double positive_header(struct request *request, const char *name, double fallback)
{
	const char *text = http_header(request, name);
	uint64_t value;

	return text && parse_u64(text, &value) && value > 0 ? (double)value : fallback;
}

int rpc_handle(struct request *request, const struct rpc_method *method)
{
	if (request->dormice && method->receive) {
		request->on_failure = fail_unary;
		return refuse(request, -ENOSYS, "client streams are not supported");
	}
	if (!http_has_type(request, method->unary ? TYPE_JSON : TYPE_STREAM))
		return http_reply(request, 415, NULL, NULL, 0);

	struct rpc *rpc = NEW(struct rpc);
	rpc->request = request;
	rpc->method = method;
	rpc->last_sent = monotonic_now();
	rpc->deadline =
		rpc->last_sent + positive_header(request, "Connect-Timeout-Ms", INFINITY) / 1000;
	rpc->keepalive_interval =
		positive_header(request, "Keepalive-Ping-Interval", KEEPALIVE_SECONDS);
	if (request->dormice)
		rpc->keepalive_interval = MIN(rpc->keepalive_interval, DORMICE_KEEPALIVE_SECONDS);
	else
		rpc->compresses = http_header_lists(request, "Connect-Accept-Encoding", "gzip");

	request->state = rpc;
	request->free_state = rpc_free;
	request->on_failure = method->unary ? fail_unary : end_stream;
	request->on_data = method->receive ? receive_frames : NULL;
	request->on_end = method->unary  ? call_unary
			  : method->open ? open_stream
					 : finish_receiving;
	return choose_account(request);
}
