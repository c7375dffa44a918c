#include "registry.h"

#include <strings.h>

#include <e2bfs/base/env_file.h>

#define PREFIX "E2BFS_REGISTRY"
#define DOCKER_HUB "docker.io"

enum variable {
	HOST,
	USERNAME,
	PASSWORD,
	AWS_KEY_ID,
	AWS_SECRET,
	VARIABLE_COUNT,
};

static const char *const variable_names[VARIABLE_COUNT] = {
	[HOST] = PREFIX,
	[USERNAME] = PREFIX "_USERNAME",
	[PASSWORD] = PREFIX "_PASSWORD",
	[AWS_KEY_ID] = PREFIX "_AWS_ACCESS_KEY_ID",
	[AWS_SECRET] = PREFIX "_AWS_SECRET_ACCESS_KEY",
};

void registry_login_free(struct registry_login *login)
{
	json_object_put(login->request);
	free(login->host);
	free(login->origin);
	words_free(&login->secrets);
}

/* Of a host or a URL. The caller owns the result. */
static char *plain_host(const char *address)
{
	const char *scheme_end = strstr(address, "://");
	const char *start = scheme_end ? scheme_end + 3 : address;
	AUTO_FREE char *host = xstrndup(start, strcspn(start, "/"));

	if (!strcasecmp(host, "index." DOCKER_HUB) || !strcasecmp(host, "registry-1." DOCKER_HUB))
		return xstrdup(DOCKER_HUB);
	return TAKE(host);
}

static char *host_of_image(const char *image)
{
	size_t length = strcspn(image, "/");

	if (image[length] && (strcspn(image, ".:") < length || starts_with(image, "localhost/")))
		return plain_host(image);
	return xstrdup(DOCKER_HUB);
}

static bool is_for(const struct registry_login *login, const char *address)
{
	AUTO_FREE char *host = plain_host(address);

	return !strcasecmp(host, login->host);
}

static void begin_request(struct registry_login *login, const char *type, const char *secret)
{
	login->request = must_have(json_object_new_object());
	json_set_string(login->request, "type", type);

	/* A line at a time, since the server may quote them with its newlines escaped. */
	while (*(secret += strspn(secret, "\r\n"))) {
		words_add(&login->secrets, secret, strcspn(secret, "\r\n"));
		secret += strcspn(secret, "\r\n");
	}
}

static int use_password(struct call *call, struct registry_login *login, const char *username,
			const char *password)
{
	if (!is_utf8(username) || !is_utf8(password))
		return fail(call, -EILSEQ, "the credentials in %s are not UTF-8", login->origin);

	begin_request(login, "registry", password);
	json_set_string(login->request, "username", username);
	json_set_string(login->request, "password", password);
	return 0;
}

static int use_aws_key(struct call *call, struct registry_login *login, const char *id,
		       const char *secret)
{
	/* ACCOUNT.dkr.ecr.REGION.amazonaws.com */
	const char *service = strstr(login->host, ".dkr.ecr");
	const char *region = service ? strchr(service + strlen(".dkr.ecr"), '.') : NULL;

	if (!region || !strstr(region, ".amazonaws.com"))
		return fail(call, -EINVAL,
			    "%s has a key for AWS, but the image is at %.200s, which is not ECR: "
			    "set " PREFIX " to the registry that the key is for",
			    login->origin, login->host);

	AUTO_FREE char *name = xstrndup(region + 1, strcspn(region + 1, "."));
	begin_request(login, "aws", secret);
	json_set_string(login->request, "awsAccessKeyId", id);
	json_set_string(login->request, "awsSecretAccessKey", secret);
	json_set_string(login->request, "awsRegion", name);
	return 0;
}

static int use_variables(struct call *call, struct registry_login *login,
			 const char *values[VARIABLE_COUNT])
{
	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		if (values[i] && !*values[i])
			values[i] = NULL;
	if (values[HOST] && !is_for(login, values[HOST]))
		return 0;

	for (size_t i = USERNAME; i < VARIABLE_COUNT; i += 2)
		if (!values[i] != !values[i + 1])
			return fail(call, -EINVAL, "%s has %s but not %s: set both", login->origin,
				    variable_names[i + !values[i]],
				    variable_names[i + !values[i + 1]]);
	if (values[USERNAME])
		return use_password(call, login, values[USERNAME], values[PASSWORD]);
	if (values[AWS_KEY_ID])
		return use_aws_key(call, login, values[AWS_KEY_ID], values[AWS_SECRET]);
	return 0;
}

static int read_lines(struct call *call, struct registry_login *login, const char *text)
{
	const char *values[VARIABLE_COUNT] = { 0 };
	AUTO_ENV_FILE file = { 0 };

	/* Its sentence could quote a line that is a bare password. */
	if (env_file_parse(call, login->origin, text, strlen(text), &file) < 0)
		return fail(call, -EINVAL, "%s is neither JSON nor lines of KEY=VALUE",
			    login->origin);

	for (size_t i = 0; i < file.count; i++)
		for (size_t j = 0; j < VARIABLE_COUNT; j++)
			if (!strcasecmp(file.entries[i].key, variable_names[j]))
				values[j] = file.entries[i].value;

	int r = use_variables(call, login, values);
	if (r == 0 && !login->request)
		return fail(call, -ENOKEY,
			    "%s has no credentials for %.200s: write " PREFIX
			    "_USERNAME and " PREFIX "_PASSWORD there",
			    login->origin, login->host);
	return r;
}

static int use_docker_entry(struct call *call, struct registry_login *login, json_object *entry)
{
	const char *username = json_get_string(entry, "username", "");
	const char *password = json_get_string(entry, "password", "");
	const char *encoded = json_get_string(entry, "auth", "");
	AUTO_BUF pair = { 0 };

	if (*encoded && buf_add_unbase64(&pair, encoded, strlen(encoded)) && pair.length > 0) {
		char *rest = pair.data;
		username = strsep(&rest, ":");
		password = rest ?: "";
		words_add(&login->secrets, encoded, strlen(encoded));
	}
	if (!*username || !*password)
		return 0;
	return use_password(call, login, username, password);
}

static int read_docker_config(struct call *call, struct registry_login *login, json_object *config)
{
	json_object *entries = json_get(config, "auths", json_type_object);

	if (entries) {
		json_object_object_foreach(entries, address, entry) {
			if (!is_for(login, address))
				continue;

			int r = use_docker_entry(call, login, entry);
			if (r < 0 || login->request)
				return r;
		}
	}
	return fail(
		call, -ENOKEY,
		"%s has no password for %.200s (one that a credential helper keeps is not read): "
		"set " PREFIX "_USERNAME and " PREFIX "_PASSWORD instead",
		login->origin, login->host);
}

static int use_service_account(struct call *call, struct registry_login *login, json_object *key)
{
	if (!ends_with(login->host, ".pkg.dev") && !ends_with(login->host, ".gcr.io") &&
	    !streq(login->host, "gcr.io"))
		return fail(call, -EINVAL, "%s is a key for Google, but the image is at %.200s",
			    login->origin, login->host);

	begin_request(login, "gcp", json_get_string(key, "private_key", ""));
	json_set_string(login->request, "serviceAccountJson", json_text(key));
	return 0;
}

int registry_login_parse(struct call *call, const char *image, const char *name, const char *text,
			 struct registry_login *out)
{
	out->host = host_of_image(image);
	out->origin = xstrdup(name);
	if (text[strspn(text, BLANKS "\n")] != '{')
		return read_lines(call, out, text);

	AUTO_JSON *document = json_parse(text, strlen(text));
	if (!document)
		return fail(call, -EINVAL, "%s is not valid JSON", name);
	if (streq(json_get_string(document, "type", ""), "service_account"))
		return use_service_account(call, out, document);
	return read_docker_config(call, out, document);
}

int registry_login_from_environment(struct call *call, const char *image,
				    struct registry_login *out)
{
	const char *values[VARIABLE_COUNT];

	for (size_t i = 0; i < VARIABLE_COUNT; i++)
		values[i] = getenv(variable_names[i]);
	out->host = host_of_image(image);
	out->origin = xstrdup("the environment");
	return use_variables(call, out, values);
}
