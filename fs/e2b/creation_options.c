/* The mount options of `new`, as fields of the create request. */
#include <e2bfs/e2b/creation.h>

#include <stdio.h>

#include <e2bfs/base/env_file.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>

#define LARGEST_ENV_FILE (1UL << 20)
#define VOLUME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

DEFINE_CLEANUP(FILE, fclose)

static json_object *member_object(json_object *fields, const char *key)
{
	return json_get(fields, key, json_type_object) ?: json_set_object(fields, key);
}

static int add_metadata(struct call *call, json_object *fields, const char *value)
{
	json_object *metadata = member_object(fields, "metadata");

	if (metadata_contradicts(metadata, value))
		return fail(call, -EINVAL, "-o metadata= gives the key %.*s two values: keep one",
			    (int)strcspn(value, "="), value);
	if (!metadata_add_pair(metadata, value))
		return fail(call, -EINVAL,
			    "-o metadata= takes KEY=VALUE in UTF-8, as in metadata=app=demo");
	if (starts_with(value, CREATION_KEY "="))
		return fail(call, -EINVAL,
			    "the metadata " CREATION_KEY " is e2bfs's own: choose another key");
	return 0;
}

/* The file may be a pipe, which keeps secrets off the disk. */
static int read_env_file(struct call *call, const char *path, struct env_file *out)
{
	AUTO(fclosep) FILE *file = fopen(path, "re");
	AUTO_FREE char *text = xmalloc(LARGEST_ENV_FILE + 1);
	size_t length = file ? fread(text, 1, LARGEST_ENV_FILE + 1, file) : 0;

	if (!file || ferror(file))
		return fail(call, -errno,
			    "cannot read %s (%m): give -o env_file= a file of KEY=VALUE lines",
			    path);
	if (length > LARGEST_ENV_FILE)
		return fail(call, -EFBIG, "%s is over 1 MiB: copy large values in as files", path);
	return env_file_parse(call, path, text, length, out);
}

static int add_env_file(struct call *call, json_object *fields, const char *value)
{
	/* A shell leaves a tilde alone in the middle of a word. */
	const char *home = starts_with(value, "~/") ? getenv("HOME") : NULL;
	AUTO_FREE char *path = home ? xasprintf("%s%s", home, value + 1) : xstrdup(value);
	json_object *variables = member_object(fields, "envVars");
	AUTO_ENV_FILE file = { 0 };

	int r = read_env_file(call, path, &file);
	if (r < 0)
		return r;
	for (const struct env_entry *entry = file.entries; entry < file.entries + file.count;
	     entry++) {
		if (!is_valid_utf8(entry->value, strlen(entry->value)))
			return fail(call, -EINVAL, "%s, line %u: save the file as UTF-8", path,
				    entry->line);
		json_set_string(variables, entry->key, entry->value);
	}
	return 0;
}

static int add_volume(struct call *call, json_object *fields, const char *value)
{
	size_t length = strspn(value, VOLUME_CHARACTERS);

	if (length == 0 || !starts_with(value + length, ":/") ||
	    !is_valid_utf8(value, strlen(value)))
		return fail(
			call, -EINVAL,
			"-o volume= takes a name and an absolute path, as in volume=data:/data");

	AUTO_FREE char *name = xstrndup(value, length);
	AUTO_FREE char *path = lexical_path(value + length + 1); /* The server wants it clean. */
	json_object *volumes = json_get(fields, "volumeMounts", json_type_array);
	json_object *volume = json_append_object(volumes ?: json_set_array(fields, "volumeMounts"));
	json_set_string(volume, "name", name);
	json_set_string(volume, "path", path);
	return 0;
}

static int deny_internet(struct call *call, json_object *fields, const char *value)
{
	json_set_bool(fields, "allow_internet_access", false);
	return 0;
}

static int close_ports(struct call *call, json_object *fields, const char *value)
{
	json_set_bool(member_object(fields, "network"), "allowPublicTraffic", false);
	return 0;
}

static int resume_on_traffic(struct call *call, json_object *fields, const char *value)
{
	json_set_bool(member_object(fields, "autoResume"), "enabled", true);
	return 0;
}

static const struct kind {
	const char *name;
	int (*add)(struct call *call, json_object *fields, const char *value);
	bool has_value;
} kinds[] = {
	{ "metadata", add_metadata, .has_value = true },
	{ "env_file", add_env_file, .has_value = true },
	{ "volume", add_volume, .has_value = true },
	{ "no_internet", deny_internet },
	{ "auto_resume", resume_on_traffic },
	{ "private", close_ports },
	/* mount(8) has a `private` of its own, and does not pass it on. */
	{ "private_ports", close_ports },
};

int creation_add_option(struct call *call, const char *option, json_object **fields)
{
	const char *equals = strchrnul(option, '=');
	AUTO_FREE char *name = xstrndup(option, equals - option);

	for (const struct kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
		if (!streq(name, kind->name))
			continue;
		if (*equals && !kind->has_value)
			return fail(call, -EINVAL, "-o %s takes no value: give it or leave it out",
				    name);
		if (!*fields)
			*fields = must_have(json_object_new_object());

		int r = kind->add(call, *fields, *equals ? equals + 1 : "");
		return r < 0 ? r : 1;
	}
	return 0;
}
