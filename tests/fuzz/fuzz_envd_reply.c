/* Plays the input as envd's reply to each kind of request: its first line is the Content-Range, and
 * the rest the body. The HTTP exchange itself is left out, at link time. */
#include "fuzz.h"

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/connect.h>
#include <e2bfs/e2b/process.h>

static struct {
	int status;
	const char *content_range;
	struct buf body;
} reply;

int __wrap_retry_perform(struct retry *retry, const struct http_request *request,
			 struct http_response *response);
bool __wrap_retry_again(struct retry *retry, int *result);

int __wrap_retry_perform(struct retry *retry, const struct http_request *request,
			 struct http_response *response)
{
	response->status = reply.status;
	buf_printf(&response->headers, "Content-Range%c%s%c", '\0', reply.content_range, '\0');
	if (request->write && reply.status < 300)
		return request->write(request->context, response, buf_text(&reply.body),
				      reply.body.length);
	buf_add(&response->body, reply.body.data, reply.body.length);
	return 0;
}

bool __wrap_retry_again(struct retry *retry, int *result)
{
	return false;
}

static void download(struct retry *retry, struct envd *envd, int status)
{
	char bytes[16];
	struct envd_range range = { .path = "/f", .buffer = bytes, .length = sizeof(bytes) };

	reply.status = status;
	if (envd_download(retry, envd, &range) == 0)
		expect(range.filled <= range.length && range.file_size <= INT64_MAX);
}

static void run(struct retry *retry, struct envd *envd)
{
	struct process_stream stream = { 0 };

	reply.status = 200;
	expect(process_start(retry, envd, "true", &stream) <= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct call call = { 0 };
	struct envd *envd;
	AUTO_BUF input = { 0 };

	buf_add(&input, data, size);
	AUTO_FREE char *line = xstrndup(input.data, strcspn(input.data, "\n"));
	size_t start = strlen(line) + (strlen(line) < size);
	reply.content_range = line;
	buf_add(&reply.body, input.data + start, size - start);

	expect(envd_new(&call, &(struct envd_config){ .url = "http://127.0.0.1" }, &envd) == 0);
	struct retry retry = retry_begin(&call, envd->link);
	download(&retry, envd, 206);
	download(&retry, envd, 416);
	download(&retry, envd, 500);
	run(&retry, envd);

	buf_free(&reply.body);
	connect_add_frame(&reply.body, input.data, size);
	run(&retry, envd);

	buf_free(&reply.body);
	envd_free(envd);
	return 0;
}
