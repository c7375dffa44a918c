#include <e2bfs/e2b/envd.h>

#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/text.h>
#include <e2bfs/net/gzip.h>

#define RAW_TYPE "Content-Type: application/octet-stream"
#define PACKED_STRETCH (256UL << 10)

#define MOST_HEADERS 16

static char *copy_or_null(const char *text)
{
	return text && *text ? xstrdup(text) : NULL;
}

static int check_config(struct call *call, const struct envd_config *config)
{
	if (!http_is_header_safe(config->url) || strpbrk(config->url, " ?#"))
		return fail(call, -EINVAL,
			    "the sandbox's URL may have a path, but no blanks, query or fragment");
	if (config->token && !http_is_header_safe(config->token))
		return fail(
			call, -EINVAL,
			"the access token has a line break or another character that no token has");
	if (config->sandbox_id && !http_is_header_safe(config->sandbox_id))
		return fail(call, -EINVAL, "'%s' is not a sandbox's ID", config->sandbox_id);
	if (config->user && strchr(config->user, ':'))
		return fail(call, -EINVAL, "'%s' is not a user's name", config->user);
	return 0;
}

static void make_headers(struct envd *envd)
{
	char **header = envd->headers;

	*header++ = xstrdup("E2b-Sandbox-Port: 49983");
	if (envd->sandbox_id)
		*header++ = xasprintf("E2b-Sandbox-Id: %s", envd->sandbox_id);
	if (envd->token)
		*header++ = xasprintf("X-Access-Token: %s", envd->token);
	if (envd->user) {
		AUTO_FREE char *credentials = xasprintf("%s:", envd->user);
		AUTO_BUF line = { 0 };
		buf_puts(&line, "Authorization: Basic ");
		buf_add_base64(&line, credentials, strlen(credentials));
		*header = buf_take(&line);
	}
}

int envd_new(struct call *call, const struct envd_config *config, struct envd **out)
{
	int r = check_config(call, config);
	if (r < 0)
		return r;

	struct envd *envd = NEW(struct envd);
	envd->url = xstrdup(config->url);
	while (ends_with(envd->url, "/"))
		envd->url[strlen(envd->url) - 1] = '\0';
	envd->token = copy_or_null(config->token);
	envd->sandbox_id = copy_or_null(config->sandbox_id);
	envd->user = copy_or_null(config->user);
	make_headers(envd);

	AUTO_FREE char *health = xasprintf("%s/health", envd->url);
	envd->link = link_new(&(struct link_config){
		.outage = config->outage,
		.no_proxy = config->no_proxy,
		.probe_url = health,
		.probe_headers = (const char *const *)envd->headers,
	});
	*out = envd;
	return 0;
}

void envd_free(struct envd *envd)
{
	if (!envd)
		return;

	link_free(envd->link);
	for (char **header = envd->headers; *header; header++)
		free(*header);
	free(envd->url);
	free(envd->token);
	free(envd->sandbox_id);
	free(envd->user);
	free(envd);
}

int envd_perform(struct retry *retry, struct envd *envd, const struct http_request *request,
		 struct http_response *response)
{
	AUTO_FREE char *url = xasprintf("%s%s", envd->url, request->url);
	const char *headers[MOST_HEADERS + 1] = { 0 };
	struct http_request addressed = *request;
	size_t count = 0;

	for (char **header = envd->headers; *header; header++)
		headers[count++] = *header;
	for (size_t i = 0; request->headers && request->headers[i] && count < MOST_HEADERS; i++)
		headers[count++] = request->headers[i];
	addressed.url = url;
	addressed.headers = headers;
	return retry_perform(retry, &addressed, response);
}

static int error_in(const char *message)
{
	int error = errno_from_message(message);

	/* These have meanings of their own here, which the sandbox must not be able to feign. */
	bool ours = error == EAGAIN || error == EINTR || error == ECANCELED || error == ENOSYS;
	return error && !ours ? -error : -EIO;
}

int envd_failure(struct call *call, const struct http_response *response)
{
	AUTO_JSON *body = json_parse(response->body.data, response->body.length);
	const char *text = json_get_string(body, "message", buf_text(&response->body));
	AUTO_FREE char *message = xstrndup(text, strcspn(text, "\r\n"));
	int status = response->status;

	if (status / 100 == 3)
		return fail(
			call, -EPROTO,
			"the sandbox answers with a redirect, and none is followed: check the URL");
	if (status == 401 && strstr(message, "user"))
		return fail(call, -EACCES,
			    "the sandbox does not know the user (%.200s): check -o user", message);
	if (status == 401 || status == 403)
		return fail(call, -EACCES,
			    "the sandbox refuses the access token: for a URL, check E2BFS_TOKEN");
	if (status == 507)
		return fail(call, -ENOSPC, "the sandbox's disk is full");

	return fail(call, status == 404 ? -ENOENT : error_in(message),
		    "the sandbox answers %d: %.300s", status, message);
}

static char *files_url(const struct envd *envd, const char *path)
{
	struct buf url = { 0 };

	buf_puts(&url, "/files?path=");
	buf_add_url_encoded(&url, path);
	if (envd->user) {
		buf_puts(&url, "&username=");
		buf_add_url_encoded(&url, envd->user);
	}
	return buf_take(&url);
}

struct download {
	struct retry *retry;
	struct envd_range *range;
	bool checked;
};

static bool parse_number(const char **text, char after, uint64_t *out)
{
	const char *end = strchrnul(*text, after);
	AUTO_FREE char *digits = xstrndup(*text, end - *text);

	*text = *end ? end + 1 : end;
	return parse_u64(digits, out) && *out <= INT64_MAX;
}

/* Sets file_size, provided that the reply starts where we asked. */
static bool parse_extent(const struct http_response *response, struct envd_range *range)
{
	const char *text = http_header(response, "Content-Range");
	uint64_t wanted = range->offset + range->filled, first, last;

	if (response->status == 200) {
		text = http_header(response, "Content-Length");
		return text && parse_number(&text, '\0', &range->file_size) &&
		       (wanted == 0 || range->file_size == 0);
	}
	if (!text || !starts_with(text, "bytes "))
		return false;
	text += strlen("bytes ");
	if (response->status == 416 && starts_with(text, "*/"))
		return parse_u64(text + 2, &range->file_size) && range->file_size <= wanted;
	return parse_number(&text, '-', &first) && parse_number(&text, '/', &last) &&
	       parse_number(&text, '\0', &range->file_size) && first == wanted && first <= last &&
	       last < range->file_size;
}

static int check_reply(struct download *download, const struct http_response *response)
{
	const char *modified = http_header(response, "Last-Modified");
	const char *encoding = http_header(response, "Content-Encoding");

	if (download->checked)
		return 0;
	download->checked = true;
	download->range->modified = modified ? curl_getdate(modified, NULL) : -1;
	if ((encoding && !streq(encoding, "identity")) || !parse_extent(response, download->range))
		return fail(download->retry->call, -EPROTO,
			    "the sandbox sends other bytes than were asked for");
	return 0;
}

static int fill_range(void *context, const struct http_response *response, const char *bytes,
		      size_t length)
{
	struct download *download = context;
	struct envd_range *range = download->range;

	int r = check_reply(download, response);
	if (r < 0)
		return r;
	if (length > range->length - range->filled)
		return fail(download->retry->call, -EPROTO,
			    "the sandbox sends more bytes than were asked for");

	if (!range->take)
		memcpy(range->buffer + range->filled, bytes, length);
	else if ((r = range->take(range->context, bytes, length)) < 0)
		return r;
	range->filled += length;
	retry_progress(download->retry);
	if (range->progress)
		range->progress(range);
	return 0;
}

int envd_download(struct retry *retry, struct envd *envd, struct envd_range *range)
{
	if (range->filled == range->length)
		return 0;

	AUTO_FREE char *url = files_url(envd, range->path);
	AUTO_FREE char *header =
		xasprintf("Range: bytes=%" PRIu64 "-%" PRIu64, range->offset + range->filled,
			  range->offset + range->length - 1);
	struct download download = { .retry = retry, .range = range };
	const struct http_request request = {
		.method = "GET",
		.url = url,
		.headers = (const char *[]){ header, NULL },
		.write = fill_range,
		.context = &download,
		.reply_limit = range->length,
		.bulk = true,
	};
	AUTO_RESPONSE response = { 0 };

	int r = envd_perform(retry, envd, &request, &response);
	if (r < 0)
		return r;
	if (response.status == 416 && !http_header(&response, "Content-Range")) {
		range->file_size = range->offset + range->filled;
		range->modified = -1;
		return 0;
	}
	if (response.status != 200 && response.status != 206 && response.status != 416)
		return envd_failure(retry->call, &response);

	r = check_reply(&download, &response);
	if (r == 0 &&
	    range->offset + range->filled < MIN(range->offset + range->length, range->file_size))
		return fail(retry->call, -EAGAIN,
			    "the sandbox sends fewer bytes than it announces");
	return r;
}

static int post_file(struct retry *retry, struct envd *envd, const char *path,
		     struct http_request request, struct http_response *response)
{
	AUTO_FREE char *url = files_url(envd, path);

	request.method = "POST";
	request.url = url;
	request.bulk = true;
	return envd_perform(retry, envd, &request, response);
}

/* A body as the one part of a multipart form. */
struct form {
	const struct http_request *content;
	const char *opening, *closing;
};

static ssize_t copy_text(const char *text, char *buffer, size_t size)
{
	size_t length = strnlen(text, size);

	memcpy(buffer, text, length);
	return (ssize_t)length;
}

static ssize_t read_form(void *context, char *buffer, size_t size, uint64_t offset)
{
	const struct form *form = context;
	const struct http_request *content = form->content;

	if (offset < strlen(form->opening))
		return copy_text(form->opening + offset, buffer, size);
	offset -= strlen(form->opening);
	if (offset >= content->body_length)
		return copy_text(form->closing + (offset - content->body_length), buffer, size);

	size = MIN(size, content->body_length - offset);
	if (content->read)
		return content->read(content->context, buffer, size, offset);
	memcpy(buffer, (const char *)content->body + offset, size);
	return (ssize_t)size;
}

static int post_form(struct retry *retry, struct envd *envd, const char *path,
		     const struct http_request *content, struct http_response *response)
{
	AUTO_FREE char *boundary =
		xasprintf("%016" PRIx64 "%016" PRIx64, random_u64(), random_u64());
	AUTO_FREE char *type =
		xasprintf("Content-Type: multipart/form-data; boundary=%s", boundary);
	AUTO_FREE char *opening = xasprintf(
		"--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"file\"\r\n\r\n",
		boundary);
	AUTO_FREE char *closing = xasprintf("\r\n--%s--\r\n", boundary);
	const struct http_request request = {
		.headers = (const char *[]){ type, NULL },
		.body_length = strlen(opening) + content->body_length + strlen(closing),
		.read = read_form,
		.context = &(struct form){ content, opening, closing },
	};

	return post_file(retry, envd, path, request, response);
}

/* A body, as gzip. */
struct packer {
	const struct http_request *content;
	struct gzip *gzip; /* NULL once it has ended. */
	uint64_t taken;
	struct buf ready;
	size_t given;
};

static int pack_stretch(struct packer *packer)
{
	const struct http_request *content = packer->content;
	size_t size = MIN(PACKED_STRETCH, content->body_length - packer->taken);
	AUTO_FREE char *bytes = xmalloc(size);

	ssize_t count = content->read(content->context, bytes, size, packer->taken);
	if (count < 0)
		return (int)count;
	packer->taken += count;
	gzip_write(packer->gzip, bytes, count);
	gzip_flush(packer->gzip);
	if (packer->taken == content->body_length) {
		gzip_finish(packer->gzip);
		gzip_free(TAKE(packer->gzip));
	}
	return 0;
}

static ssize_t read_packed(void *context, char *buffer, size_t size, uint64_t offset)
{
	struct packer *packer = context;

	if (packer->given == packer->ready.length) {
		buf_truncate(&packer->ready, packer->given = 0);
		int r = packer->gzip ? pack_stretch(packer) : 0;
		if (r < 0)
			return r;
	}
	size = MIN(size, packer->ready.length - packer->given);
	memcpy(buffer, packer->ready.data + packer->given, size);
	packer->given += size;
	return (ssize_t)size;
}

static int post_packed(struct retry *retry, struct envd *envd, const char *path,
		       const struct http_request *content, struct http_response *response)
{
	struct packer packer = { .content = content };
	const struct http_request request = {
		.headers = (const char *[]){ RAW_TYPE, "Content-Encoding: gzip", NULL },
		.body_length = HTTP_UNKNOWN_LENGTH,
		.read = read_packed,
		.context = &packer,
	};

	packer.gzip = gzip_new(&packer.ready, GZIP_QUICK);
	int r = post_file(retry, envd, path, request, response);
	gzip_free(packer.gzip);
	buf_free(&packer.ready);
	return r;
}

static int post_raw(struct retry *retry, struct envd *envd, const char *path,
		    const struct http_request *content, struct http_response *response)
{
	struct http_request request = *content;

	request.headers = (const char *[]){ RAW_TYPE, NULL };
	return post_file(retry, envd, path, request, response);
}

/* Every envd that takes a raw body takes a gzipped one too. */
static int upload(struct retry *retry, struct envd *envd, const char *path,
		  const struct http_request *source, __typeof__(post_raw) *post, size_t *sent)
{
	AUTO_RESPONSE response = { 0 };
	bool as_form = envd->wants_forms;
	int r = 0;

	if (!as_form) {
		r = post(retry, envd, path, source, &response);
		as_form = response.status >= 400 && strstr(buf_text(&response.body), "multipart");
	}
	if (as_form) {
		envd->wants_forms = true;
		r = post_form(retry, envd, path, source, &response);
	}
	*sent = response.sent;
	if (r < 0 || response.status == 200)
		return r;

	r = envd_failure(retry->call, &response);
	return response.status == 400 ? -EINVAL : r;
}

int envd_upload(struct retry *retry, struct envd *envd, const char *path,
		const struct http_request *source)
{
	return upload(retry, envd, path, source, post_raw, &(size_t){ 0 });
}

int envd_upload_packed(struct retry *retry, struct envd *envd, const char *path,
		       const struct http_request *source, size_t *sent)
{
	return upload(retry, envd, path, source, post_packed, sent);
}
