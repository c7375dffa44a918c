/* Reads what the control plane says of a sandbox. */
#include <e2bfs/e2b/control.h>

#include <ctype.h>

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
	free(info->template_name);
	free(info->envd_version);
	free(info->domain);
	free(info->token);
	free(info->traffic_token);
	json_object_put(info->metadata);
	*info = (struct sandbox_info){ 0 };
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
	info->start = json_get_time(object, "startedAt");
	info->end = json_get_time(object, "endAt");
	info->metadata = json_object_get(json_get(object, "metadata", json_type_object));
	info->made_by_e2bfs = json_get_string(info->metadata, CREATION_KEY, NULL) != NULL;
	info->cpus = json_get_int(object, "cpuCount", 0);
	info->memory_mb = json_get_int(object, "memoryMB", 0);
	info->disk_mb = json_get_int(object, "diskSizeMB", 0);
	if (*json_get_string(object, "alias", ""))
		info->template_name = xstrndup(json_get_string(object, "alias", ""), LONGEST_VALUE);
	info->auto_pause = streq(json_get_string(lifecycle, "onTimeout", ""), "pause");
	info->auto_resume = json_get_bool(lifecycle, "autoResume");
	info->private_traffic = json_get(network, "allowPublicTraffic", json_type_boolean) &&
				!json_get_bool(network, "allowPublicTraffic");
	return 0;
}

static void set_size(json_object *object, const char *key, int64_t size)
{
	if (size > 0)
		json_set_int(object, key, size);
	else
		json_set_string(object, key, NULL);
}

json_object *sandbox_info_describe(const struct sandbox_info *info)
{
	json_object *object = must_have(json_object_new_object());
	bool paused = info->state == SANDBOX_PAUSED;

	json_set_string(object, "id", info->id);
	json_set_string(object, "state", sandbox_state_name(info->state));
	json_set_string(object, "template", info->template);
	json_set_string(object, "template_name", info->template_name);
	if (info->metadata)
		json_object_object_add(object, "metadata", json_object_get(info->metadata));
	else
		json_set_object(object, "metadata");
	set_size(object, "cpus", info->cpus);
	set_size(object, "memory_mb", info->memory_mb);
	set_size(object, "disk_mb", info->disk_mb);
	json_set_time(object, "started_at", info->start);
	json_set_time(object, "ends_at", paused ? 0 : info->end);
	json_set_time(object, "paused_at", paused ? info->end : 0);
	json_set_string(object, "envd_version", info->envd_version);
	return object;
}

json_object *sandbox_info_describe_in_detail(const struct sandbox_info *info, const char *domain)
{
	json_object *object = sandbox_info_describe(info);

	json_set_string(object, "domain", info->domain ?: domain);
	json_set_bool(object, "private", info->private_traffic);
	json_set_bool(object, "auto_pause", info->auto_pause);
	json_set_bool(object, "auto_resume", info->auto_resume);
	return object;
}

bool metadata_add_pair(json_object *metadata, const char *pair)
{
	const char *equals = strchr(pair, '=');

	if (!equals || equals == pair || !is_valid_utf8(pair, strlen(pair)))
		return false;

	AUTO_FREE char *key = xstrndup(pair, equals - pair);
	json_set_string(metadata, key, equals + 1);
	return true;
}

bool metadata_contradicts(json_object *metadata, const char *pair)
{
	AUTO_FREE char *key = xstrndup(pair, strcspn(pair, "="));
	const char *value = json_get_string(metadata, key, NULL);

	return value && pair[strlen(key)] && !streq(value, pair + strlen(key) + 1);
}

bool sandbox_info_has_metadata(const struct sandbox_info *info, json_object *wanted)
{
	if (!wanted)
		return true;

	json_object_object_foreach(wanted, key, value) {
		const char *found = json_get_string(info->metadata, key, NULL);
		if (!found || !streq(found, json_object_get_string(value)))
			return false;
	}
	return true;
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
