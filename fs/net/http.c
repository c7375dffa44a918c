#include "http_pool.h"

#include <linux/sockios.h>
#include <signal.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define DEFAULT_REPLY_LIMIT (1UL << 20)
#define DEFAULT_STALL_LIMIT 30.0
#define FAILURE_BODY_LIMIT (64UL << 10)
#define HEADERS_LIMIT (64UL << 10)
#define MOST_HEADERS 500
#define SMALLEST_BUFFER (16UL << 10)
#define LARGEST_BUFFER (256UL << 10)

struct exchange {
	struct call *call;
	const struct http_request *request;
	struct http_response *response;
	struct connection connection;

	uint64_t body_offset;
	size_t header_bytes, header_count;
	bool has_head;
	double last_movement;
	int unacknowledged; /* Bytes in the socket, when last looked at. */
	int error;          /* Why we ended it ourselves. */
};

static bool is_success(const struct http_response *response)
{
	return response->status / 100 == 2;
}

static size_t on_header(char *line, size_t one, size_t length, void *context)
{
	struct exchange *exchange = context;

	exchange->last_movement = monotonic_now();
	exchange->header_bytes += length;
	if (exchange->header_bytes <= HEADERS_LIMIT && ++exchange->header_count <= MOST_HEADERS)
		return length;

	exchange->error =
		fail(exchange->call, -EMSGSIZE, "a reply's headers pass %lu KiB or %d lines",
		     HEADERS_LIMIT >> 10, MOST_HEADERS);
	return 0;
}

/* A response outlives its connection, so it gets copies: "name\0value\0", one after another. */
static void take_head(struct exchange *exchange)
{
	struct http_response *response = exchange->response;
	CURL *easy = exchange->connection.easy;
	struct curl_header *header = NULL;
	long status = 0;

	if (exchange->has_head)
		return;
	exchange->has_head = true;
	curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	response->status = (int)status;
	while ((header = curl_easy_nextheader(easy, CURLH_HEADER, -1, header))) {
		buf_add(&response->headers, header->name, strlen(header->name) + 1);
		buf_add(&response->headers, header->value, strlen(header->value) + 1);
	}
}

static int take_body(struct exchange *exchange, const char *bytes, size_t length)
{
	const struct http_request *request = exchange->request;
	struct http_response *response = exchange->response;
	size_t limit = FAILURE_BODY_LIMIT;

	take_head(exchange);
	if (is_success(response) && request->write)
		return request->write(request->context, response, bytes, length);

	if (is_success(response))
		limit = request->reply_limit ?: DEFAULT_REPLY_LIMIT;
	if (length > limit - response->body.length)
		return fail(exchange->call, -EMSGSIZE, "a reply passes %zu KiB", limit >> 10);
	buf_add(&response->body, bytes, length);
	return 0;
}

static size_t on_body(char *bytes, size_t one, size_t length, void *context)
{
	struct exchange *exchange = context;

	exchange->response->received += length;
	if (length)
		exchange->error = take_body(exchange, bytes, length);
	exchange->last_movement = monotonic_now();
	return exchange->error < 0 ? 0 : length;
}

static size_t on_send(char *buffer, size_t one, size_t size, void *context)
{
	struct exchange *exchange = context;
	const struct http_request *request = exchange->request;
	ssize_t length = (ssize_t)MIN(size, request->body_length - exchange->body_offset);

	if (length && request->read)
		length = request->read(request->context, buffer, length, exchange->body_offset);
	else if (length)
		memcpy(buffer, (const char *)request->body + exchange->body_offset, length);
	if (length < 0) {
		exchange->error = (int)length;
		return CURL_READFUNC_ABORT;
	}
	exchange->body_offset += length;
	exchange->response->sent += length;
	exchange->last_movement = monotonic_now();
	return length;
}

static int on_connected(void *context, char *address, char *local_address, int port, int local_port)
{
	struct exchange *exchange = context;

	exchange->response->may_have_run = true;
	exchange->last_movement = monotonic_now();
	return CURL_PREREQFUNC_OK;
}

static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
	struct exchange *exchange = context;

	exchange->connection.socket = socket;
	return CURL_SOCKOPT_OK;
}

static struct curl_slist *header_list(const struct http_request *request)
{
	struct curl_slist *list = must_have(curl_slist_append(
		NULL, request->expect_continue ? "Expect: 100-continue" : "Expect:"));

	for (const char *const *header = request->headers; header && *header; header++)
		list = must_have(curl_slist_append(list, *header));
	return list;
}

static void configure(struct exchange *exchange, struct curl_slist *headers)
{
	const struct http_request *request = exchange->request;
	CURL *easy = exchange->connection.easy;
	bool has_body = request->body_length || streq(request->method, "POST") ||
			streq(request->method, "PUT");

	curl_easy_setopt(easy, CURLOPT_URL, request->url);
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)request->never_repeat);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
	curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_connected);
	curl_easy_setopt(easy, CURLOPT_PREREQDATA, exchange);
	curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
	curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, exchange);
	if (request->no_proxy)
		curl_easy_setopt(easy, CURLOPT_PROXY, "");
	/* With no way to rewind a body, libcurl cannot send it again behind our back. */
	if (has_body) {
		curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
		if (request->body_length != HTTP_UNKNOWN_LENGTH)
			curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE,
					 (curl_off_t)request->body_length);
		curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send);
		curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
	}
	if (request->bulk) {
		/* libcurl's buffer is outside the budget, so it stays a fraction of what it
		 * carries. */
		uint64_t size = (has_body ? request->body_length : request->reply_limit) / 16;
		if (request->body_length == HTTP_UNKNOWN_LENGTH)
			size = LARGEST_BUFFER / 4;
		curl_easy_setopt(easy, has_body ? CURLOPT_UPLOAD_BUFFERSIZE : CURLOPT_BUFFERSIZE,
				 (long)MIN(MAX(size, SMALLEST_BUFFER), LARGEST_BUFFER));
		/* On a connection of its own, HTTP/2 could only add a second, smaller window. */
		curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	}
}

/* A socket takes in much at once, and may need long to pass it on to a slow link. */
static void notice_draining(struct exchange *exchange)
{
	int unacknowledged;

	if (!exchange->response->sent ||
	    ioctl(exchange->connection.socket, SIOCOUTQ, &unacknowledged) < 0)
		return;
	if (unacknowledged < exchange->unacknowledged)
		exchange->last_movement = monotonic_now();
	exchange->unacknowledged = unacknowledged;
}

/* Runs until libcurl has a result, or exchange->error or response->stalled is set. */
static CURLcode drive(struct exchange *exchange)
{
	CURLM *multi = exchange->connection.multi;
	double stall_limit = exchange->request->stall_limit ?: DEFAULT_STALL_LIMIT;

	for (;;) {
		int count;
		if (curl_multi_perform(multi, &count) != CURLM_OK)
			return CURLE_FAILED_INIT;

		const CURLMsg *message = curl_multi_info_read(multi, &count);
		if (message)
			return message->data.result;

		notice_draining(exchange);
		bool committed = exchange->request->see_through && exchange->response->may_have_run;
		if (!exchange->error && !committed)
			exchange->error = call_check(exchange->call);
		exchange->response->stalled =
			monotonic_now() - exchange->last_movement > stall_limit;
		if (exchange->error || exchange->response->stalled)
			return CURLE_ABORTED_BY_CALLBACK;
		curl_multi_poll(multi, NULL, 0, (int)(CALL_POLL_INTERVAL * 1000), NULL);
	}
}

/* A signal that would end the process, and so the exchange, is delivered afterwards. */
static CURLcode drive_undisturbed(struct exchange *exchange)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t deferred, before;

	sigemptyset(&deferred);
	for (size_t i = 0; i < COUNT_OF(endings); i++)
		sigaddset(&deferred, endings[i]);
	pthread_sigmask(SIG_BLOCK, &deferred, &before);
	CURLcode code = drive(exchange);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return code;
}

static int explain(struct exchange *exchange, CURLcode code)
{
	AUTO_FREE char *server = http_server_name(exchange->request->url);
	struct call *call = exchange->call;
	long os_error = 0;

	if (exchange->response->stalled)
		return fail(call, -EAGAIN, "%s does not answer", server);

	switch (code) {
	case CURLE_PEER_FAILED_VERIFICATION:
	case CURLE_SSL_CACERT_BADFILE:
		return fail(call, -EKEYREJECTED,
			    "the certificate of %s cannot be verified: check the name, or set "
			    "SSL_CERT_FILE to the certificate of its authority",
			    server);
	case CURLE_URL_MALFORMAT:
		return fail(call, -EINVAL, "the URL of %s is not valid", server);
	case CURLE_UNSUPPORTED_PROTOCOL:
		return fail(call, -EPROTO, "%s does not speak HTTP: check the URL", server);
	case CURLE_COULDNT_CONNECT:
		curl_easy_getinfo(exchange->connection.easy, CURLINFO_OS_ERRNO, &os_error);
		return fail(call, -EAGAIN, "cannot connect to %s (%s)", server,
			    strerror(os_error ? (int)os_error : ECONNREFUSED));
	default:
		return fail(call, -EAGAIN, "the connection to %s failed (%s)", server,
			    curl_easy_strerror(code));
	}
}

int http_perform(struct call *call, struct http_pool *pool, const struct http_request *request,
		 struct http_response *response)
{
	struct exchange exchange = {
		.call = call,
		.request = request,
		.response = response,
		.connection = connection_take(pool),
		.last_movement = monotonic_now(),
	};
	struct curl_slist *headers = header_list(request);

	http_response_free(response);
	configure(&exchange, headers);
	curl_multi_add_handle(exchange.connection.multi, exchange.connection.easy);
	CURLcode code;
	if (request->see_through)
		code = drive_undisturbed(&exchange);
	else
		code = drive(&exchange);
	take_head(&exchange);
	curl_multi_remove_handle(exchange.connection.multi, exchange.connection.easy);

	/* A server that refuses an upload hangs up on it, but its status is still the answer. */
	bool answered = code == CURLE_OK || response->status >= 300;
	int r = answered ? 0 : exchange.error;
	if (!answered && r == 0)
		r = explain(&exchange, code);

	if (code == CURLE_OK)
		connection_return(pool, exchange.connection);
	else
		connection_discard(pool, exchange.connection, response->stalled);
	curl_slist_free_all(headers);
	return r;
}

const char *http_header(const struct http_response *response, const char *name)
{
	for (size_t at = 0; at < response->headers.length;) {
		const char *key = response->headers.data + at;
		const char *value = key + strlen(key) + 1;
		if (!strcasecmp(key, name))
			return value;
		at += strlen(key) + strlen(value) + 2;
	}
	return NULL;
}

void http_response_free(struct http_response *response)
{
	buf_free(&response->headers);
	buf_free(&response->body);
	*response = (struct http_response){ 0 };
}

bool http_is_header_safe(const char *text)
{
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (*at < ' ' || *at > '~')
			return false;
	return true;
}

DEFINE_CLEANUP(CURLU, curl_url_cleanup)
DEFINE_CLEANUP(char, curl_free)

char *http_server_name(const char *url)
{
	AUTO(curl_url_cleanupp) CURLU *parts = must_have(curl_url());
	AUTO(curl_freep) char *host = NULL;
	AUTO(curl_freep) char *port = NULL;

	if (curl_url_set(parts, CURLUPART_URL, url, 0) != CURLUE_OK ||
	    curl_url_get(parts, CURLUPART_HOST, &host, 0) != CURLUE_OK)
		return xstrdup("the server");
	if (curl_url_get(parts, CURLUPART_PORT, &port, 0) != CURLUE_OK)
		return xstrdup(host);
	return xasprintf("%s:%s", host, port);
}
