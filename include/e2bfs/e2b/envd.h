/* A sandbox's envd: where it is, how to address it, and its file transfers.
 *
 * envd reads and writes files as root, truncates an upload's target as soon as the headers arrive,
 * and may go on writing after the connection is gone. So upload each attempt to a fresh name, and
 * let a script (script.h) move it into place.
 *
 * Functions that take a retry make one attempt, and return -EAGAIN if another may help.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/net/link.h>

/* All strings are copied. All but the URL may be NULL. */
struct envd_config {
	const char *url; /* May have a path prefix. */
	const char *token;
	const char *sandbox_id;
	const char *user; /* NULL: the template's. */
	double outage;
	bool no_proxy; /* For a server of our own on this machine. */
};

/* Read-only once made. */
struct envd {
	char *url; /* Without a final slash. */
	char *token, *sandbox_id, *user;
	struct link *link;
	atomic_ullong scripts_run;

	/* Private: what every request says, ending with NULL. */
	char *headers[5];
	atomic_bool wants_forms; /* It is older than 0.5.7, and has refused a raw upload. */
};

/* Sends nothing. Fails if a value cannot stand in a URL or a header. */
int envd_new(struct call *call, const struct envd_config *config, struct envd **out);
/* Accepts NULL. */
void envd_free(struct envd *envd);

/* retry_perform(), for a request whose URL is relative to envd's, with envd's headers added. */
int envd_perform(struct retry *retry, struct envd *envd, const struct http_request *request,
		 struct http_response *response);

/* The errno and sentence for a reply whose status is not a success. */
int envd_failure(struct call *call, const struct http_response *response);

struct envd_range {
	const char *path;
	char *buffer;
	uint64_t offset;
	size_t length;
	/* Optional: runs whenever `filled` has grown. */
	void (*progress)(struct envd_range *range);
	/* Optional: gets the bytes in order, in the place of `buffer`. */
	int (*take)(void *context, const char *bytes, size_t length);
	void *context;

	/* Results. An attempt goes on from `filled`, which ends short only at the file's end. */
	size_t filled;
	uint64_t file_size;
	time_t modified; /* In whole seconds, or -1. */
};

int envd_download(struct retry *retry, struct envd *envd, struct envd_range *range);

/* Makes the path's parents too. Uses the body, body_length, read and context of `source`, whose
 * read() may be asked to start again. -EINVAL if the server will not write to that kind of file. */
int envd_upload(struct retry *retry, struct envd *envd, const char *path,
		const struct http_request *source);
/* The same, gzipped as it goes, if the server can take that. The body must come from read().
 * *sent is what has gone over the link. */
int envd_upload_packed(struct retry *retry, struct envd *envd, const char *path,
		       const struct http_request *source, size_t *sent);
