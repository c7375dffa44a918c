#include "server.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#include "attach.h"
#include "inbox.h"
#include "outbox.h"
#include "roll.h"

/* A command may take every process slot, and threads count among those. */
#define KEPT_THREADS 12
#define FEWEST_THREADS 6
#define LARGE_ALLOCATION (128 << 10)

/* Seconds of silence after which it leaves: with nothing to lose, and in any case. */
#define IDLE_LIFE 18.0
#define LONGEST_LIFE (24 * 3600.0)

struct server {
	struct premises premises;
	struct buf opening;
	struct workers *workers;
	struct stream *stream;
	struct outbox *outbox;
	struct dispatch *dispatch;
	struct roll *roll;
	struct inbox *inbox;

	double heard;
	/* Held by whoever looks into the inboxes, or removes them. */
	pthread_mutex_t inbox_lock;
};

/* A descriptor on its way to a worker. */
struct handover {
	struct server *server;
	int fd;
};

static void hand_to_worker(struct server *server, void (*task)(void *context), int fd)
{
	struct handover *handover = NEW(struct handover);

	*handover = (struct handover){ server, fd };
	workers_run(server->workers, task, handover);
}

static _Noreturn void say_goodbye(struct server *server, uint64_t id)
{
	pthread_mutex_lock(&server->inbox_lock);
	dispatch_goodbye(server->dispatch);
	for (size_t i = 0; i < MOST_MAILBOXES && server->premises.mailboxes[i]; i++)
		remove_tree(server->premises.mailboxes[i]);
	roll_acknowledge(server->roll, id);
	_exit(EXIT_SUCCESS);
}

static void serve_request(void *context)
{
	AUTO_FREE struct handover *handover = context;
	AUTO_CLOSE int fd = handover->fd;
	struct errand opener = ERRAND_INIT;
	struct envelope envelope;

	opener.body = fd;
	opener.body_left = sizeof(envelope);
	if (errand_read(&opener, &envelope, sizeof(envelope)) == 0 && envelope_open(&envelope) &&
	    envelope.length == envelope.total &&
	    roll_serve(handover->server->roll, fd, envelope.id, envelope.total))
		say_goodbye(handover->server, envelope.id);
}

static void deliver(void *context, int fd)
{
	hand_to_worker(context, serve_request, fd);
}

static bool is_dead(void *context, uint64_t id)
{
	return roll_is_dead(((struct server *)context)->roll, id);
}

static void greet(void *context)
{
	AUTO_FREE struct handover *handover = context;
	struct server *server = handover->server;
	struct attachment attachment = { 0 };

	int output = receive_output(handover->fd, &attachment);
	if (output == -ESHUTDOWN)
		_exit(EXIT_SUCCESS);
	if (output < 0) {
		close(handover->fd);
		return;
	}
	roll_raise_floor(server->roll, attachment.oldest_awaited);
	roll_repeat(server->roll, stream_replace(server->stream, attachment.stream, output,
						 handover->fd, &server->opening));
}

static void beat(void *context)
{
	struct server *server = context;

	for (;;) {
		call_sleep(&(struct call){ 0 }, HEARTBEAT_INTERVAL);
		outbox_tick(server->outbox);
		roll_tick(server->roll);
	}
}

static void compose_opening(struct server *server)
{
	AUTO_FREE char *home = realpath(getenv("HOME") ?: "/", NULL);
	AUTO_FREE gid_t *groups = xcalloc(NGROUPS_MAX, sizeof(*groups));
	AUTO_BUF numbers = { 0 };
	AUTO_BUF content = { 0 };

	for (int i = getgroups(NGROUPS_MAX, groups); i-- > 0;)
		wire_number(WIRE_WRITER(&numbers), groups[i], UINT32_MAX);

	struct hello hello = {
		.incarnation = random_u64() | 1,
		.user = getenv("USER"),
		.home = home ?: "/",
		.uid = geteuid(),
		.gid = getegid(),
		.groups = { numbers.data, numbers.length },
		.spool = server->premises.spool,
	};
	for (size_t i = 0; i < MOST_MAILBOXES; i++)
		hello.mailboxes[i] = server->premises.mailboxes[i];
	wire_hello(WIRE_WRITER(&content), &hello);
	buf_add(&server->opening, WORD_FRAMES, sizeof(WORD_FRAMES));
	frame_add(&server->opening,
		  (struct frame){ FRAME_HELLO, 0, { content.data, content.length } });
}

static void detach(void)
{
	AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct rlimit files;

	setsid();
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		dup2(nothing, fd);
	umask(0);
	signal(SIGCHLD, SIG_IGN); /* Nobody waits for a supervisor. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGIO, SIG_IGN); /* Somebody waits for a lease of ours. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static int start_threads(struct call *call, struct server *server)
{
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
	server->workers = workers_new();
	if (workers_keep(server->workers, KEPT_THREADS) < FEWEST_THREADS)
		return fail(call, -EAGAIN,
			    "the user may start no more threads: end some processes");
	return 0;
}

/* While every process slot is taken, no successor could start. */
static bool is_irreplaceable(struct server *server)
{
	return workers_keep(server->workers, KEPT_THREADS + 1) <= KEPT_THREADS;
}

/* What a later process needs to apply each change once stays behind. */
static void leave_if_idle(struct server *server)
{
	double silence = monotonic_now() - server->heard;
	bool needed = dispatch_tick(server->dispatch, silence);

	if (silence < IDLE_LIFE)
		return;

	/* The end of the stream frees a process slot, but only for a moment. */
	bool irreplaceable = is_irreplaceable(server);
	stream_end(server->stream);
	if (silence < LONGEST_LIFE && (needed || irreplaceable || roll_is_serving(server->roll)))
		return;
	inbox_free(server->inbox);
	outbox_free(server->outbox);
	_exit(EXIT_SUCCESS);
}

static _Noreturn void listen_for_ever(struct server *server, int listener)
{
	struct pollfd descriptors[INBOX_DESCRIPTORS + 1];
	struct pollfd *attaching = &descriptors[INBOX_DESCRIPTORS];
	double next_tick = 0;

	LOCKED(&server->inbox_lock);
	for (;;) {
		if (monotonic_now() >= next_tick) {
			next_tick = monotonic_now() + HEARTBEAT_INTERVAL;
			if (inbox_search(server->inbox))
				server->heard = monotonic_now();
			leave_if_idle(server);
		}

		inbox_prepare(server->inbox, descriptors);
		*attaching = (struct pollfd){ .fd = listener, .events = POLLIN };
		{
			UNLOCKED(&server->inbox_lock);
			poll(descriptors, COUNT_OF(descriptors), (int)(HEARTBEAT_INTERVAL * 1000));
		}

		int connection =
			attaching->revents ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
		if (connection >= 0)
			hand_to_worker(server, greet, connection);
		if (inbox_collect(server->inbox, descriptors) || connection >= 0)
			server->heard = monotonic_now();
	}
}

int server_run(const char *mount_id, int listener)
{
	static struct server server = { .inbox_lock = PTHREAD_MUTEX_INITIALIZER };
	const struct inbox_hooks hooks = { deliver, is_dead, &server };
	struct call call = { 0 };

	if (start_threads(&call, &server) < 0 ||
	    premises_choose(&call, mount_id, &server.premises) < 0 ||
	    inbox_new(&call, &server.premises, hooks, &server.inbox) < 0) {
		fprintf(stderr, "%s\n", call.why);
		return EXIT_FAILURE;
	}

	detach();
	compose_opening(&server);
	server.stream = stream_new();
	server.outbox = outbox_new(server.premises.mailboxes[0]);
	server.dispatch = dispatch_new(&server.premises);
	server.roll = roll_new(server.dispatch, server.stream, server.outbox);
	server.heard = monotonic_now();
	workers_run(server.workers, beat, &server);
	listen_for_ever(&server, listener);
}
