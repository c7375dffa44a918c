#include <e2bfs/e2b/builds.h>

#include <inttypes.h>

#include <e2bfs/base/text.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define WORD_CHARACTERS LETTERS "0123456789_-"
#define PAGE_SIZE_ASKED 100
#define MOST_PAGES 1000

static bool is_word(const char *text)
{
	return *text && !text[strspn(text, WORD_CHARACTERS)];
}

static int bad_reply(struct call *call, const char *what)
{
	return fail(call, -EPROTO, "the API's reply has no valid %s: check E2B_API_URL", what);
}

static int take_id(struct call *call, json_object *body, const char *key, char id[BUILD_ID_SIZE])
{
	const char *text = json_get_string(body, key, "");

	if (!is_word(text) || strlen(text) >= BUILD_ID_SIZE)
		return bad_reply(call, key);
	memcpy(id, text, strlen(text) + 1);
	return 0;
}

/* A build goes on whatever the API's trouble, so even a 500 is to be waited out. */
static int get_for_build(struct call *call, struct api *api, const char *path,
			 struct api_reply *reply)
{
	int r = api_call(call, api, &(struct api_request){ "GET", path }, reply);

	if (r == -EIO && reply->status >= 500)
		return -EAGAIN;
	return r;
}

int build_create(struct call *call, struct api *api, const struct build_order *order,
		 struct build_ids *out)
{
	AUTO_JSON *body = must_have(json_object_new_object());
	AUTO_API_REPLY reply = { 0 };

	json_set_string(body, "name", order->name);
	if (order->tags)
		json_object_object_add(body, "tags", json_object_get(order->tags));
	if (order->cpus)
		json_set_int(body, "cpuCount", order->cpus);
	if (order->memory_mb)
		json_set_int(body, "memoryMB", order->memory_mb);

	/* A repeat does no harm: the newer build cancels the older, which has not begun. */
	struct api_request request = { "POST", "/v3/templates", body, .idempotent = true };
	int r = api_call(call, api, &request, &reply);
	if (r == 0)
		r = take_id(call, reply.body, "templateID", out->template_id);
	if (r == 0)
		r = take_id(call, reply.body, "buildID", out->build_id);
	return r;
}

int build_start(struct call *call, struct api *api, const struct build_ids *ids, json_object *body)
{
	AUTO_FREE char *path =
		xasprintf("/v2/templates/%s/builds/%s", ids->template_id, ids->build_id);
	AUTO_API_REPLY reply = { 0 };
	AUTO_BUILD_STATUS status = { 0 };

	int r = api_call(call, api, &(struct api_request){ "POST", path, body }, &reply);
	if (reply.status != 400 && reply.status != 500)
		return r;

	/* A 400 is also the answer to a start that came late, or twice because a reply was lost. A
	 * 500 may come after the start. */
	AUTO_FREE char *refusal = xstrdup(call_cause(call, r));
	if (build_status_get(call, api, ids, 0, &status) < 0 || status.state == BUILD_WAITING)
		return fail(call, r, "%s", refusal);
	if (status.state == BUILD_FAILED && reply.status == 400)
		return fail(call, -ETIME, "%s", refusal);
	return 0;
}

void upload_link_free(struct upload_link *link)
{
	for (char **header = link->headers; header && *header; header++)
		free(*header);
	free(link->headers);
	free(link->url);
}

static int take_headers(struct call *call, json_object *headers, struct upload_link *link)
{
	size_t count = 0;

	link->headers = xcalloc(json_object_object_length(headers) + 1, sizeof(char *));
	json_object_object_foreach(headers, name, member) {
		const char *value = json_object_get_string(member);
		if (!is_word(name) || !value || !http_is_header_safe(value))
			return bad_reply(call, "headers for the upload");
		link->headers[count++] = xasprintf("%s: %s", name, value);
	}
	return 0;
}

int upload_link_get(struct call *call, struct api *api, const struct build_ids *ids,
		    const char *hash, struct upload_link *out)
{
	AUTO_FREE char *path = xasprintf("/templates/%s/files/%s", ids->template_id, hash);
	AUTO_API_REPLY reply = { 0 };

	int r = get_for_build(call, api, path, &reply);
	if (r < 0 || (out->present = json_get_bool(reply.body, "present")))
		return r;

	const char *url = json_get_string(reply.body, "url", "");
	if (!starts_with(url, "https://") && !starts_with(url, "http://"))
		return bad_reply(call, "link for the upload");
	out->url = xstrdup(url);

	json_object *headers = json_get(reply.body, "headers", json_type_object);
	if (!headers)
		return 0;
	return take_headers(call, headers, out);
}

/* The code of an XML error, or "". The rest of one may quote the signature, so it is not shown. */
static char *error_code(const struct http_response *response)
{
	const char *element = strstr(buf_text(&response->body), "<Code>");
	const char *code = element ? element + strlen("<Code>") : "";
	size_t length = strspn(code, LETTERS);

	return xstrndup(code, length < 64 ? length : 0);
}

static int refusal_error(int status, const char *code)
{
	if (status == 413 || streq(code, "EntityTooLarge"))
		return -EFBIG;
	if (status == 401 || status == 403 || streq(code, "ExpiredToken"))
		return -EKEYEXPIRED;
	if (status == 408 || status == 409 || status == 429 || (status >= 500 && status != 501) ||
	    streq(code, "RequestTimeout") || streq(code, "IncompleteBody"))
		return -EAGAIN;
	return -EIO;
}

int upload_link_put(struct retry *retry, const struct upload_link *link,
		    struct http_request request)
{
	AUTO_RESPONSE response = { 0 };

	request.method = "PUT";
	request.url = link->url;
	request.headers = (const char *const *)link->headers;
	request.bulk = request.expect_continue = true;

	int r = retry_perform(retry, &request, &response);
	if (response.status < 300)
		return r;

	AUTO_FREE char *server = http_server_name(link->url);
	AUTO_FREE char *code = error_code(&response);
	return fail(retry->call, refusal_error(response.status, code),
		    "the store at %s answers %d%s%s", server, response.status, *code ? " " : "",
		    code);
}

void build_status_free(struct build_status *status)
{
	api_reply_free(&status->reply);
}

static enum build_state state_named(const char *name)
{
	if (streq(name, "waiting"))
		return BUILD_WAITING;
	if (streq(name, "ready"))
		return BUILD_READY;
	return streq(name, "error") ? BUILD_FAILED : BUILD_RUNNING;
}

int build_status_get(struct call *call, struct api *api, const struct build_ids *ids,
		     uint64_t offset, struct build_status *out)
{
	AUTO_FREE char *path = xasprintf("/templates/%s/builds/%s/status?logsOffset=%" PRIu64,
					 ids->template_id, ids->build_id, offset);

	int r = get_for_build(call, api, path, &out->reply);
	if (r < 0)
		return r;

	const char *state = json_get_string(out->reply.body, "status", NULL);
	if (!state)
		return bad_reply(call, "status");

	json_object *reason = json_get(out->reply.body, "reason", json_type_object);
	out->state = state_named(state);
	out->entries = json_get(out->reply.body, "logEntries", json_type_array);
	out->entry_count = out->entries ? json_object_array_length(out->entries) : 0;
	out->reason = json_get_string(reason, "message", NULL);
	out->failed_step = json_get_string(reason, "step", NULL);
	return 0;
}

static int get_next_page(struct call *call, struct api *api, struct api_reply *page)
{
	bool is_first = !page->next_token;
	AUTO_BUF path = { 0 };

	buf_printf(&path, "/v2/templates?limit=%d", PAGE_SIZE_ASKED);
	if (!is_first) {
		buf_puts(&path, "&nextToken=");
		buf_add_url_encoded(&path, page->next_token);
	}

	int r = api_call(call, api, &(struct api_request){ "GET", path.data }, page);
	/* An older server has only a list without pages. */
	if (is_first && (page->status == 400 || page->status == 404 || page->status == 405))
		r = api_call(call, api, &(struct api_request){ "GET", "/templates" }, page);
	if (r == 0 && !json_object_is_type(page->body, json_type_array))
		return bad_reply(call, "list of templates");
	return r;
}

int templates_list(struct call *call, struct api *api, json_object **out)
{
	AUTO_JSON *all = must_have(json_object_new_array());
	AUTO_API_REPLY page = { 0 };
	size_t most = MOST_PAGES * PAGE_SIZE_ASKED;

	for (int i = 0; i < MOST_PAGES && json_object_array_length(all) <= most; i++) {
		int r = get_next_page(call, api, &page);
		if (r < 0)
			return r;

		for (size_t j = 0; j < json_object_array_length(page.body); j++)
			json_object_array_add(
				all, json_object_get(json_object_array_get_idx(page.body, j)));
		if (!page.next_token) {
			*out = TAKE(all);
			return 0;
		}
	}
	return fail(call, -EOVERFLOW, "the list of templates does not end: check E2B_API_URL");
}

int template_delete(struct call *call, struct api *api, const char *name)
{
	const char *tag = strchrnul(name, ':');
	AUTO_FREE char *template = xstrndup(name, tag - name);
	AUTO_API_REPLY reply = { 0 };
	AUTO_JSON *body = NULL;
	AUTO_BUF path = { 0 };

	/* The name may begin with its team's. */
	if (!is_word(basename(template)) || template[strspn(template, WORD_CHARACTERS "/")] ||
	    (*tag && (!tag[1] || tag[1 + strspn(tag + 1, WORD_CHARACTERS ".")])))
		return fail(call, -EINVAL, "that is not NAME, NAME:TAG or an ID");

	/* Given NAME:TAG in the path, the server would delete the whole template. */
	buf_puts(&path, "/templates/");
	buf_add_url_encoded(&path, *tag ? "tags" : template);
	if (*tag) {
		body = must_have(json_object_new_object());
		json_set_string(body, "name", template);
		json_object_array_add(json_set_array(body, "tags"),
				      must_have(json_object_new_string(tag + 1)));
	}
	return api_call(call, api, &(struct api_request){ "DELETE", path.data, body }, &reply);
}
