#include "process.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#define RETAIN_SECONDS 30
#define DORMICE_FIRST_ID 1000

struct subscriber {
	struct list link;
	int socket;
};

struct process {
	const struct settings *settings;
	struct process_plan plan;
	struct child child;
	int id;

	/* Guarded by the table's lock. */
	struct list link;
	struct list newcomers;
	unsigned references;
	int signalled; /* An eventfd. */
	int status;
	double ended; /* 0 while it runs. */

	pthread_mutex_t input_lock;
	int input;

	/* For its own thread. */
	struct list subscribers;
	int outputs[2];
};

static struct {
	pthread_mutex_t lock;
	struct list running;
	struct list ended; /* Oldest first. */
	int started;
} table = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.running = { &table.running, &table.running },
	.ended = { &table.ended, &table.ended },
};

void process_plan_free(struct process_plan *plan)
{
	program_free(&plan->program);
	json_object_put(TAKE(plan->config));
	free(TAKE(plan->tag));
}

static void unref_locked(struct process *process)
{
	if (--process->references > 0)
		return;
	process_plan_free(&process->plan);
	pthread_mutex_destroy(&process->input_lock);
	free(process);
}

void process_unref(struct process *process)
{
	LOCKED(&table.lock);
	unref_locked(process);
}

static void close_and_clear(int *fd)
{
	closep(fd);
	*fd = -1;
}

static void subscriber_free(struct subscriber *subscriber)
{
	list_remove(&subscriber->link);
	close(subscriber->socket);
	free(subscriber);
}

/* Returns the reading end. The table is locked, unless the list is still private. */
static int add_subscriber(struct list *list)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return -errno;

	struct subscriber *subscriber = NEW(struct subscriber);
	subscriber->socket = ends[1];
	list_append(list, &subscriber->link);
	return ends[0];
}

/* For a new subscriber, whose socket has room. */
static void greet(const struct subscriber *subscriber, enum event_kind kind, int number)
{
	send(subscriber->socket, (int[]){ kind, number }, EVENT_HEADER_SIZE, MSG_NOSIGNAL);
}

void process_signal(struct process *process, int number)
{
	LOCKED(&table.lock);
	if (process->ended != 0)
		return;
	kill(process->plan.program.own_group ? -process->child.pid : process->child.pid, number);
	eventfd_write(process->signalled, 1);
}

/* Every wait of the process's thread goes through here, so that the deadline always holds. */
static void wait_for(struct process *process, struct pollfd *watched, size_t count)
{
	for (;;) {
		if (monotonic_now() >= process->plan.deadline) {
			process->plan.deadline = INFINITY;
			process_signal(process, SIGKILL);
		}
		if (poll(watched, count, milliseconds_until(process->plan.deadline)) > 0)
			return;
	}
}

/* Under the lock, so that no signal goes to a pid that has been given away. */
static void reap(struct process *process)
{
	LOCKED(&table.lock);
	waitpid(process->child.pid, &process->status, 0);
	process->ended = monotonic_now();
	json_object_put(TAKE(process->plan.config));
	list_remove(&process->link);
	if (!process->settings->dormice && !process->settings->old_envd) {
		list_append(&table.ended, &process->link);
		process->references++;
	}
}

/* A process that a signal has ended is reaped meanwhile, however long its subscriber stalls. */
static void wait_for_room(struct process *process, int socket)
{
	struct pollfd watched[] = { { socket, POLLOUT }, { process->signalled, POLLIN } };

	for (;;) {
		wait_for(process, watched, process->ended == 0 ? 2 : 1);
		if (watched[0].revents)
			return;
		if (watched[1].fd == process->child.pidfd)
			reap(process);
		watched[1].fd = process->child.pidfd;
	}
}

static bool deliver(struct process *process, int socket, const void *event, size_t size)
{
	while (send(socket, event, size, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
		if (errno != EAGAIN)
			return false;
		wait_for_room(process, socket);
	}
	return true;
}

static void admit_newcomers(struct process *process)
{
	LOCKED(&table.lock);
	LIST_EACH(subscriber, &process->newcomers, struct subscriber, link) {
		list_remove(&subscriber->link);
		list_append(&process->subscribers, &subscriber->link);
	}
}

static void publish(struct process *process, const void *event, size_t size)
{
	admit_newcomers(process);
	LIST_EACH(subscriber, &process->subscribers, struct subscriber, link)
		if (!deliver(process, subscriber->socket, event, size))
			subscriber_free(subscriber);
}

static void announce(struct process *process, enum event_kind kind, int number)
{
	publish(process, (int[]){ kind, number }, EVENT_HEADER_SIZE);
}

static void relay(struct process *process, int stream)
{
	struct event event;
	ssize_t length = read(process->outputs[stream], event.bytes, sizeof(event.bytes));

	event.kind = stream == 0 ? EVENT_STDOUT : EVENT_STDERR;
	event.number = 0;
	if (length > 0) {
		publish(process, &event, EVENT_HEADER_SIZE + (size_t)length);
		return;
	}
	close_and_clear(&process->outputs[stream]);
	if (process->outputs[!stream] < 0)
		announce(process, EVENT_OUTPUT_CLOSED, 0);
}

/* A child that holds a pipe delays the end, unless the process has been sent a signal. */
static void relay_until_end(struct process *process)
{
	enum {
		EXITED = 2,
		SIGNALLED
	};
	bool exited = false, signalled = false;

	while (!exited || (!signalled && (process->outputs[0] >= 0 || process->outputs[1] >= 0))) {
		struct pollfd watched[] = {
			{ process->outputs[0], POLLIN },
			{ process->outputs[1], POLLIN },
			[EXITED] = { exited ? -1 : process->child.pidfd, POLLIN },
			[SIGNALLED] = { signalled ? -1 : process->signalled, POLLIN },
		};

		wait_for(process, watched, COUNT_OF(watched));
		for (int stream = 0; stream < 2; stream++)
			if (watched[stream].revents)
				relay(process, stream);
		exited |= watched[EXITED].revents != 0;
		signalled |= watched[SIGNALLED].revents != 0;
	}
}

static int open_pipe(const struct process *process, int *reader, int *writer)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC) < 0)
		return -errno;
	/* envd's pipes are root's, so a command cannot open its own /dev/stdout. */
	if (!process->settings->real_root)
		fchmod(ends[0], 0);
	*reader = ends[0];
	*writer = ends[1];
	return 0;
}

static int spawn_with_pipes(struct process *process)
{
	struct program *program = &process->plan.program;
	int *fds = program->fds;

	program->fd_count = 3;
	fds[0] = fds[1] = fds[2] = -1;
	process->signalled = eventfd(0, EFD_CLOEXEC);

	int r = process->signalled < 0 ? -errno : 0;
	if (r == 0 && process->plan.has_stdin)
		r = open_pipe(process, &fds[0], &process->input);
	for (int stream = 0; stream < 2 && r == 0; stream++)
		r = open_pipe(process, &process->outputs[stream], &fds[stream + 1]);
	if (r == 0)
		r = spawn(program, &process->child);

	for (int i = 0; i < program->fd_count; i++)
		closep(&fds[i]);
	program_free(program);
	return r;
}

static void forget_old_processes(void)
{
	LIST_EACH(process, &table.ended, struct process, link) {
		if (monotonic_now() < process->ended + RETAIN_SECONDS)
			break;
		list_remove(&process->link);
		unref_locked(process);
	}
}

static void enter_table(struct process *process)
{
	LOCKED(&table.lock);
	forget_old_processes();
	process->id = process->settings->dormice ? DORMICE_FIRST_ID + table.started++
						 : process->child.pid;
	list_append(&table.running, &process->link);
}

static void run(void *context)
{
	AUTO(process_unrefp) struct process *process = context;

	/* This thread has the rights of the one that made it, which may have been a file request's.
	 */
	if (process->settings->dormice)
		account_limit_thread(NULL);

	int r = spawn_with_pipes(process);
	if (r < 0) {
		announce(process, EVENT_NOT_STARTED, -r);
	} else {
		enter_table(process);
		greet(LIST_FRONT(&process->subscribers, struct subscriber, link), EVENT_START,
		      process->id);
		relay_until_end(process);
		if (process->ended == 0)
			reap(process);
		announce(process, EVENT_END, process->status);
	}

	LIST_EACH(subscriber, &process->subscribers, struct subscriber, link)
		subscriber_free(subscriber);
	closep(&process->outputs[0]);
	closep(&process->outputs[1]);
	closep(&process->child.pidfd);
	closep(&process->signalled);
	process_close_stdin(process);
}

int process_start(const struct server *server, struct process_plan *plan)
{
	struct process *process = NEW(struct process);

	list_init(&process->newcomers);
	list_init(&process->subscribers);
	int subscription = add_subscriber(&process->subscribers);
	if (subscription < 0) {
		free(process);
		return subscription;
	}

	process->settings = &server->settings;
	process->plan = *plan;
	*plan = (struct process_plan){ 0 };
	process->references = 1;
	process->child.pidfd = process->input = process->outputs[0] = process->outputs[1] = -1;
	pthread_mutex_init(&process->input_lock, NULL);
	workers_run(server->workers, run, process);
	return subscription;
}

static bool matches(const struct process *process, struct selector selector)
{
	const char *tag = process->plan.tag;

	return selector.tag ? tag && streq(tag, selector.tag) : process->id == selector.id;
}

static struct process *find_running(struct selector selector)
{
	LIST_EACH(process, &table.running, struct process, link) {
		if (matches(process, selector))
			return process;
		/* envd's search gives up at the first other tag that it meets. */
		if (selector.tag && process->plan.tag)
			break;
	}
	return NULL;
}

static struct process *find_ended(struct selector selector)
{
	struct process *latest = NULL;

	forget_old_processes();
	LIST_EACH(process, &table.ended, struct process, link)
		if (matches(process, selector))
			latest = process;
	return latest;
}

struct process *process_find(struct selector selector)
{
	LOCKED(&table.lock);
	struct process *process = find_running(selector);

	if (process)
		process->references++;
	return process;
}

int process_subscribe(struct selector selector)
{
	LOCKED(&table.lock);
	struct process *process = find_running(selector);
	if (!process)
		process = find_ended(selector);
	if (!process)
		return -ESRCH;

	int subscription = add_subscriber(&process->newcomers);
	if (subscription < 0)
		return subscription;

	struct subscriber *subscriber = LIST_BACK(&process->newcomers, struct subscriber, link);
	greet(subscriber, EVENT_START, process->id);
	if (process->ended != 0) {
		greet(subscriber, EVENT_END, process->status);
		subscriber_free(subscriber);
	}
	return subscription;
}

int process_write(struct process *process, const void *bytes, size_t length)
{
	LOCKED(&process->input_lock);
	return process->input < 0 ? -EBADF : write_all(process->input, bytes, length);
}

void process_close_stdin(struct process *process)
{
	LOCKED(&process->input_lock);
	close_and_clear(&process->input);
}

void process_list(json_object *array)
{
	LOCKED(&table.lock);
	LIST_EACH(process, &table.running, struct process, link) {
		json_object *entry = json_append_object(array);
		json_object *config = NULL;

		/* A copy, since json-c's reference counts are not for sharing between threads. */
		json_object_deep_copy(process->plan.config, &config, NULL);
		json_object_object_add(entry, "config", config);
		json_set_int(entry, "pid", process->id);
		if (process->plan.tag)
			json_set_string(entry, "tag", process->plan.tag);
	}
}
