/* Plays the input as envd's reply to each kind of request: its first line is the Content-Range, and
 * the rest the body. The HTTP exchange itself is left out, at link time. */
#include "fuzz.h"

#include <e2bfs/base/text.h>
#include <e2bfs/e2b/connect.h>
#include <e2bfs/e2b/guest.h>
#include <e2bfs/e2b/script.h>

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

static void probe(struct call *call, struct envd *envd)
{
	struct guest guest = { 0 };

	reply.status = 200;
	if (guest_probe(call, envd, &guest) == 0)
		expect(guest.home[0] == '/' && !strstr(guest.home, "/../"));
	guest_free(&guest);
}

static void add_frame(const char *text)
{
	connect_add_frame(&reply.body, text, strlen(text));
}

/* Wraps the body as a script's output, which chance alone would not get past the framing. */
static void make_it_output(const char *bytes, size_t length)
{
	AUTO_BUF output = { 0 };
	AUTO_BUF frame = { 0 };

	buf_puts(&output, "\001" SCRIPT_MARK "\002");
	buf_add(&output, bytes, length);
	buf_puts(&frame, "{\"event\":{\"data\":{\"stdout\":\"");
	buf_add_base64(&frame, output.data, output.length);
	buf_puts(&frame, "\"}}}");
	buf_free(&reply.body);
	add_frame(frame.data);
	add_frame("{\"event\":{\"end\":{}}}");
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
	probe(&call, envd);

	buf_free(&reply.body);
	connect_add_frame(&reply.body, input.data, size);
	probe(&call, envd);
	make_it_output(input.data, size);
	probe(&call, envd);

	buf_free(&reply.body);
	envd_free(envd);
	return 0;
}
