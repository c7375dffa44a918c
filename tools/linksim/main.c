/* e2bfs-linksim: a TCP proxy that makes loopback behave like a slow, distant or broken link. */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <json.h>
#include <malloc.h>
#include <math.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "connection.h"
#include "control.h"

static const char USAGE[] =
	"usage: e2bfs-linksim [ADDRESS:]PORT [KEY=VALUE...]\n"
	"\n"
	"Listens on a free loopback port and forwards to PORT, until standard input ends. Prints\n"
	"a line of JSON with the port and the counters at the start, and after each command:\n"
	"\n"
	"  set KEY=VALUE...     as on the command line; 0 turns a setting off\n"
	"    rtt=SECONDS          round trip time; a new connection pays one more\n"
	"    rate=BYTES           a second in each direction, shared by all connections\n"
	"    window=BYTES         in flight on one connection (4194304)\n"
	"    cut_every=SECONDS    reset all connections this often\n"
	"    max_age=SECONDS      reset a connection at this age\n"
	"    request_cap=SECONDS  reset a connection whose HTTP request lasts this long\n"
	"    silent=1             move nothing, until silent=0\n"
	"    refuse=1             refuse new connections\n"
	"    seed=NUMBER          for probability=\n"
	"  cut                  reset all connections now\n"
	"  strand               make the present connections silent for good\n"
	"  inject KEY=VALUE...  answer HTTP/1.1 requests in the server's place\n"
	"    status=CODE|cut      such as 429, 502 or 507; cut resets the connection\n"
	"    when=before|after    the server has run the request\n"
	"    method=NAME path=TEXT skip=N every=N count=N probability=P retry_after=SECONDS\n"
	"  clear                forget what was to be injected\n"
	"  counters             change nothing\n";

enum {
	MAX_CONNECTIONS = 4096,
	EXIT_USAGE = 2
};
enum {
	POLL_COMMANDS,
	POLL_LISTENER,
	POLL_CONNECTIONS
};

struct proxy {
	struct link link;
	struct sockaddr_in server, own;
	int listener; /* -1 while refusing. */
	size_t next_turn[DIRECTIONS];
	char commands[4096];
	size_t commands_length;
	struct pollfd fds[POLL_CONNECTIONS + DIRECTIONS * MAX_CONNECTIONS];
};

static double monotonic_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void set_option(int fd, int level, int name, int value)
{
	if (setsockopt(fd, level, name, &value, sizeof(value)) < 0)
		err(EXIT_FAILURE, "setting socket option %d", name);
}

static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		err(EXIT_FAILURE, "making a socket");
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return fd;
}

/* Fills in the port, if there was none. */
static int bound_socket(struct sockaddr_in *address)
{
	socklen_t size = sizeof(*address);
	int fd = new_socket();

	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, address, size) < 0 || getsockname(fd, address, &size) < 0)
		err(EXIT_FAILURE, "binding a loopback port");
	return fd;
}

/* Loopback's buffers hold megabytes. On a slow link they would swallow a whole upload at once,
 * and hide its progress from the client for longer than any real network does. */
static bool needs_small_buffers(const struct link *link)
{
	return link->settings.rate > 0 && link->settings.rate < 10e6;
}

static void update_listener(struct proxy *proxy)
{
	if (proxy->link.settings.refuse > 0) {
		if (proxy->listener >= 0)
			close(proxy->listener);
		proxy->listener = -1;
		return;
	}
	if (proxy->listener < 0) {
		proxy->listener = bound_socket(&proxy->own);
		if (listen(proxy->listener, SOMAXCONN) < 0)
			err(EXIT_FAILURE, "listening on a loopback port");
	}
	/* The client's send buffer is sized by the segment. */
	set_option(proxy->listener, IPPROTO_TCP, TCP_MAXSEG,
		   needs_small_buffers(&proxy->link) ? 1460 : 0);
}

static void accept_client(struct proxy *proxy)
{
	int client = accept4(proxy->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (client < 0)
		return;
	if (needs_small_buffers(&proxy->link))
		set_option(client, SOL_SOCKET, SO_RCVBUF, 32 * 1024);

	int server = new_socket();
	if (connect(server, &proxy->server, sizeof(proxy->server)) < 0 && errno != EINPROGRESS) {
		close(server);
		close(client);
		return;
	}
	connection_open(&proxy->link, client, server);
}

static void report(const struct proxy *proxy, const char *problem)
{
	const struct counters *counters = &proxy->link.counters;
	const struct {
		const char *name;
		int64_t value;
	} numbers[] = {
		{ "port", ntohs(proxy->own.sin_port) },
		{ "bytes_up", counters->bytes[UP] },
		{ "bytes_down", counters->bytes[DOWN] },
		{ "requests", counters->requests },
		{ "connections", counters->connections },
		{ "open", counters->open },
		{ "cuts", counters->cuts },
		{ "injected", counters->injected },
	};
	json_object *line = json_object_new_object();

	for (size_t i = 0; i < sizeof(numbers) / sizeof(numbers[0]); i++)
		json_object_object_add(line, numbers[i].name,
				       json_object_new_int64(numbers[i].value));
	if (problem)
		json_object_object_add(line, "error", json_object_new_string(problem));
	puts(json_object_to_json_string_ext(line, JSON_C_TO_STRING_PLAIN));
	fflush(stdout);
	json_object_put(line);
}

/* Returns false at the end of input. */
static bool read_commands(struct proxy *proxy)
{
	char *line = proxy->commands, *newline;
	ssize_t got = read(STDIN_FILENO, line + proxy->commands_length,
			   sizeof(proxy->commands) - proxy->commands_length);

	if (got <= 0)
		return false;

	const char *end = line + proxy->commands_length + got;
	for (; (newline = memchr(line, '\n', (size_t)(end - line))); line = newline + 1) {
		*newline = '\0';
		const char *problem = control_run(&proxy->link, line);
		update_listener(proxy);
		report(proxy, problem);
	}
	proxy->commands_length = (size_t)(end - line);
	if (proxy->commands_length == sizeof(proxy->commands))
		errx(EXIT_USAGE, "a command must be under %zu bytes", sizeof(proxy->commands));
	memmove(proxy->commands, line, proxy->commands_length);
	return true;
}

static struct pollfd *connection_fds(struct proxy *proxy, size_t index)
{
	return &proxy->fds[POLL_CONNECTIONS + DIRECTIONS * index];
}

static void wait_for_work(struct proxy *proxy)
{
	struct link *link = &proxy->link;
	double wake = INFINITY;
	size_t count = 0;

	link->now = monotonic_now();
	if (link->settings.cut_every > 0) {
		if (link->last_cut + link->settings.cut_every <= link->now) {
			connections_cut(link);
			link->last_cut = link->now;
		}
		wake = link->last_cut + link->settings.cut_every;
	}
	while (count < (size_t)link->counters.open)
		count += connection_prepare(link, count, connection_fds(proxy, count), &wake);

	proxy->fds[POLL_COMMANDS] = (struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN };
	proxy->fds[POLL_LISTENER] = (struct pollfd){
		.fd = count < link->capacity ? proxy->listener : -1,
		.events = POLLIN,
	};

	double left = wake - monotonic_now(), seconds = MIN(MAX(left, 0), 3600);
	struct timespec timeout = { .tv_sec = (time_t)seconds };
	timeout.tv_nsec = (long)((seconds - (double)timeout.tv_sec) * 1e9);
	if (ppoll(proxy->fds, POLL_CONNECTIONS + DIRECTIONS * count, &timeout, NULL) < 0 &&
	    errno != EINTR)
		err(EXIT_FAILURE, "waiting for connections");
	link->now = monotonic_now();
}

/* Round robin: the first connection to miss its turn is the first to be asked next time. */
static void take_turns(struct proxy *proxy, enum direction direction)
{
	size_t count = (size_t)proxy->link.counters.open, first = proxy->next_turn[direction];

	for (size_t i = 0; i < count; i++) {
		size_t index = (first + i) % count;

		if (connection_receive(proxy->link.connections[index], direction,
				       connection_fds(proxy, index)))
			proxy->next_turn[direction] = index + 1;
	}
}

static void parse_server(char *text, struct sockaddr_in *server)
{
	char *colon = strchr(text, ':'), *end;
	long port = strtol(colon ? colon + 1 : text, &end, 10);

	if (*end || port < 1 || port > UINT16_MAX)
		errx(EXIT_USAGE, "'%s' has no port from 1 to 65535 (see --help)", text);
	server->sin_port = htons((uint16_t)port);
	if (!colon)
		return;
	*colon = '\0';
	if (inet_pton(AF_INET, text, &server->sin_addr) != 1)
		errx(EXIT_USAGE, "'%s' is not an IPv4 address, such as 127.0.0.1", text);
}

/* Returns how many connections there are descriptors for. */
static size_t raise_descriptor_limit(void)
{
	enum {
		SPARE = 8
	};
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
		err(EXIT_FAILURE, "reading the limit on open files");
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
	return MIN(MAX_CONNECTIONS, limit.rlim_cur / DIRECTIONS - SPARE);
}

int main(int argc, char **argv)
{
	static struct connection *connections[MAX_CONNECTIONS];
	static struct proxy proxy = {
		.link = { .settings.window = 4 << 20, .connections = connections },
		.listener = -1,
	};

	if (argc < 2 || strcmp(argv[1], "--help") == 0) {
		fputs(USAGE, argc < 2 ? stderr : stdout);
		return argc < 2 ? EXIT_USAGE : EXIT_SUCCESS;
	}
	proxy.own.sin_family = AF_INET;
	proxy.own.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	proxy.server = proxy.own;
	parse_server(argv[1], &proxy.server);
	proxy.link.now = monotonic_now();
	for (int i = 2; i < argc; i++) {
		const char *problem = control_set(&proxy.link, argv[i]);
		if (problem)
			errx(EXIT_USAGE, "%s", problem);
	}

	proxy.link.capacity = raise_descriptor_limit();
	/* Reuse the segments' memory: faulting it in anew would cost more than the copying. */
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);

	bound_socket(&proxy.own); /* Never closed: it keeps the port ours while we refuse. */
	update_listener(&proxy);
	report(&proxy, NULL);

	do {
		wait_for_work(&proxy);
		take_turns(&proxy, UP);
		take_turns(&proxy, DOWN);
		if (proxy.fds[POLL_LISTENER].revents)
			accept_client(&proxy);
	} while (!proxy.fds[POLL_COMMANDS].revents || read_commands(&proxy));
	return EXIT_SUCCESS;
}
