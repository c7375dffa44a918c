/* The way to one server, and the policy for when it fails.
 *
 *	struct retry retry = retry_begin(call, link);
 *	do
 *		r = retry_perform(&retry, &request, &response);
 *	while (retry_again(&retry, &r));
 *
 * -EAGAIN means "try again": retry_again() backs off and says so, until the work has made no
 * progress for the outage limit. It then gives -EHOSTUNREACH. If nothing else got through either,
 * the link is down: calls fail at once, until a probe in the background is answered.
 *
 * Threads: call from any thread; a retry belongs to its call's. The link's lock is taken last. */
#pragma once

#include <e2bfs/net/http.h>

struct link;

enum link_state {
	LINK_UP,
	LINK_RETRYING,
	LINK_DOWN,
	LINK_BLOCKED,
};

struct link_stats {
	enum link_state state;
	uint64_t requests, retries, bytes_sent, bytes_received;
	double last_break; /* When an exchange last came to -EAGAIN, by monotonic_now(), or 0. */
	char last_failure[256]; /* Empty while the link is up. */
};

struct link_config {
	double outage; /* Seconds, or INFINITY. */
	bool no_proxy;
	/* Optional, and copied. Without something to probe, the link never counts as down. */
	const char *probe_url;
	const char *const *probe_headers;
};

/* Holds no connection or thread until it is used. */
struct link *link_new(const struct link_config *config);
/* Accepts NULL. No retry may be under way. */
void link_free(struct link *link);
struct link_stats link_stats(struct link *link);

/* For waiting only while bytes move. Set the first two fields; a NULL link is silent. */
struct link_watch {
	struct link *link;
	enum link_bytes {
		LINK_EITHER_WAY,
		LINK_RECEIVED,  /* A proxy's refusals too. */
		LINK_ANSWERED,  /* Received, while requests succeed. */
		LINK_DELIVERED, /* Sent, while requests succeed. */
	} counts;

	/* Private. */
	uint64_t bytes;
	double last_movement;
};

/* Seconds since such a byte moved, the link was held, or this was first asked. Takes no lock, so
 * a call's abandoned() may ask. */
double link_silence(struct link_watch *watch);

/* diagnose() runs before every repeated attempt and every probe, on that thread and with no lock
 * held, so that it can link_block() a sandbox that a request would wake. */
void link_set_diagnosis(struct link *link, void (*diagnose)(struct call *call, void *context),
			void *context);

/* guard() runs in the same way before every request, first attempts too. It may link_block() or
 * link_hold(), or put the request off with -EAGAIN. */
void link_set_guard(struct link *link, int (*guard)(struct call *call, void *context),
		    void *context);

/* From now on requests fail at once, with this negative errno and sentence, and none is sent. */
void link_block(struct link *link, int error, const char *sentence);
void link_unblock(struct link *link);
/* While exempts() is true, a block lets requests as far as the guard, which can then lift it. It is
 * asked with the link's lock held, and must take none. */
void link_set_exemption(struct link *link, bool (*exempts)(void *context), void *context);

/* For an absence that is known to end. Until the release, requests wait, even if the link is
 * blocked, and that time counts as no outage. The sentence, for link_stats(), is borrowed. */
void link_hold(struct link *link, const char *sentence);
void link_release(struct link *link);

/* What a request would fail with at once, or 0. Sends nothing. */
int link_check(struct call *call, struct link *link);

struct retry {
	struct call *call;
	struct link *link;
	unsigned failures; /* In all. */
	bool may_have_run; /* Some attempt so far may have reached the server. */

	/* Private. */
	unsigned failures_in_a_row, stalls;
	double last_progress, server_delay;
};

struct retry retry_begin(struct call *call, struct link *link);

/* http_perform(), except that the statuses with which a proxy says "later" (408, 409, 429, 502,
 * 503, 504, and a 500 of the proxy's own) are -EAGAIN too, and may_have_run is false if it says
 * that the request got no further. The response is kept, so a caller that knows better can overrule
 * that. A request with no stall limit gets one that grows with each stall. */
int retry_perform(struct retry *retry, const struct http_request *request,
		  struct http_response *response);

/* Says that the work has advanced, though the attempt may yet fail: the outage clock and the
 * backoff start again. */
void retry_progress(struct retry *retry);

/* If *result is -EAGAIN, waits and returns true, or replaces it with the reason to stop. */
bool retry_again(struct retry *retry, int *result);
