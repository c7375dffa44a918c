#include <e2bfs/jobs/template.h>

#include <limits.h>
#include <strings.h>

#include <e2bfs/base/env_file.h>

#include "user_text.h"
#include "words.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789_-"
#define TAG_CHARACTERS NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ."

void template_settings_free(struct template_settings *settings)
{
	free(settings->dockerfile);
	free(settings->config);
	free(settings->target);
	free(settings->registry_auth);
	free(settings->start_command);
	free(settings->ready_command);
	json_object_put(settings->tags);
	json_object_put(settings->arguments);
}

static int set_text(char **setting, const char *value)
{
	free(*setting);
	*setting = *value ? xstrdup(value) : NULL;
	return 0;
}

static int set_number(struct call *call, unsigned *setting, const char *key, const char *value)
{
	uint64_t number = 0;

	if (*value && (!parse_u64(value, &number) || number == 0 || number > INT_MAX))
		return fail(call, -EINVAL, "%s must be a whole number above 0, not '%.40s'", key,
			    value);
	*setting = number;
	return 0;
}

static int set_switch(struct call *call, bool *setting, const char *key, const char *value)
{
	static const char *const off_and_on[] = {
		"", "1", "0", "true", "false", "yes", "no", "on", "off",
	};

	for (size_t i = 0; i < COUNT_OF(off_and_on); i++) {
		if (!strcasecmp(value, off_and_on[i])) {
			*setting = i % 2;
			return 0;
		}
	}
	return fail(call, -EINVAL, "%s must be true or false, not '%.40s'", key, value);
}

static int set_tags(struct call *call, json_object **tags, const char *value)
{
	json_object_put(TAKE(*tags));

	while (*(value += strspn(value, "," BLANKS))) {
		size_t length = strcspn(value, "," BLANKS);
		if (strspn(value, TAG_CHARACTERS) != length)
			return fail(call, -EINVAL,
				    "'%.40s' is not a list of tags: write them as v1.2,latest",
				    value);

		*tags = *tags ?: must_have(json_object_new_array());
		json_object_array_add(*tags,
				      must_have(json_object_new_string_len(value, (int)length)));
		value += length;
	}
	return 0;
}

static int add_argument(struct call *call, json_object **arguments, const char *pair)
{
	AUTO_FREE char *name = xstrndup(pair, strcspn(pair, "=" BLANKS));

	if (!*pair) {
		json_object_put(TAKE(*arguments));
		return 0;
	}
	if (!*name || pair[strlen(name)] != '=')
		return fail(call, -EINVAL,
			    "build_arg must be NAME=VALUE, with no space before the =");

	*arguments = *arguments ?: must_have(json_object_new_object());
	json_set_string(*arguments, name, pair + strlen(name) + 1);
	return 0;
}

int template_settings_set(struct call *call, struct template_settings *settings, const char *key,
			  const char *value)
{
	if (!strcasecmp(key, "dockerfile"))
		return set_text(&settings->dockerfile, value);
	if (!strcasecmp(key, "config"))
		return set_text(&settings->config, value);
	if (!strcasecmp(key, "registry_auth"))
		return set_text(&settings->registry_auth, value);

	if (!is_utf8(value))
		return fail(call, -EILSEQ, "the value of %.40s is not UTF-8: save it as UTF-8",
			    key);
	if (!strcasecmp(key, "target"))
		return set_text(&settings->target, value);
	if (!strcasecmp(key, "build_arg"))
		return add_argument(call, &settings->arguments, value);
	if (!strcasecmp(key, "cpus"))
		return set_number(call, &settings->cpus, key, value);
	if (!strcasecmp(key, "memory_mb"))
		return set_number(call, &settings->memory_mb, key, value);
	if (!strcasecmp(key, "start_cmd"))
		return set_text(&settings->start_command, value);
	if (!strcasecmp(key, "ready_cmd"))
		return set_text(&settings->ready_command, value);
	if (!strcasecmp(key, "tags"))
		return set_tags(call, &settings->tags, value);
	if (!strcasecmp(key, "no_cache"))
		return set_switch(call, &settings->no_cache, key, value);
	if (!strcasecmp(key, "dry_run"))
		return set_switch(call, &settings->dry_run, key, value);
	return fail(
		call, -EINVAL,
		"unknown key '%.40s': use dockerfile, config, target, build_arg, registry_auth, "
		"cpus, memory_mb, start_cmd, ready_cmd, tags, no_cache or dry_run",
		key);
}

int template_settings_parse(struct call *call, struct template_settings *settings,
			    const char *bytes, size_t length)
{
	AUTO_BUF text = { 0 };
	AUTO_ENV_FILE file = { 0 };

	int r = user_text_decode(call, "build", bytes, length, &text);
	if (r == 0)
		r = env_file_parse(call, "build", text.data, text.length, &file);

	for (size_t i = 0; r == 0 && i < file.count; i++) {
		const struct env_entry *entry = &file.entries[i];
		r = template_settings_set(call, settings, entry->key, entry->value);
		if (r < 0)
			call_explain(call, "build, line %u: %s", entry->line, call->why);
	}
	return r;
}

int template_check_name(struct call *call, const char *name)
{
	const char *end = name + strspn(name, NAME_CHARACTERS);

	if (end > name && *end == ':' && end[1])
		end += 1 + strspn(end + 1, TAG_CHARACTERS);
	if (end > name && !*end)
		return 0;
	return fail(call, -EINVAL,
		    "'%.80s' cannot name a template: use a-z, 0-9, _ and -, and :TAG if you like",
		    name);
}
