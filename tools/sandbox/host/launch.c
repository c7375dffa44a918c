#include "launch.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#include "bubblewrap.h"
#include "scratch.h"

/* After SIGKILL, the inner half of an earlier run holds the port for a moment longer. */
#define PORT_PATIENCE 1.0

static int check_home(struct call *call, const char *home)
{
	struct stat st;

	if (stat(home, &st) < 0)
		return fail(call, -errno,
			    "cannot use %s as the home (%m); create it, or give another --home",
			    home);
	if (!S_ISDIR(st.st_mode))
		return fail(call, -ENOTDIR, "%s is not a directory; give one with --home", home);
	return 0;
}

static int listen_on_loopback(struct call *call, int listener, uint16_t *port)
{
	struct sockaddr_in address = {
		.sin_family = AF_INET,
		.sin_port = htons(*port),
		.sin_addr.s_addr = htonl(INADDR_LOOPBACK),
	};
	socklen_t size = sizeof(address);
	double give_up = monotonic_now() + PORT_PATIENCE;

	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	while (bind(listener, (struct sockaddr *)&address, size) < 0 ||
	       listen(listener, SOMAXCONN) < 0) {
		if (errno != EADDRINUSE || monotonic_now() > give_up)
			return fail(call, -errno,
				    "cannot listen on port %u (%m); choose another with --port, or "
				    "0 for a free one",
				    *port);
		call_sleep(call, 0.01);
	}
	if (getsockname(listener, (struct sockaddr *)&address, &size) < 0)
		return fail(call, -errno, "cannot tell which port is in use: %m");
	*port = ntohs(address.sin_port);
	return 0;
}

static int catch_stop_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int wait_for_end(struct call *call, const struct bubblewrap *sandbox, int signals,
			bool with_stdin)
{
	enum {
		SIGNALS,
		INPUT,
		ERRORS
	};
	struct pollfd watched[] = {
		[SIGNALS] = { signals, POLLIN },
		[INPUT] = { with_stdin ? STDIN_FILENO : -1, POLLIN },
		[ERRORS] = { sandbox->errors, POLLIN },
	};
	char bytes[4096];

	for (;;) {
		if (poll(watched, COUNT_OF(watched), -1) < 0)
			continue;
		if (watched[SIGNALS].revents)
			return 0;
		if (watched[INPUT].revents && read(STDIN_FILENO, bytes, sizeof(bytes)) <= 0)
			return 0;
		if (!watched[ERRORS].revents)
			continue;

		ssize_t length = read(sandbox->errors, bytes, sizeof(bytes));
		if (length <= 0)
			return fail(call, -ESRCH,
				    "the sandbox was killed or crashed; start it again");
		write_all(STDERR_FILENO, bytes, (size_t)length);
	}
}

/* If the caller closed one, a socket of ours would get its number and be mistaken for it. */
static void fill_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", O_RDWR);
}

int launch(struct call *call, struct options *options)
{
	fill_standard_descriptors();
	AUTO_CLOSE int signals = catch_stop_signals();
	AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (signals < 0 || listener < 0)
		return fail(call, -errno, "cannot open a socket: %m");

	int r = check_home(call, options->home);
	if (r < 0)
		return r;
	r = listen_on_loopback(call, listener, &options->port);
	if (r < 0)
		return r;
	options->settings.listener = listener;

	AUTO(scratch_close) struct scratch scratch = { .lock = -1 };
	r = scratch_open(call, options->scratch, &scratch);
	if (r < 0)
		return r;

	AUTO(bubblewrap_stop) struct bubblewrap sandbox = { .control = -1, .errors = -1 };
	r = bubblewrap_start(call, options, scratch.path, &sandbox);
	if (r < 0)
		return r;

	printf("listening on http://127.0.0.1:%u%s\n", options->port,
	       options->settings.dormice ? DORMICE_PREFIX : "");
	fflush(stdout);
	scratch_sweep();
	return wait_for_end(call, &sandbox, signals, options->exit_with_stdin);
}
