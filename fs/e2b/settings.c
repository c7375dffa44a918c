#include <e2bfs/e2b/settings.h>

#include <ctype.h>
#include <strings.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define CONFIG_NAME ".e2b/config.json"
#define CONFIG_SIZE_LIMIT (256UL * 1024)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n"
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"
#define HOW_TO_GIVE_A_KEY "set E2B_API_KEY, or run `e2b auth login`"

bool is_sandbox_id(const char *text)
{
	size_t length = strspn(text, LABEL_CHARACTERS);

	return isalnum((unsigned char)text[0]) && !text[length] && length <= 57;
}

bool is_domain(const char *text)
{
	size_t length = strspn(text, LABEL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ.");
	const char *rest = text + length;
	uint64_t port;

	return isalnum((unsigned char)text[0]) && length <= 253 &&
	       (!*rest || (*rest == ':' && parse_u64(rest + 1, &port) && port <= UINT16_MAX));
}

static bool is_one_word(const char *text)
{
	while (*text > ' ' && *text < 0x7f)
		text++;
	return !*text;
}

/* A copy without the blanks around it, such as a .env file's CR; NULL if nothing else is there. */
static char *trimmed(const char *text)
{
	if (!text)
		return NULL;

	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	return length ? xstrndup(text, length) : NULL;
}

static int read_url(struct call *call, const char *variable, char **out)
{
	char *url = *out = trimmed(getenv(variable));
	if (!url)
		return 0;

	for (size_t length = strlen(url); length && url[length - 1] == '/';)
		url[--length] = '\0';
	bool web = !strncasecmp(url, "http://", 7) || !strncasecmp(url, "https://", 8);
	if (!web || !is_one_word(url) || strpbrk(url, "?#"))
		return fail(call, -EINVAL, "%s is not a base URL: give one like https://HOST/PATH",
			    variable);
	return 0;
}

static int read_config_key(struct call *call, char **key)
{
	const char *home = getenv("HOME");
	if (!home || !*home)
		return 0;

	AUTO_FREE char *path = xasprintf("%s/" CONFIG_NAME, home);
	AUTO_FREE char *content = xmalloc(CONFIG_SIZE_LIMIT);
	ssize_t length = read_small_file(path, content, CONFIG_SIZE_LIMIT);
	if (length == -ENOENT || length == -ENOTDIR)
		return 0;
	if (length < 0)
		return fail(call, (int)length, "cannot read %s (%s): " HOW_TO_GIVE_A_KEY, path,
			    strerror((int)-length));

	size_t mark = starts_with(content, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
	AUTO_JSON *config = json_parse(content + mark, length - mark);
	if (!json_object_is_type(config, json_type_object))
		return fail(call, -EINVAL, "%s is not a JSON object in UTF-8: " HOW_TO_GIVE_A_KEY,
			    path);

	const char *field = json_get_int(config, "version", 1) < 2 ? "teamApiKey" : "projectApiKey";
	*key = trimmed(json_get_string(config, field, NULL));
	if (!*key)
		return fail(call, -ENOKEY, "%s has no %s: " HOW_TO_GIVE_A_KEY, path, field);
	return 0;
}

static int read_key(struct call *call, struct settings *settings)
{
	settings->key = trimmed(getenv("E2B_API_KEY"));
	settings->key_origin = settings->key ? "E2B_API_KEY" : "~/" CONFIG_NAME;

	if (!settings->key) {
		int r = read_config_key(call, &settings->key);
		if (r < 0)
			return r;
	}
	if (!settings->key)
		return fail(call, -ENOKEY, "there is no API key: " HOW_TO_GIVE_A_KEY);
	if (!is_one_word(settings->key))
		return fail(call, -EINVAL,
			    "the API key in %s has a space or a stray character: copy it again",
			    settings->key_origin);
	return 0;
}

int settings_read(struct call *call, struct settings *settings)
{
	AUTO_FREE char *debug = trimmed(getenv("E2B_DEBUG"));

	*settings = (struct settings){
		.domain = trimmed(getenv("E2B_DOMAIN")) ?: xstrdup("e2b.app"),
		.debug = debug && !strcasecmp(debug, "true"),
	};
	int r = read_key(call, settings);
	if (r == 0 && !is_domain(settings->domain))
		r = fail(call, -EINVAL, "E2B_DOMAIN is not a host name: give one like e2b.app");
	if (r == 0)
		r = read_url(call, "E2B_API_URL", &settings->api_url);
	if (r == 0)
		r = read_url(call, "E2B_SANDBOX_URL", &settings->sandbox_url);
	if (r == 0 && !settings->api_url)
		settings->api_url = settings->debug ? xstrdup("http://localhost:3000")
						    : xasprintf("https://api.%s", settings->domain);
	return r;
}

void settings_free(struct settings *settings)
{
	free(settings->key);
	free(settings->domain);
	free(settings->api_url);
	free(settings->sandbox_url);
	*settings = (struct settings){ 0 };
}

/* These route envd's traffic by header, through one host. */
static bool has_shared_host(const char *domain)
{
	static const char *const domains[] = { "e2b.app", "e2b.dev", "e2b.pro", "e2b-staging.dev" };

	for (size_t i = 0; i < COUNT_OF(domains); i++)
		if (!strcasecmp(domain, domains[i]))
			return true;
	return false;
}

char *public_port_url(const char *sandbox_id, const char *domain, unsigned port)
{
	return xasprintf("https://%u-%s.%s", port, sandbox_id, domain);
}

char *settings_port_url(const struct settings *settings, const char *sandbox_id, const char *domain,
			unsigned port)
{
	domain = domain ?: settings->domain;
	if (settings->sandbox_url)
		return xstrdup(settings->sandbox_url);
	if (settings->debug)
		return xasprintf("http://localhost:%u", port);
	if (port == ENVD_PORT && has_shared_host(domain))
		return xasprintf("https://sandbox.%s", domain);
	return public_port_url(sandbox_id, domain, port);
}
