#include "http.h"

#include <ctype.h>
#include <limits.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/param.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/text.h>

#include "shrinkage.h"
#include "words.h"

/* Half of it takes each read of an upload. */
#define CONNECTION_MEMORY (512UL * 1024)
#define MOST_CONNECTIONS 16384U
#define LARGEST_BODY (64UL * 1024 * 1024)
#define DORMICE_LARGEST_BODY (1024UL * 1024)
#define DORMICE_RECEIVE_SECONDS 300
/* Like Go's server, read this much of an unwanted body before giving up on the connection, and
 * then leave the client a moment to read the reply. */
#define MOST_DISCARDED (256UL * 1024)
#define LINGER_MILLISECONDS 500

struct exchange {
	struct request request;
	struct MHD_Connection *connection;
	int socket;
	double started;
	json_object *query;
	bool begun, answered;
	size_t discarded;

	unsigned status;      /* 0 until there is a reply. */
	struct words headers; /* Names and values in turn. */
	struct buf out;
	size_t sent;
	struct MHD_Response *response; /* For a file or a stream. */
	struct shrinkage *shrinkage;
	int (*next)(struct request *request, struct buf *out);
};

static struct exchange *exchange_of(struct request *request)
{
	return CONTAINER_OF(request, struct exchange, request);
}

const char *http_header(struct request *request, const char *name)
{
	return MHD_lookup_connection_value(exchange_of(request)->connection, MHD_HEADER_KIND, name);
}

const char *http_query(struct request *request, const char *name)
{
	return json_get_string(exchange_of(request)->query, name, NULL);
}

struct header_search {
	const char *prefix;
	json_object *found;
};

static enum MHD_Result match_header(void *context, enum MHD_ValueKind kind, const char *name,
				    const char *value)
{
	const struct header_search *search = context;
	size_t length = strlen(search->prefix);

	if (strncasecmp(name, search->prefix, length) == 0 && name[length]) {
		AUTO_FREE char *key = xstrdup(name + length);

		for (char *letter = key; *letter; letter++)
			*letter = (char)tolower((unsigned char)*letter);
		json_set_string(search->found, key, value);
	}
	return MHD_YES;
}

json_object *http_headers_with_prefix(struct request *request, const char *prefix)
{
	struct header_search search = { prefix, must_have(json_object_new_object()) };

	MHD_get_connection_values(exchange_of(request)->connection, MHD_HEADER_KIND, match_header,
				  &search);
	return search.found;
}

bool http_header_lists(struct request *request, const char *name, const char *word)
{
	const char *value = http_header(request, name);

	return value && strcasestr(value, word);
}

bool http_has_type(struct request *request, const char *type)
{
	const char *value = http_header(request, "Content-Type");

	return value && strcspn(value, "; ") == strlen(type) &&
	       strncasecmp(value, type, strlen(type)) == 0;
}

void http_explain(struct request *request, int cause, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	char *why = xvasprintf(format, arguments);
	va_end(arguments);

	if (cause) {
		AUTO_FREE char *context = why;
		const char *words = strerror(cause);

		why = xasprintf("%s: %c%s", context, tolower((unsigned char)words[0]), words + 1);
	}
	free(request->why);
	request->why = why;
}

const struct failure_class *failure_class(int error)
{
	static const struct failure_class classes[] = {
		{ -EIO, 500, "internal" },
		{ -EINVAL, 400, "invalid_argument" },
		{ -EACCES, 401, "unauthenticated" },
		{ -ENOENT, 404, "not_found" },
		{ -ETIME, 408, "deadline_exceeded" },
		{ -EEXIST, 409, "already_exists" },
		{ -EFBIG, 413, "resource_exhausted" },
		{ -ENOSYS, 501, "unimplemented" },
		{ -ECONNREFUSED, 502, "unavailable" },
		{ -ETIMEDOUT, 504, "deadline_exceeded" },
		{ -ENOSPC, 507, "resource_exhausted" },
	};

	for (size_t i = 0; i < COUNT_OF(classes); i++)
		if (classes[i].error == error)
			return &classes[i];
	return &classes[0];
}

void http_add_header(struct request *request, const char *name, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	AUTO_FREE char *value = xvasprintf(format, arguments);
	va_end(arguments);
	words_add(&exchange_of(request)->headers, name, value);
}

int http_reply(struct request *request, unsigned status, const char *type, const void *bytes,
	       size_t length)
{
	struct exchange *exchange = exchange_of(request);

	if (type)
		http_add_header(request, "Content-Type", "%s", type);
	if (length > 0)
		buf_add(&exchange->out, bytes, length);
	exchange->status = status;
	return 0;
}

int http_reply_text(struct request *request, unsigned status, const char *text)
{
	return http_reply(request, status, TYPE_TEXT, text, strlen(text));
}

int http_reply_json(struct request *request, unsigned status, const char *type, json_object *value)
{
	struct buf *out = &exchange_of(request)->out;
	const char *text = json_text(value);

	/* File names are bytes, and JSON is not. */
	for (size_t left = strlen(text); left > 0;) {
		size_t length = utf8_character_length(text, left);

		if (length > 0)
			buf_add(out, text, length);
		else
			buf_puts(out, "\\ufffd");
		text += MAX(length, 1);
		left -= MAX(length, 1);
	}
	return http_reply(request, status, type, NULL, 0);
}

int http_reply_file(struct request *request, unsigned status, int fd, off_t offset, off_t length)
{
	struct exchange *exchange = exchange_of(request);

	exchange->status = status;
	exchange->response = must_have(
		MHD_create_response_from_fd_at_offset64((uint64_t)length, fd, (uint64_t)offset));
	if (length > 0)
		exchange->shrinkage = shrinkage_watch(request->server->workers, fd, offset + length,
						      exchange->socket);
	return 0;
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t room)
{
	struct exchange *exchange = context;
	struct buf *out = &exchange->out;

	while (exchange->sent == out->length) {
		if (!exchange->next)
			return MHD_CONTENT_READER_END_OF_STREAM;
		buf_truncate(out, 0);
		exchange->sent = 0;

		int r = exchange->next(&exchange->request, out);
		if (r < 0)
			return MHD_CONTENT_READER_END_WITH_ERROR;
		if (r == STREAM_END)
			exchange->next = NULL;
	}

	size_t length = MIN(room, out->length - exchange->sent);
	memcpy(bytes, out->data + exchange->sent, length);
	exchange->sent += length;
	return (ssize_t)length;
}

int http_reply_stream(struct request *request,
		      int (*next)(struct request *request, struct buf *out))
{
	struct exchange *exchange = exchange_of(request);

	exchange->status = MHD_HTTP_OK;
	exchange->next = next;
	exchange->response = must_have(MHD_create_response_from_callback(
		MHD_SIZE_UNKNOWN, 4096, read_stream, exchange, NULL));
	return 0;
}

int milliseconds_until(double time)
{
	double left = (time - monotonic_now()) * 1000;

	return left <= 0 ? 0 : (int)MIN(left + 1, INT_MAX);
}

int http_wait(struct request *request, int fd, double until)
{
	struct pollfd watched[] = { { exchange_of(request)->socket, POLLRDHUP }, { fd, POLLIN } };
	int ready;

	while ((ready = poll(watched, COUNT_OF(watched), milliseconds_until(until))) < 0)
		if (errno != EINTR)
			return -ECONNRESET;
	if (watched[0].revents)
		return -ECONNRESET;
	return ready > 0 ? 0 : -ETIMEDOUT;
}

static void reply_failure(struct request *request, int error)
{
	const struct failure_class *class = failure_class(error);
	AUTO_JSON *reply = must_have(json_object_new_object());

	if (request->dormice)
		json_set_string(reply, "code", class->code);
	else
		json_set_int(reply, "code", class->status);
	json_set_string(reply, "message", request->why);
	http_reply_json(request, class->status, TYPE_JSON "; charset=utf-8", reply);
}

static void settle(struct request *request, int result)
{
	if (result < 0)
		request->on_failure(request, result);
}

/* As Go does it: a plus is a space, the first of a name counts, and a semicolon spoils its pair. */
static json_object *parse_query(char *text)
{
	json_object *query = must_have(json_object_new_object());

	for (char *letter = text; *letter; letter++)
		if (*letter == '+')
			*letter = ' ';
	while (text) {
		char *value = strsep(&text, "&");
		if (strchr(value, ';'))
			continue;

		const char *name = strsep(&value, "=");
		if (value && !json_object_object_get_ex(query, name, NULL))
			json_object_object_add(
				query, name,
				json_object_new_string_len(value, (int)MHD_http_unescape(value)));
	}
	return query;
}

static void *open_exchange(void *server, const char *uri, struct MHD_Connection *connection)
{
	struct exchange *exchange = NEW(struct exchange);
	AUTO_FREE char *query = xstrdup(strchrnul(uri, '?'));

	exchange->request.server = server;
	exchange->request.dormice = exchange->request.server->settings.dormice;
	exchange->request.old_envd = exchange->request.server->settings.old_envd;
	exchange->request.on_failure = reply_failure;
	exchange->connection = connection;
	exchange->socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	exchange->started = monotonic_now();
	exchange->query = query[0] ? parse_query(query + 1) : NULL;
	return exchange;
}

/* libmicrohttpd sends no reply in the middle of a body, and envd does. */
static void answer_early(struct exchange *exchange)
{
	AUTO_BUF reply = { 0 };

	buf_printf(&reply, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Length: %zu\r\n",
		   exchange->status, MHD_get_reason_phrase_for(exchange->status),
		   exchange->out.length);
	for (size_t i = 0; i < exchange->headers.count; i += 2)
		buf_printf(&reply, "%s: %s\r\n", exchange->headers.items[i],
			   exchange->headers.items[i + 1]);
	buf_puts(&reply, "\r\n");
	buf_add(&reply, buf_text(&exchange->out), exchange->out.length);

	exchange->answered = true;
	send(exchange->socket, reply.data, reply.length, MSG_NOSIGNAL);
	shutdown(exchange->socket, SHUT_WR);
	poll(&(struct pollfd){ exchange->socket, POLLRDHUP }, 1, LINGER_MILLISECONDS);
}

static enum MHD_Result answer(struct exchange *exchange)
{
	if (!exchange->response)
		exchange->response = must_have(MHD_create_response_from_buffer(
			exchange->out.length, exchange->out.data, MHD_RESPMEM_PERSISTENT));
	for (size_t i = 0; i < exchange->headers.count; i += 2)
		MHD_add_response_header(exchange->response, exchange->headers.items[i],
					exchange->headers.items[i + 1]);
	exchange->answered = true;
	return MHD_queue_response(exchange->connection, exchange->status, exchange->response);
}

static int deliver(struct exchange *exchange, const char *bytes, size_t length)
{
	struct request *request = &exchange->request;

	if (request->dormice && monotonic_now() > exchange->started + DORMICE_RECEIVE_SECONDS)
		return refuse(request, -ETIME, "request timeout");
	if (request->on_data)
		return request->on_data(request, bytes, length);
	if (request->body.length + length >
	    (request->dormice ? DORMICE_LARGEST_BODY : LARGEST_BODY))
		return refuse(request, -EFBIG, "request body is too large");
	buf_add(&request->body, bytes, length);
	return 0;
}

static enum MHD_Result receive(struct exchange *exchange, const char *bytes, size_t length)
{
	if (!exchange->status) {
		settle(&exchange->request, deliver(exchange, bytes, length));
		return MHD_YES;
	}

	exchange->discarded += length;
	if (exchange->discarded <= MOST_DISCARDED)
		return MHD_YES;
	if (!exchange->response)
		answer_early(exchange);
	return MHD_NO;
}

static enum MHD_Result advance(void *server, struct MHD_Connection *connection, const char *route,
			       const char *method, const char *version, const char *bytes,
			       size_t *length, void **context)
{
	struct exchange *exchange = *context;
	struct request *request = &exchange->request;

	if (!exchange->begun) {
		exchange->begun = true;
		request->method = method;
		request->route = route;
		settle(request, request->server->handle(request));
		return MHD_YES;
	}
	if (*length > 0) {
		enum MHD_Result result = receive(exchange, bytes, *length);

		*length = 0;
		return result;
	}
	if (!exchange->status)
		settle(request, request->on_end(request));
	return answer(exchange);
}

static void close_exchange(void *server, struct MHD_Connection *connection, void **context,
			   enum MHD_RequestTerminationCode reason)
{
	struct exchange *exchange = TAKE(*context);
	if (!exchange)
		return;

	struct request *request = &exchange->request;
	if (request->free_state)
		request->free_state(request->state);
	if (exchange->begun && !exchange->answered && !exchange->response) {
		if (!exchange->status)
			reply_failure(request,
				      refuse(request, -EIO, "error writing file: unexpected EOF"));
		answer_early(exchange);
	}

	shrinkage_forget(exchange->shrinkage);
	if (exchange->response)
		MHD_destroy_response(exchange->response);
	json_object_put(exchange->query);
	words_free(&exchange->headers);
	buf_free(&exchange->out);
	buf_free(&request->body);
	free(request->why);
	free(exchange);
}

int http_serve(const struct server *server)
{
	/* TURBO leaves a socket open for writing until close_exchange() has had its say. */
	unsigned flags = MHD_USE_INTERNAL_POLLING_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			 MHD_USE_POLL | MHD_USE_ITC | MHD_USE_TURBO;
	struct MHD_OptionItem options[] = {
		{ MHD_OPTION_LISTEN_SOCKET, server->settings.listener },
		{ MHD_OPTION_CONNECTION_LIMIT, MOST_CONNECTIONS },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)open_exchange, (void *)server },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)close_exchange },
		{ MHD_OPTION_END },
	};

	return MHD_start_daemon(flags, 0, NULL, NULL, advance, NULL, MHD_OPTION_ARRAY, options,
				MHD_OPTION_END)
		       ? 0
		       : -EIO;
}
