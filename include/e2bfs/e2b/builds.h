/* The control plane's calls for templates and their builds, and the PUT to its store.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/e2b/api.h>

#define BUILD_ID_SIZE 128

/* Both are checked to be plain words, safe in a URL and on a terminal. */
struct build_ids {
	char template_id[BUILD_ID_SIZE], build_id[BUILD_ID_SIZE];
};

struct build_order {
	const char *name;
	json_object *tags;        /* Optional, borrowed. */
	unsigned cpus, memory_mb; /* 0: the server's default. */
};

int build_create(struct call *call, struct api *api, const struct build_order *order,
		 struct build_ids *out);

/* -ETIME if the build is over before it began, as it is 40 minutes after build_create(). */
int build_start(struct call *call, struct api *api, const struct build_ids *ids, json_object *body);

/* Where an archive goes. The URL is as good as a key: never show it. */
struct upload_link {
	bool present; /* The server has it already, and the rest is NULL. */
	char *url;
	char **headers; /* Ends with NULL. */
};

#define AUTO_UPLOAD_LINK AUTO(upload_link_free) struct upload_link
void upload_link_free(struct upload_link *link);

/* -EAGAIN if the server has trouble of its own. *out must be zero; the caller frees it in any case.
 */
int upload_link_get(struct call *call, struct api *api, const struct build_ids *ids,
		    const char *hash, struct upload_link *out);

/* One attempt at the PUT, whose body_length, read and context the caller has set. -EAGAIN if it is
 * worth another, -EKEYEXPIRED if the link is refused, -EFBIG if the archive is too large. */
int upload_link_put(struct retry *retry, const struct upload_link *link,
		    struct http_request request);

enum build_state {
	BUILD_WAITING,
	BUILD_RUNNING,
	BUILD_READY,
	BUILD_FAILED,
};

/* A page of the log, and how the build stands. All is borrowed from the reply. */
struct build_status {
	struct api_reply reply;
	enum build_state state;
	json_object *entries; /* Objects with a level and a message. */
	size_t entry_count;
	const char *reason, *failed_step; /* May be NULL. */
};

#define AUTO_BUILD_STATUS AUTO(build_status_free) struct build_status
void build_status_free(struct build_status *status);

/* `offset` counts log entries. -EAGAIN as above. *out must be zero or hold a failure; the caller
 * frees it in any case. */
int build_status_get(struct call *call, struct api *api, const struct build_ids *ids,
		     uint64_t offset, struct build_status *out);

/* The team's templates, as the server describes them: an array, which the caller owns. */
int templates_list(struct call *call, struct api *api, json_object **out);

/* `name` is a template's name or ID. NAME:TAG takes away only that tag. */
int template_delete(struct call *call, struct api *api, const char *name);
