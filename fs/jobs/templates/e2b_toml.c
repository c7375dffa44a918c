#include "e2b_toml.h"

#include <strings.h>

#include "toml.h"

static const struct key {
	const char *name;
	const char *setting; /* NULL if it does not bear on a build. */
	bool is_text;
} keys[] = {
	{ "dockerfile", "dockerfile", true },
	{ "start_cmd", "start_cmd", true },
	{ "ready_cmd", "ready_cmd", true },
	{ "cpu_count", "cpus" },
	{ "memory_mb", "memory_mb" },
	{ "template_name" },
	{ "template_id" },
	{ "team_id" },
	/* From the CLI's first versions. */
	{ "name" },
	{ "id" },
};

void e2b_toml_free(struct e2b_toml *toml)
{
	template_settings_free(&toml->settings);
	free(toml->template_name);
	words_free(&toml->warnings);
}

static const struct key *find_key(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(keys); i++)
		if (!strcasecmp(name, keys[i].name))
			return &keys[i];
	return NULL;
}

static int take_entry(struct call *call, const struct key *key, struct toml_entry *entry,
		      struct e2b_toml *out)
{
	if (streq(key->name, "template_name"))
		out->template_name = xstrdup(entry->value);
	if (streq(key->name, "dockerfile")) {
		out->dockerfile_line = entry->line;
		/* On Windows, the CLI writes the path with backslashes. */
		for (char *at = entry->value; (at = strchr(at, '\\'));)
			*at = '/';
	}
	if (!key->setting)
		return 0;

	if (key->is_text && !entry->is_string)
		return fail(call, -EINVAL, "the value of %s needs double quotes around it",
			    key->name);
	int r = template_settings_set(call, &out->settings, key->setting, entry->value);
	if (!key->is_text && (r < 0 || !*entry->value))
		return fail(call, -EINVAL, "%s must be a whole number above 0, not '%.40s'",
			    key->name, entry->value);
	return r;
}

int e2b_toml_parse(struct call *call, const char *name, const char *text, struct e2b_toml *out)
{
	AUTO_TOML toml = { 0 };

	int r = toml_parse(call, name, text, &toml);
	for (size_t i = 0; r == 0 && i < toml.count; i++) {
		struct toml_entry *entry = &toml.entries[i];
		const struct key *key = find_key(entry->key);

		if (!key) {
			AUTO_FREE char *warning =
				xasprintf("%s:%u: %.80s is ignored: the settings are dockerfile, "
					  "start_cmd, ready_cmd, cpu_count and memory_mb",
					  name, entry->line, entry->key);
			words_add(&out->warnings, warning, strlen(warning));
		} else if ((r = take_entry(call, key, entry, out)) < 0) {
			call_explain(call, "%s:%u: %s", name, entry->line, call->why);
		}
	}
	return r;
}
