#include "init.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <e2bfs/base/localfs.h>

#include "account.h"
#include "http.h"
#include "routes.h"
#include "spawn.h"

/* One that the caller left open could lead a command out of the sandbox. */
static void close_other_descriptors(int one, int other)
{
	int last = one > other ? one : other;

	for (int fd = STDERR_FILENO + 1; fd < last; fd++)
		if (fd != one && fd != other)
			close(fd);
	closefrom(last + 1);
}

/* Bubblewrap has no option for this, and its mount namespace may not be ours to change. */
static int forbid_execution(struct call *call, unsigned places)
{
	struct mount_attr noexec = { .attr_set = MOUNT_ATTR_NOEXEC };

	if (places && unshare(CLONE_NEWNS) < 0)
		return fail(call, -errno, "--noexec cannot have a mount namespace: %m");
	for (size_t i = 0; i < COUNT_OF(writable_places); i++)
		if ((places & (1U << i)) && mount_setattr(-1, writable_places[i], AT_RECURSIVE,
							  &noexec, sizeof(noexec)) < 0)
			return fail(call, -errno, "cannot make %s noexec: %m", writable_places[i]);
	return 0;
}

static int catch_child_signals(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sigdelset(&signals, SIGPIPE);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* Orphans become children of this thread. Commands are children of the threads that watch them,
 * and are left to those. */
static void reap_orphans_until_closed(int control, int signals)
{
	struct pollfd watched[] = { { control, POLLIN }, { signals, POLLIN } };
	struct signalfd_siginfo info;

	while (!watched[0].revents) {
		if (poll(watched, COUNT_OF(watched), -1) <= 0 || !watched[1].revents)
			continue;
		if (read(signals, &info, sizeof(info)) > 0)
			while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0)
				;
	}
}

int init_run(struct call *call, int control)
{
	static struct server server;

	if (getpid() != 1 || recv(control, &server.settings, sizeof(server.settings),
				  MSG_WAITALL) != sizeof(server.settings))
		return fail(call, -EINVAL,
			    INSIDE_ARGUMENT " is for e2bfs-sandbox's own use; see --help");

	close_other_descriptors(control, server.settings.listener);
	umask(022);
	int r = forbid_execution(call, server.settings.noexec);
	if (r == 0)
		r = accounts_prepare(call, &server.settings);
	if (r < 0)
		return r;
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_NAME, "e2bfs-sandbox");
	spawn_prepare();

	AUTO_CLOSE int signals = catch_child_signals();
	server.workers = workers_new();
	server.handle = routes_handle;
	if (signals < 0 || http_serve(&server) < 0)
		return fail(call, -EIO,
			    "cannot start the HTTP server; see ulimit -u and ulimit -n");

	r = write_all(control, "", 1);
	if (r == 0)
		reap_orphans_until_closed(control, signals);
	return r;
}
