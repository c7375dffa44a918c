/* e2bctl forward. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include <e2bfs/base/log.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "job.h"
#include "relay.h"

#define MOST_FORWARDS 64
#define LOOK_INTERVAL 1.0 /* Seconds. */

struct forward {
	uint16_t local, remote;
};

struct visitor {
	int socket;
	char *path;
	unsigned port;
};

static bool parse_port(const char *text, uint64_t least, uint16_t *out)
{
	uint64_t number;

	if (!parse_u64(text, &number) || number < least || number > UINT16_MAX)
		return false;
	*out = (uint16_t)number;
	return true;
}

static bool parse_forward(const char *text, struct forward *forward)
{
	const char *colon = strchr(text, ':');
	AUTO_FREE char *local = xstrndup(text, strcspn(text, ":"));

	return parse_port(local, 0, &forward->local) &&
	       parse_port(colon ? colon + 1 : text, 1, &forward->remote);
}

static int explain_listening(struct call *call, int error, const struct forward *forward)
{
	if (error == EADDRINUSE)
		return fail(
			call, -error,
			"port %u is busy on this machine: give another, as in LOCAL:%u, or 0:%u "
			"for any",
			forward->local, forward->remote, forward->remote);
	if (error == EACCES)
		return fail(call, -error,
			    "you may not listen on port %u: give one above 1023, as in LOCAL:%u",
			    forward->local, forward->remote);
	return fail(call, -error, "cannot listen on port %u: %s", forward->local, strerror(error));
}

/* Fills in the local port, if that was left open. */
static int listen_on_loopback(struct call *call, struct forward *forward)
{
	struct sockaddr_in address = { AF_INET, htons(forward->local), { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) < 0) {
		int r = explain_listening(call, errno, forward);
		closep(&fd);
		return r;
	}
	forward->local = ntohs(address.sin_port);
	return fd;
}

static const char *reason_for(int error)
{
	switch (error) {
	case ECONNREFUSED:
		return "nothing listens there, so start the server";
	case EHOSTDOWN:
		return "the sandbox is paused, so resume it";
	case EMFILE:
		return "there are too many connections";
	default:
		return cause_of(-error);
	}
}

static void serve_visitor(void *context)
{
	AUTO_FREE struct visitor *visitor = context;
	AUTO_FREE char *path = visitor->path;
	AUTO_CLOSE int socket = visitor->socket;
	AUTO_CLOSE int port = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);

	if (port < 0)
		log_error("cannot reach port %u of the sandbox: %s", visitor->port,
			  reason_for(errno));
	/* So that the visitor does not take what it has got for all that there was. */
	if (port < 0 || relay(socket, port) < 0)
		setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
}

static void admit(struct workers *workers, int listener, const char *ports, unsigned port)
{
	int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (socket < 0 && errno == EMFILE)
		call_sleep(&(struct call){ 0 }, CALL_POLL_INTERVAL);
	if (socket < 0)
		return;

	struct visitor *visitor = NEW(struct visitor);
	*visitor = (struct visitor){ socket, xasprintf("%s/%u", ports, port), port };
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	workers_run(workers, serve_visitor, visitor);
}

static int check_ports(struct call *call, const char *ports)
{
	if (access(ports, F_OK) == 0)
		return 0;
	if (errno == ENOENT)
		return fail(call, -ENOENT,
			    "there is no %s: in an account's mount, change to sandboxes/ID first",
			    ports);
	return fail(call, -errno, "cannot use %s: %s", ports, reason_for(errno));
}

/* It holds nothing of the mount between connections, and so never keeps that from ending. */
static _Noreturn void serve(const char *mountpoint, const char *ports,
			    const struct forward *forwards, struct pollfd *listeners, size_t count)
{
	struct workers *workers = workers_new();

	for (;;) {
		if (poll(listeners, count, (int)(LOOK_INTERVAL * 1000)) == 0 &&
		    !is_e2bfs_mount(mountpoint)) {
			log_error("%s is no longer mounted", mountpoint);
			_exit(EXIT_FAILURE);
		}
		for (size_t i = 0; i < count; i++)
			if (listeners[i].revents)
				admit(workers, listeners[i].fd, ports, forwards[i].remote);
	}
}

int command_forward(struct call *call, const char *mountpoint, int argc, char **argv)
{
	struct forward forwards[MOST_FORWARDS];
	struct pollfd listeners[MOST_FORWARDS];
	size_t count = argc - 1;

	if (count == 0)
		return usage_error();
	if (count > MOST_FORWARDS)
		return fail(call, -E2BIG, "give %d ports at most", MOST_FORWARDS);
	for (size_t i = 0; i < count; i++) {
		if (!parse_forward(argv[i + 1], &forwards[i])) {
			log_error("\"%s\" is not PORT or LOCAL:PORT, with numbers up to 65535",
				  argv[i + 1]);
			return EXIT_USAGE;
		}
	}

	AUTO_FREE char *sandbox = sandbox_around(mountpoint);
	AUTO_FREE char *ports = xasprintf("%s/ports", sandbox);
	int r = check_ports(call, ports);
	for (size_t i = 0; i < count && r >= 0; i++) {
		r = listen_on_loopback(call, &forwards[i]);
		listeners[i] = (struct pollfd){ r, POLLIN };
	}
	if (r < 0)
		return r;
	if (chdir("/") < 0)
		return fail(call, -errno, "cannot leave the working directory: %m");

	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; i < count; i++)
		printf("127.0.0.1:%u leads to port %u of the sandbox\n", forwards[i].local,
		       forwards[i].remote);
	fflush(stdout);
	serve(mountpoint, ports, forwards, listeners, count);
}
