/* How fast the link is in one direction, judged by the transfers that share it.
 * Threads: call from any thread. Its lock is taken last. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

/* All of it is private. */
struct gauge {
	pthread_mutex_t lock;
	unsigned transfers;
	/* This clock runs slower the more transfers there are, so each gets its share of the time.
	 */
	double clock, clock_read;
	double latency;
	double bytes, seconds; /* Sums in which the past fades. */
	bool has_measured;
};

struct timing {
	double began, clock;
};

void gauge_init(struct gauge *gauge);

/* Any exchange with the sandbox has taken that long. */
void gauge_note_exchange(struct gauge *gauge, double seconds);

/* Around a transfer. `moved` is 0 if it failed, and `packed` is how many bytes were packed on the
 * way to make those. */
struct timing gauge_begin(struct gauge *gauge);
void gauge_end(struct gauge *gauge, struct timing timing, size_t moved, size_t packed);

/* Bytes a second. Until there has been a transfer, it is the higher the nearer the sandbox is. */
double gauge_rate(struct gauge *gauge);
/* Whether a transfer has filled it for a round trip. Until then, the rate may be far too low. */
bool gauge_has_measured(struct gauge *gauge);
/* The shortest round trip so far, in seconds. */
double gauge_latency(struct gauge *gauge);
/* What the link could have moved during one round trip. */
size_t gauge_round_trip_bytes(struct gauge *gauge);
/* The percentage that packing must save to be worth its time, or 0 if none is enough. */
unsigned gauge_least_gain(struct gauge *gauge);
