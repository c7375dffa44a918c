#include <e2bfs/channel/gauge.h>

#include <sys/param.h>

#include <e2bfs/base/thread.h>

#define UNKNOWN_LATENCY 0.1
#define GUESSED_WINDOW 262144.0 /* Bytes in each round trip. */
#define SHORTEST_SAMPLE (32UL << 10)
#define FADING 0.75
#define TELLING 0.25
#define LEAST_BUSY 0.125 /* Of a transfer's time, since round trips vary. */

/* Bytes a second that the slower of the two ends packs or unpacks. */
#define PACKING_RATE 250e6
#define LEAST_GAIN 3

void gauge_init(struct gauge *gauge)
{
	*gauge = (struct gauge){ .latency = UNKNOWN_LATENCY };
	pthread_mutex_init(&gauge->lock, NULL);
}

void gauge_note_exchange(struct gauge *gauge, double seconds)
{
	LOCKED(&gauge->lock);
	gauge->latency = MIN(gauge->latency, MAX(seconds, 1e-6));
}

static double read_clock(struct gauge *gauge)
{
	double now = monotonic_now();

	if (gauge->transfers && now > gauge->clock_read)
		gauge->clock += (now - gauge->clock_read) / gauge->transfers;
	gauge->clock_read = MAX(gauge->clock_read, now);
	return gauge->clock;
}

struct timing gauge_begin(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	struct timing timing = { monotonic_now(), read_clock(gauge) };

	/* A link that was idle stays so for a round trip. */
	if (gauge->transfers++ == 0)
		gauge->clock_read = timing.began + gauge->latency;
	return timing;
}

static double guessed_rate(const struct gauge *gauge)
{
	return GUESSED_WINDOW / gauge->latency;
}

static double rate(const struct gauge *gauge)
{
	return gauge->seconds > 0 ? gauge->bytes / gauge->seconds : guessed_rate(gauge);
}

static void add_sample(struct gauge *gauge, double bytes, double seconds)
{
	gauge->bytes = gauge->bytes * FADING + bytes;
	gauge->seconds = gauge->seconds * FADING + seconds;
}

void gauge_end(struct gauge *gauge, struct timing timing, size_t moved, size_t packed)
{
	LOCKED(&gauge->lock);
	double busy = read_clock(gauge) - timing.clock;
	double seconds = (monotonic_now() - timing.began) / gauge->transfers--;

	if (moved < SHORTEST_SAMPLE)
		return;
	busy = MAX(busy, seconds * LEAST_BUSY);
	/* If packing set the pace, the link may be much faster, and a near one is worth a try. */
	if (busy < 1.5 * (double)packed / PACKING_RATE)
		busy = MIN(busy, (double)moved / MAX(rate(gauge), guessed_rate(gauge)));
	/* One that is mostly a round trip shows only that the link is no slower. */
	if (busy >= gauge->latency * TELLING || (double)moved / busy > rate(gauge))
		add_sample(gauge, (double)moved, busy);
	gauge->has_measured |= busy >= gauge->latency;
}

double gauge_rate(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	return rate(gauge);
}

bool gauge_has_measured(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	return gauge->has_measured;
}

double gauge_latency(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	return gauge->latency;
}

size_t gauge_round_trip_bytes(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	return (size_t)(rate(gauge) * gauge->latency);
}

unsigned gauge_least_gain(struct gauge *gauge)
{
	double gain = 100 * gauge_rate(gauge) / PACKING_RATE;

	return gain < 100 ? MAX((unsigned)gain, LEAST_GAIN) : 0;
}
