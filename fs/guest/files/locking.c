#include "locking.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>

#include <e2bfs/base/thread.h>

#include "descriptor.h"

/* Only a signal ends a wait, and asking now and then instead would starve beside those who wait. */
#define NUDGE SIGURG
#define NUDGE_NANOSECONDS 50000000

static const int flock_operations[STRENGTHS] = { LOCK_UN, LOCK_SH, LOCK_EX };
static const short range_types[STRENGTHS] = { F_UNLCK, F_RDLCK, F_WRLCK };

static struct flock describe(struct lock_range range)
{
	return (struct flock){
		.l_type = range_types[range.strength],
		.l_start = range.first,
		.l_len = range.last == INT64_MAX ? 0 : range.last - range.first + 1,
	};
}

static int set_lock(int fd, bool is_flock, struct lock_range range, bool waits)
{
	struct flock lock = describe(range);

	if (is_flock)
		return or_errno(
			flock(fd, flock_operations[range.strength] | (waits ? 0 : LOCK_NB)));

	int r = or_errno(fcntl(fd, waits ? F_OFD_SETLKW : F_OFD_SETLK, &lock));
	return r == -EACCES ? -EWOULDBLOCK : r;
}

int kernel_lock(int fd, bool is_flock, struct lock_range range)
{
	return set_lock(fd, is_flock, range, false);
}

static void be_nudged(int number)
{
}

int kernel_lock_waiting(struct call *call, int fd, bool is_flock, struct lock_range range,
			double seconds)
{
	const struct timespec interval = { .tv_nsec = NUDGE_NANOSECONDS };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = NUDGE };
	double deadline = monotonic_now() + seconds;
	sigset_t nudge, mask;
	timer_t timer;

	int r = kernel_lock(fd, is_flock, range);
	if (r != -EWOULDBLOCK)
		return r;

	event._sigev_un._tid = gettid();
	if (timer_create(CLOCK_MONOTONIC, &event, &timer) < 0) {
		call_sleep(call, CALL_POLL_INTERVAL);
		return r;
	}
	sigaction(NUDGE, &(struct sigaction){ .sa_handler = be_nudged }, NULL);
	sigemptyset(&nudge);
	sigaddset(&nudge, NUDGE);
	pthread_sigmask(SIG_UNBLOCK, &nudge, &mask);
	timer_settime(timer, 0, &(struct itimerspec){ interval, interval }, NULL);

	do
		r = set_lock(fd, is_flock, range, true);
	while (r == -EINTR && call_check(call) == 0 && monotonic_now() < deadline);

	timer_delete(timer);
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	return r == -EINTR ? -EWOULDBLOCK : r;
}

int kernel_lock_test(int fd, struct lock_range *range)
{
	struct flock lock = describe(*range);

	if (fcntl(fd, F_OFD_GETLK, &lock) < 0)
		return -errno;

	*range = WHOLE_FILE(STRENGTH_NONE);
	if (lock.l_type == F_UNLCK)
		return 0;
	range->strength = lock.l_type == F_RDLCK ? STRENGTH_SHARED : STRENGTH_EXCLUSIVE;
	range->first = lock.l_start;
	if (lock.l_len)
		range->last = lock.l_start + (lock.l_len - 1);
	return 0;
}

bool is_locked(int fd)
{
	struct lock_range obstacle = WHOLE_FILE(STRENGTH_EXCLUSIVE);

	if (kernel_lock_test(fd, &obstacle) == 0 && obstacle.strength != STRENGTH_NONE)
		return true;

	/* flock has no test but taking it. */
	int r = kernel_lock(fd, true, WHOLE_FILE(STRENGTH_EXCLUSIVE));
	if (r == 0)
		kernel_lock(fd, true, WHOLE_FILE(STRENGTH_NONE));
	return r == -EWOULDBLOCK;
}
