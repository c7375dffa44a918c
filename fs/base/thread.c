#include <e2bfs/base/thread.h>

#define NANOSECONDS 1000000000L

double monotonic_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / NANOSECONDS;
}

struct timespec wall_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now;
}

void cond_wait_for(pthread_cond_t *cond, pthread_mutex_t *mutex, double seconds)
{
	double end = monotonic_now() + seconds;
	struct timespec until = { .tv_sec = (time_t)end };

	until.tv_nsec = (long)((end - (double)until.tv_sec) * NANOSECONDS);
	pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until);
}
