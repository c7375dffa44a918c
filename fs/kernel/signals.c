#include "signals.h"

#include <signal.h>

#include <e2bfs/base/alloc.h>

static const int endings[] = { SIGHUP, SIGINT, SIGTERM };

static struct {
	struct fuse_session *session;
	atomic_bool *stopping;
	atomic_uint postponing;
	atomic_int caught;
} shared;

static void on_signal(int number)
{
	shared.caught = number;
	*shared.stopping = true;
	if (!shared.postponing)
		fuse_session_exit(shared.session);
}

/* Without SA_RESTART, since the loop wakes by being interrupted. */
static void replace_handlers(void (*old)(int), void (*new)(int))
{
	for (size_t i = 0; i < COUNT_OF(endings); i++) {
		struct sigaction present;
		if (sigaction(endings[i], NULL, &present) == 0 && present.sa_handler == old)
			sigaction(endings[i], &(struct sigaction){ .sa_handler = new }, NULL);
	}
}

void signals_catch(struct fuse_session *session, atomic_bool *stopping)
{
	shared.session = session;
	shared.stopping = stopping;
	replace_handlers(SIG_DFL, on_signal);
}

void signals_restore(void)
{
	replace_handlers(on_signal, SIG_DFL);
}

bool signals_caught(void)
{
	return shared.caught;
}

bool signals_postpone(void)
{
	if (shared.caught)
		return false;

	shared.postponing++;
	if (!shared.caught)
		return true;
	signals_resume(); /* The signal came just now, and may have been put off. */
	return false;
}

void signals_resume(void)
{
	if (--shared.postponing == 0 && shared.caught)
		kill(getpid(), shared.caught);
}
