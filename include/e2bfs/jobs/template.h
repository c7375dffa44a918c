/* Builds an E2B template from a Dockerfile and a local directory, for the mount and for e2bctl.
 * Threads: call from any thread. */
#pragma once

#include <stdint.h>

#include <e2bfs/base/json.h>
#include <e2bfs/e2b/api.h>

/* The keys of a `build` file. Zero has every default. */
struct template_settings {
	char *dockerfile, *config, *target, *registry_auth;
	unsigned cpus, memory_mb;
	char *start_command, *ready_command;
	json_object *tags, *arguments;
	bool no_cache, dry_run;
};

#define AUTO_TEMPLATE_SETTINGS AUTO(template_settings_free) struct template_settings
void template_settings_free(struct template_settings *settings);

/* An empty value brings the default back. Each build_arg adds to the earlier ones. */
int template_settings_set(struct call *call, struct template_settings *settings, const char *key,
			  const char *value);
/* Sets all that a `build` file says. */
int template_settings_parse(struct call *call, struct template_settings *settings,
			    const char *bytes, size_t length);

/* -EINVAL, with a sentence, unless it is NAME or NAME:TAG as the server wants them. */
int template_check_name(struct call *call, const char *name);

struct template_request {
	const char *name;
	const struct template_settings *settings;
	const char *context; /* Absolute. */
	/* Not even a setting's path may lead out of the context, unless it is absolute. */
	bool context_is_closed;
	const char *mountpoint; /* Optional. Nothing is read through it. */
	double outage;          /* For the store, as in link.h. */
};

/* Its functions run one at a time, on any thread. */
struct template_observer {
	/* A line of the log: printable, and with no newline. */
	void (*line)(void *context, const char *text);
	/* Optional. The server has given the build its IDs. It may do so a second time. */
	void (*named)(void *context, const char *template_id, const char *build_id);
	/* Optional. Bytes hashed or uploaded, several times a second, and then a NULL `activity`.
	 * Without it, the log gets a line now and then. */
	void (*progress)(void *context, const char *activity, uint64_t done, uint64_t total);
	void *context;
};

/* Returns 0 once the template is ready. If the server's build fails, returns 1 and leaves the
 * reason as the call's sentence. A dry run sends nothing, and its `api` may be NULL. */
int template_build(struct call *call, struct api *api, const struct template_request *request,
		   const struct template_observer *observer);
