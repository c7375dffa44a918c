#include <e2bfs/base/call.h>

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/thread.h>

#define REPLY_SLOTS 1024

static atomic_uint replies[REPLY_SLOTS];

void call_explain(struct call *call, const char *format, ...)
{
	char sentence[sizeof(call->why)] = "";
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(sentence, sizeof(sentence), format, arguments);
	va_end(arguments);
	memcpy(call->why, sentence, sizeof(sentence));
}

const char *call_cause(const struct call *call, int error)
{
	return call->why[0] ? call->why : strerror(-error);
}

void call_cancel(struct call *call)
{
	call->cancelled = true;
}

void call_begin_reply(struct call *call)
{
	if (call->pid <= 0 || call->replying)
		return;
	call->replying = true;
	replies[call->pid % REPLY_SLOTS]++;
}

void call_end_reply(struct call *call)
{
	if (call->replying)
		replies[call->pid % REPLY_SLOTS]--;
	call->replying = false;
}

bool reply_is_on_its_way(pid_t thread)
{
	return thread > 0 && replies[thread % REPLY_SLOTS] > 0;
}

int call_check(struct call *call)
{
	if (call->cancelled || (call->stop && *call->stop))
		return -ECANCELED;
	return call->abandoned && call->abandoned(call) ? -EINTR : 0;
}

int call_wait(struct call *call, pthread_cond_t *cond, pthread_mutex_t *mutex)
{
	cond_wait_for(cond, mutex, CALL_POLL_INTERVAL);
	return call_check(call);
}

int call_sleep(struct call *call, double seconds)
{
	double end = monotonic_now() + seconds;

	for (;;) {
		int r = call_check(call);
		double left = end - monotonic_now();
		if (r < 0 || left <= 0)
			return r;
		poll(NULL, 0, (int)(MIN(left, CALL_POLL_INTERVAL) * 1000) + 1);
	}
}
