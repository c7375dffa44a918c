/* The control plane's calls on sandboxes, for both of its generations and for Dormice.
 *
 * No call here can shorten a sandbox's life. Every value from the server has been checked, and is
 * fit for a URL, a header or a path. An ID given to these must pass is_sandbox_id().
 *
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/api.h>

/* The most that every plan grants in one request, in seconds. */
#define LONGEST_SURE_EXTENSION 3600U
/* The metadata that marks a sandbox as one that creation_run() made. */
#define CREATION_KEY "e2bfs-creation"
#define OLDEST_ENVD "0.4.0"

enum sandbox_state {
	SANDBOX_RUNNING,
	SANDBOX_PAUSED,
	SANDBOX_GONE,
};

const char *sandbox_state_name(enum sandbox_state state);

/* What a reply told. All but the ID may be missing. Functions replace it; the caller frees it. */
struct sandbox_info {
	char *id;
	enum sandbox_state state;
	/* Of its latest run, on the clock of api_now(), or 0. A paused one's end is its pause. */
	double start, end;
	char *template, *envd_version, *domain;
	char *template_name; /* Unchecked: any text. */
	int64_t cpus, memory_mb, disk_mb;
	char *token, *traffic_token;
	json_object *metadata;
	bool auto_pause;      /* Its end pauses it, and does not kill it. */
	bool auto_resume;     /* Any request to it undoes a pause. */
	bool private_traffic; /* Its ports want the traffic token. */
	bool made_by_e2bfs;
};

#define AUTO_SANDBOX_INFO AUTO(sandbox_info_free) struct sandbox_info
void sandbox_info_free(struct sandbox_info *info);
int sandbox_info_parse(struct call *call, json_object *object, struct sandbox_info *info);

/* Its object in info.json and `e2bctl list`, which the caller owns. Only a get tells the details,
 * for which `domain` is the one to show if the reply had none. */
json_object *sandbox_info_describe(const struct sandbox_info *info);
json_object *sandbox_info_describe_in_detail(const struct sandbox_info *info, const char *domain);

/* Adds KEY=VALUE to an object. False if the text is not of that form, or not UTF-8. */
bool metadata_add_pair(json_object *metadata, const char *pair);
/* Whether the object gives that pair's key another value. */
bool metadata_contradicts(json_object *metadata, const char *pair);
/* `wanted` is an object of strings, or NULL. */
bool sandbox_info_has_metadata(const struct sandbox_info *info, json_object *wanted);

/* Fails, naming the version that is needed, if the sandbox's envd is too old. */
int sandbox_info_check_version(struct call *call, const struct sandbox_info *info);

/* These change nothing. A sandbox that the server does not know is no failure: it is gone. The
 * server says the same when its store fails, so control_get() then asks again, for half a second.
 */
int control_glance(struct call *call, struct api *api, const char *id, struct sandbox_info *info);
int control_get(struct call *call, struct api *api, const char *id, struct sandbox_info *info);

/* Visits the sandboxes that have all of `metadata`, an object of strings or NULL. */
int control_list(struct call *call, struct api *api, json_object *metadata,
		 void (*visit)(void *context, const struct sandbox_info *info), void *context);

/* Resumes the sandbox if it is paused, and has it run for that many seconds at least. */
int control_resume(struct call *call, struct api *api, const char *id, unsigned seconds,
		   struct sandbox_info *info);

/* These two are for a sandbox just seen running. If it has paused since, it ends up paused.
 * control_get_tokens() is for the tokens that control_get() leaves out. */
int control_get_tokens(struct call *call, struct api *api, const char *id,
		       struct sandbox_info *info);
/* The plan's cap may grant less, silently: read the end back. */
int control_extend(struct call *call, struct api *api, const char *id, unsigned seconds);

/* Each succeeds if the sandbox is in that state already. A pause that has been sent is waited for,
 * whatever becomes of the call. -ENOENT, here and above, has been confirmed by control_get(). */
int control_pause(struct call *call, struct api *api, const char *id);
int control_kill(struct call *call, struct api *api, const char *id);

/* The server's samples, oldest first: an array, which the caller owns. */
int control_metrics(struct call *call, struct api *api, const char *id, json_object **samples);

/* Fails with -ENOENT and the sentence for a sandbox that is gone, or never was. */
int control_refuse_unknown(struct call *call, const char *id);
/* Yields r, and adds the fix if the server has refused a timeout. */
int control_explain_timeout(struct call *call, int r);
