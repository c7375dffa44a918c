/* The account's settings, and requests to its control plane. The key goes to the API alone.
 * Threads: call from any thread. */
#pragma once

#include <e2bfs/base/json.h>
#include <e2bfs/e2b/settings.h>
#include <e2bfs/net/link.h>

/* No request is still running after this many seconds: the server ends one after 70. */
#define API_LONGEST_REQUEST 75.0

struct api;

/* Reads the E2B_* variables and the config file, and sends nothing. -ENOKEY, with a sentence that
 * says how to give one, if there is no key. */
int api_new(struct call *call, double outage, struct api **out);
/* Accepts NULL. */
void api_free(struct api *api);

const struct settings *api_settings(const struct api *api);
/* Unix time by the server's clock, which is the one that ends sandboxes. */
double api_now(const struct api *api);

struct api_request {
	const char *method;
	const char *path;  /* Already encoded, and with its query if any. */
	json_object *body; /* Optional, borrowed. */
	/* Running it twice would do harm: it is repeated only if it cannot have run. */
	bool once;
	const char *idempotency_key; /* Optional. */
	bool idempotent;             /* Like a GET, it is worth a few tries after a 500. */
	/* The server may work on it silently, for up to API_LONGEST_REQUEST. Implied by `once`. */
	bool slow;
	bool see_through; /* Slow too. See struct http_request. */
};

struct api_reply {
	int status;        /* Also after a failure; 0 if there was no reply. */
	json_object *body; /* NULL if it was empty or not JSON. */
	char *next_token;  /* Of the next page, or NULL. */
	/* The request failed, but the server may have acted on it, or may yet. */
	bool in_doubt;
};

#define AUTO_API_REPLY AUTO(api_reply_free) struct api_reply
void api_reply_free(struct api_reply *reply);

/* Waits out rate limits and outages. A status other than 2xx is an errno (401 and 403 EACCES, 404
 * ENOENT, 400 EINVAL, 409 EBUSY, a quota EDQUOT) with the server's message in the sentence.
 * *reply must be zero or hold an earlier reply; the caller frees it in any case. */
int api_call(struct call *call, struct api *api, const struct api_request *request,
	     struct api_reply *reply);

/* Visits every entry of a list that comes in pages. `path` ends with ? or &, and entries are
 * borrowed. The caller frees *page, which tells of the last reply, in any case. */
int api_list(struct call *call, struct api *api, const char *path, struct api_reply *page,
	     void (*visit)(void *context, json_object *entry), void *context);

/* Whether this is how some server answers a route that it lacks. None of those has had an effect.
 */
bool api_may_lack_route(const struct api_reply *reply);
/* Whether it surely is: the reply is about no sandbox or template. A wrong path prefix, or a proxy,
 * gives the same. */
bool api_lacks_route(const struct api_reply *reply);
/* Fails with the sentence for a server that lacks what every one has. */
int api_wrong_address(struct call *call);
