#include <e2bfs/channel/pace.h>

#include <sys/param.h>

#define SMALLEST_REQUEST (16UL << 10)
#define FIRST_REQUEST (256UL << 10)
#define TARGET_SECONDS 1.0
#define FASTEST_GROWTH 16

static void set(struct pace *pace, size_t size)
{
	pace->size = MAX(MIN(size, LARGEST_REQUEST), SMALLEST_REQUEST) & ~(SMALLEST_REQUEST - 1);
}

void pace_init(struct pace *pace)
{
	pace->size = FIRST_REQUEST;
}

static size_t fitting(size_t bytes, double seconds)
{
	return (size_t)((double)bytes * MIN(TARGET_SECONDS / MAX(seconds, 1e-6), FASTEST_GROWTH));
}

void pace_allow(struct pace *pace, size_t bytes, double seconds)
{
	if (fitting(bytes, seconds) > pace->size)
		set(pace, fitting(bytes, seconds));
}

void pace_succeeded(struct pace *pace, size_t bytes, double seconds)
{
	/* A small request that was quick says nothing against large ones. */
	if (seconds > 2 * TARGET_SECONDS)
		set(pace, fitting(bytes, seconds));
	else
		pace_allow(pace, bytes, seconds);
}

void pace_failed(struct pace *pace, size_t bytes)
{
	/* Even a request far below the pace may be too long, if the link has just slowed down. */
	if (bytes > SMALLEST_REQUEST)
		set(pace, MIN(pace->size, bytes / 2));
}
