/* Reads what the control plane says of a sandbox. */
#include <e2bfs/e2b/control.h>

#include <ctype.h>
#include <time.h>

#include <e2bfs/base/text.h>

#define LONGEST_VALUE 4096

const char *sandbox_state_name(enum sandbox_state state)
{
	static const char *const names[] = {
		[SANDBOX_RUNNING] = "running",
		[SANDBOX_PAUSED] = "paused",
		[SANDBOX_GONE] = "gone",
	};

	return names[state];
}

void sandbox_info_free(struct sandbox_info *info)
{
	free(info->id);
	free(info->template);
	free(info->envd_version);
	free(info->domain);
	free(info->token);
	free(info->traffic_token);
	json_object_put(info->metadata);
	*info = (struct sandbox_info){ 0 };
}

/* An RFC 3339 date as Unix time, or 0. */
static double parse_date(const char *text)
{
	struct tm fields = { 0 };
	double fraction = 0, weight = 1;

	const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
	if (!rest)
		return 0;
	if (*rest == '.')
		for (rest++; isdigit((unsigned char)*rest); rest++)
			fraction += (*rest - '0') * (weight /= 10);
	if (!strptime(rest, "%z", &fields))
		return 0;

	long offset = fields.tm_gmtoff;
	return (double)(timegm(&fields) - offset) + fraction;
}

/* Copies a member, unless it is missing or empty. False if it is unfit. */
static bool copy_member(json_object *object, const char *key, bool (*is_fit)(const char *text),
			char **out)
{
	const char *text = json_get_string(object, key, "");

	if (!*text)
		return true;
	if (strlen(text) > LONGEST_VALUE || !is_fit(text))
		return false;
	*out = xstrdup(text);
	return true;
}

int sandbox_info_parse(struct call *call, json_object *object, struct sandbox_info *info)
{
	const struct {
		const char *key;
		bool (*is_fit)(const char *text);
		char **value;
	} members[] = {
		{ "sandboxID", is_sandbox_id, &info->id },
		{ "domain", is_domain, &info->domain },
		{ "templateID", http_is_header_safe, &info->template },
		{ "envdVersion", http_is_header_safe, &info->envd_version },
		{ "envdAccessToken", http_is_header_safe, &info->token },
		{ "trafficAccessToken", http_is_header_safe, &info->traffic_token },
	};

	sandbox_info_free(info);
	for (size_t i = 0; i < COUNT_OF(members); i++)
		if (!copy_member(object, members[i].key, members[i].is_fit, members[i].value))
			return fail(call, -EPROTO, "the API sent a malformed %s: check E2B_API_URL",
				    members[i].key);
	if (!info->id)
		return fail(call, -EPROTO, "the API's reply names no sandbox: check E2B_API_URL");

	json_object *network = json_get(object, "network", json_type_object);
	json_object *lifecycle = json_get(object, "lifecycle", json_type_object);
	if (streq(json_get_string(object, "state", ""), "paused"))
		info->state = SANDBOX_PAUSED;
	info->start = parse_date(json_get_string(object, "startedAt", ""));
	info->end = parse_date(json_get_string(object, "endAt", ""));
	info->metadata = json_object_get(json_get(object, "metadata", json_type_object));
	info->made_by_e2bfs = json_get_string(info->metadata, CREATION_KEY, NULL) != NULL;
	info->auto_resume = json_get_bool(lifecycle, "autoResume");
	info->private_traffic = json_get(network, "allowPublicTraffic", json_type_boolean) &&
				!json_get_bool(network, "allowPublicTraffic");
	return 0;
}

int sandbox_info_check_version(struct call *call, const struct sandbox_info *info)
{
	const char *version = info->envd_version ?: "";

	/* A server that gives no number, or one of another kind, gets the benefit of the doubt. */
	version += *version == 'v';
	if (!isdigit((unsigned char)*version) || strverscmp(version, OLDEST_ENVD) >= 0)
		return 0;
	return fail(call, -EPROTONOSUPPORT,
		    "sandbox %s runs envd %s, and e2bfs needs " OLDEST_ENVD
		    " or later: build its template again, and start a sandbox from that",
		    info->id, version);
}
