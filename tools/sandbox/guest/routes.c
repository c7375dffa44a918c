#include "routes.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <e2bfs/base/text.h>

#include "files.h"
#include "filesystem.h"
#include "interpreter.h"
#include "process_service.h"
#include "watch.h"

#define INTERPRETER_PORT "49999"
#define ENVD_PORT "49983"
#define NO_ROUTE "404 page not found\n"
#define ACCESS_TOKEN "X-Access-Token"
#define TRAFFIC_TOKEN "E2B-Traffic-Access-Token"

static bool same_secret(const char *given, const char *expected)
{
	return strlen(given) == strlen(expected) &&
	       CRYPTO_memcmp(given, expected, strlen(expected)) == 0;
}

static const char *query_or_empty(struct request *request, const char *name)
{
	const char *value = http_query(request, name);

	return value ? value : "";
}

static int check_signature(struct request *request, const char *operation)
{
	const char *signature = http_query(request, "signature");
	const char *expiry = http_query(request, "signature_expiration");
	if (!signature)
		return refuse(request, -EACCES, "missing signature query parameter");

	AUTO_BUF text = { 0 };
	buf_printf(&text, "%s:%s:%s:%s", query_or_empty(request, "path"), operation,
		   query_or_empty(request, "username"), request->server->settings.token);
	if (expiry)
		buf_printf(&text, ":%s", expiry);

	uint8_t digest[SHA256_DIGEST_LENGTH];
	if (!SHA256((const uint8_t *)text.data, text.length, digest))
		return refuse(request, -EACCES, "invalid signature");

	AUTO_BUF expected = { 0 };
	buf_puts(&expected, "v1_");
	buf_add_base64(&expected, digest, sizeof(digest));
	buf_truncate(&expected, strcspn(expected.data, "="));
	if (!same_secret(signature, expected.data))
		return refuse(request, -EACCES, "invalid signature");
	if (expiry && strtoll(expiry, NULL, 10) < time(NULL))
		return refuse(request, -EACCES, "signature is already expired");
	return 0;
}

static bool has_token(struct request *request, const char *header)
{
	const char *token = http_header(request, header);

	return token && same_secret(token, request->server->settings.token);
}

static int route_files(struct request *request)
{
	bool reads = streq(request->method, "GET");
	const char *token = http_header(request, ACCESS_TOKEN);

	if (token && token[0]) {
		if (!has_token(request, ACCESS_TOKEN))
			return refuse(request, -EACCES,
				      "access token present in header but does not match");
	} else if (check_signature(request, reads ? "read" : "write") < 0) {
		return -EACCES;
	}

	int r = files_choose_account(request, http_query(request, "username"));
	if (r < 0)
		return r;
	return reads ? files_download(request) : files_upload(request);
}

static int reply_variables(struct request *request)
{
	return http_reply(request, 200, TYPE_JSON, "{}", 2);
}

static int route_envd(struct request *request)
{
	static const struct rpc_method *const services[] = { process_methods, filesystem_methods,
							     watch_methods };
	bool is_post = streq(request->method, "POST");

	if (request->old_envd && (streq(request->route, "/process.Process/CloseStdin") ||
				  streq(request->route, "/files/compose")))
		return http_reply_text(request, 404, NO_ROUTE);

	for (size_t i = 0; i < COUNT_OF(services); i++)
		for (const struct rpc_method *method = services[i]; method->route; method++)
			if (streq(request->route, method->route))
				return is_post ? rpc_handle(request, method)
					       : http_reply(request, 405, NULL, NULL, 0);

	if (streq(request->route, "/files") || streq(request->route, "/health"))
		return http_reply(request, 405, NULL, NULL, 0);
	if (request->dormice)
		return refuse(request, -ENOENT, "route %s %s not found", request->method,
			      request->route);
	if (is_post && streq(request->route, "/files/compose"))
		return files_compose(request);
	if (!is_post && streq(request->route, "/envs"))
		return reply_variables(request);
	return http_reply_text(request, 404, NO_ROUTE);
}

int routes_handle(struct request *request)
{
	const char *port = http_header(request, "E2b-Sandbox-Port");
	bool is_get = streq(request->method, "GET");

	if (request->dormice) {
		account_limit_thread(NULL);
		if (!starts_with(request->route, DORMICE_PREFIX "/"))
			return refuse(request, -ENOENT, "route %s %s not found", request->method,
				      request->route);
		request->route += strlen(DORMICE_PREFIX);
		port = NULL;
	}

	bool is_envd = !port || streq(port, ENVD_PORT);
	if (is_envd && is_get && streq(request->route, "/health"))
		return http_reply(request, 204, NULL, NULL, 0);
	if (is_envd && (is_get || streq(request->method, "POST")) &&
	    streq(request->route, "/files"))
		return route_files(request);

	/* E2B's interpreter trusts the proxy in front of it, which asks for the traffic token. */
	if (!has_token(request, ACCESS_TOKEN) && (is_envd || !has_token(request, TRAFFIC_TOKEN)))
		return refuse(request, -EACCES,
			      "unauthorized access, please provide a valid access token or method "
			      "signing if supported");
	if (is_envd)
		return route_envd(request);
	if (streq(port, INTERPRETER_PORT) && interpreter_is_available())
		return interpreter_handle(request);
	return refuse(request, -ECONNREFUSED, "The sandbox is running but port is not open");
}
