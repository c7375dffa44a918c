#include <e2bfs/channel/gauge.h>

#include <sys/param.h>

#include <e2bfs/base/thread.h>

#define UNKNOWN_LATENCY 0.1
#define GUESSED_WINDOW 262144.0 /* Bytes in each round trip. */
#define SHORTEST_SAMPLE (32UL << 10)
#define FADING 0.75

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

	if (gauge->transfers)
		gauge->clock += (now - gauge->clock_read) / gauge->transfers;
	gauge->clock_read = now;
	return gauge->clock;
}

struct timing gauge_begin(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	double clock = read_clock(gauge);

	gauge->transfers++;
	return (struct timing){ gauge->clock_read, clock };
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
	double own = read_clock(gauge) - timing.clock;

	gauge->transfers--;
	if (moved < SHORTEST_SAMPLE || own <= 0)
		return;

	/* The link was idle for a round trip, but only as far as this transfer was alone. */
	double share = own / (gauge->clock_read - timing.began);
	double busy = MAX(own - gauge->latency * share * share, own / 8);
	/* If packing set the pace, the link may be much faster, and a near one is worth a try. */
	if (own < 1.5 * (double)packed / PACKING_RATE)
		busy = MIN(busy, (double)moved / MAX(rate(gauge), guessed_rate(gauge)));
	add_sample(gauge, (double)moved, busy);
}

double gauge_rate(struct gauge *gauge)
{
	LOCKED(&gauge->lock);
	return rate(gauge);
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
