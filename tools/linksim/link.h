/* The simulated link: what it is like, what goes wrong on it, and what has crossed it.
 * One thread does everything. Times are seconds on the monotonic clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum direction {
	UP,
	DOWN,
	DIRECTIONS
};

/* Zero turns a limit or a fault off, except for the window, which also bounds our memory. */
struct settings {
	double rtt;
	double rate;   /* Bytes a second each way, shared by all connections. */
	double window; /* Unacknowledged bytes each way on one connection. */
	double cut_every;
	double max_age;
	double request_cap;
	double silent;
	double refuse;
};

enum {
	STATUS_CUT = 0,
	MAX_INJECTIONS = 32
};

/* A rule that answers matching HTTP requests in the server's place. */
struct injection {
	int status;         /* Or STATUS_CUT, to break the connection instead. */
	bool after;         /* The server runs the request, and its reply is lost. */
	double retry_after; /* Negative for no such header. */
	double probability;
	double skip;  /* Matching requests still to let through. */
	double every; /* Then one in so many is answered. */
	double count; /* Requests still to answer. */
	char method[16];
	char path[256]; /* Found anywhere in the request's target. */
};

struct counters {
	int64_t bytes[DIRECTIONS];
	int64_t requests;
	int64_t connections;
	int64_t open;
	int64_t cuts;
	int64_t injected;
};

struct link {
	struct settings settings;
	struct injection injections[MAX_INJECTIONS];
	size_t injection_count;
	unsigned short random[3];
	struct counters counters;

	double now;
	double last_cut;
	double busy_until[DIRECTIONS]; /* When the last byte accepted will have left. */
	struct connection **connections;
	size_t capacity;
};

/* Brings *wake forward to `when`, if that is sooner. */
static inline void wake_by(double *wake, double when)
{
	if (when < *wake)
		*wake = when;
}
