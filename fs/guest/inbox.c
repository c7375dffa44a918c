#include "inbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <e2bfs/base/list.h>
#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>

#define PIPE_SIZE (1 << 20)
#define MOST_PIPES (INBOX_DESCRIPTORS - 1)
#define ABANDONED_AFTER 300 /* Seconds in which a piece, or a row of them, has not grown. */

struct pipe {
	uint64_t number;
	int fd;
};

/* A request that comes in pieces. The file holds an envelope, and then what has come. */
struct assembly {
	struct list link;
	uint64_t id, length;
	int fd;
	double grew;
};

struct inbox {
	struct inbox_hooks hooks;
	char *directories[MOST_MAILBOXES];
	int notifier, watches[MOST_MAILBOXES];
	struct pipe pipes[MOST_PIPES]; /* By their numbers, modulo the size. */
	uint64_t last_pipe;
	struct list assemblies;
	bool heard;
};

static char *pipe_path(const struct inbox *inbox, uint64_t number)
{
	return xasprintf("%s/" PIPE_PREFIX "%" PRIu64, inbox->directories[0], number);
}

/* Once the name is gone and the caller has closed it, a late writer gets EPIPE. */
static int take_pipe(struct inbox *inbox, struct pipe *pipe)
{
	AUTO_FREE char *path = pipe_path(inbox, pipe->number);
	int fd = pipe->fd;

	if (fd >= 0)
		unlink(path);
	pipe->fd = -1;
	return fd;
}

static void close_pipe(struct inbox *inbox, struct pipe *pipe)
{
	closep(&(int){ take_pipe(inbox, pipe) });
}

/* An upload that is there first makes a regular file, which does as well. */
static void lay_pipes_after(struct inbox *inbox, uint64_t used)
{
	for (uint64_t number = MAX(inbox->last_pipe, used) + 1;
	     number > used && number - used <= READY_PIPES; number++) {
		AUTO_FREE char *path = pipe_path(inbox, number);
		struct pipe *pipe = &inbox->pipes[number % MOST_PIPES];

		close_pipe(inbox, pipe);
		inbox->last_pipe = pipe->number = number;
		if (mkfifo(path, 0600) == 0)
			pipe->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	}
}

static void drop_assembly(struct assembly *assembly)
{
	list_remove(&assembly->link);
	closep(&assembly->fd);
	free(assembly);
}

static struct assembly *assembly_for(struct inbox *inbox, const struct envelope *piece)
{
	LIST_EACH(assembly, &inbox->assemblies, struct assembly, link)
		if (assembly->id == piece->id)
			return assembly;

	struct envelope whole =
		envelope_close((struct envelope){ piece->id, piece->total, 0, piece->total });
	struct assembly *assembly = NEW(struct assembly);
	assembly->id = piece->id;
	assembly->fd = memfd_create("request", MFD_CLOEXEC);
	write_all(assembly->fd, &whole, sizeof(whole));
	list_append(&inbox->assemblies, &assembly->link);
	return assembly;
}

/* After a gap nothing is said, and e2bfs starts again. */
static void assemble(struct inbox *inbox, int fd, const struct envelope *piece)
{
	struct assembly *assembly = assembly_for(inbox, piece);
	off_t from = sizeof(*piece);

	if (piece->offset > assembly->length ||
	    lseek(assembly->fd, from + (off_t)piece->offset, SEEK_SET) < 0 ||
	    sendfile(assembly->fd, fd, &from, piece->length) != (ssize_t)piece->length) {
		drop_assembly(assembly);
		return;
	}

	assembly->length = MAX(assembly->length, piece->offset + piece->length);
	assembly->grew = monotonic_now();
	if (assembly->length < piece->total)
		return;
	lseek(assembly->fd, 0, SEEK_SET);
	inbox->hooks.deliver(inbox->hooks.context, assembly->fd);
	assembly->fd = -1;
	drop_assembly(assembly);
}

static bool is_ready_pipe(const struct inbox *inbox, uint64_t number)
{
	const struct pipe *pipe = &inbox->pipes[number % MOST_PIPES];

	return pipe->number == number && pipe->fd >= 0;
}

static bool is_regular(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISREG(status.st_mode);
}

/* `closed`: its writer has finished, so a piece that is not whole never will be. */
static void take_piece(struct inbox *inbox, const char *directory, const char *name, bool closed)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
	uint64_t number = 0;
	struct envelope envelope;
	struct stat status;

	bool is_bulk =
		starts_with(name, PIPE_PREFIX) && parse_u64(name + strlen(PIPE_PREFIX), &number);
	/* If the inbox has been wiped, a file stands where the FIFO was. */
	if (is_bulk && is_ready_pipe(inbox, number) && !is_regular(path))
		return;

	/* Opening a FIFO that an earlier process left sets its writer free. */
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) < 0)
		return;

	bool whole = pread_all(fd, &envelope, sizeof(envelope), 0) == sizeof(envelope) &&
		     envelope_open(&envelope) &&
		     (uint64_t)status.st_size == sizeof(envelope) + envelope.length;
	if (whole || closed || !S_ISREG(status.st_mode) ||
	    status.st_mtime < time(NULL) - ABANDONED_AFTER)
		unlink(path);
	if (!whole)
		return;

	inbox->heard = true;
	if (is_bulk)
		lay_pipes_after(inbox, number);
	if (envelope.length < envelope.total) {
		assemble(inbox, fd, &envelope);
	} else {
		inbox->hooks.deliver(inbox->hooks.context, fd);
		fd = -1;
	}
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

static void search_directory(struct inbox *inbox, size_t which)
{
	const char *directory = inbox->directories[which];
	struct dirent **entries;

	make_private(directory);
	inbox->watches[which] =
		inotify_add_watch(inbox->notifier, directory, IN_CLOSE_WRITE | IN_DELETE_SELF);

	int count = scandir(directory, &entries, is_visible, versionsort);
	for (int i = 0; i < count; i++) {
		take_piece(inbox, directory, entries[i]->d_name, false);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}

bool inbox_search(struct inbox *inbox)
{
	inbox->heard = false;
	for (size_t i = 0; i < MOST_MAILBOXES && inbox->directories[i]; i++)
		search_directory(inbox, i);

	LIST_EACH(assembly, &inbox->assemblies, struct assembly, link)
		if (inbox->hooks.is_dead(inbox->hooks.context, assembly->id) ||
		    monotonic_now() - assembly->grew > ABANDONED_AFTER)
			drop_assembly(assembly);
	return inbox->heard;
}

int inbox_new(struct call *call, const struct premises *premises, struct inbox_hooks hooks,
	      struct inbox **out)
{
	int notifier = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

	if (notifier < 0)
		return fail(call, -errno,
			    "inotify cannot be used (%m): see fs.inotify.max_user_instances");

	struct inbox *inbox = NEW(struct inbox);
	inbox->hooks = hooks;
	inbox->notifier = notifier;
	list_init(&inbox->assemblies);
	for (size_t i = 0; i < MOST_PIPES; i++)
		inbox->pipes[i].fd = -1;
	for (size_t i = 0; i < MOST_MAILBOXES && premises->mailboxes[i]; i++)
		inbox->directories[i] = xasprintf("%s/" INBOX, premises->mailboxes[i]);

	inbox->watches[0] = inotify_add_watch(notifier, inbox->directories[0], IN_CLOSE_WRITE);
	if (inbox->watches[0] < 0) {
		int r = fail(call, -errno,
			     "inotify cannot be used (%m): see fs.inotify.max_user_watches");
		inbox_free(inbox);
		return r;
	}
	*out = inbox;
	return 0;
}

void inbox_free(struct inbox *inbox)
{
	for (size_t i = 0; i < MOST_PIPES; i++)
		close_pipe(inbox, &inbox->pipes[i]);
	LIST_EACH(assembly, &inbox->assemblies, struct assembly, link)
		drop_assembly(assembly);
	for (size_t i = 0; i < MOST_MAILBOXES; i++)
		free(inbox->directories[i]);
	close(inbox->notifier);
	free(inbox);
}

void inbox_prepare(struct inbox *inbox, struct pollfd descriptors[INBOX_DESCRIPTORS])
{
	for (size_t i = 0; i < MOST_PIPES; i++)
		descriptors[i] = (struct pollfd){ .fd = inbox->pipes[i].fd, .events = POLLIN };
	descriptors[MOST_PIPES] = (struct pollfd){ .fd = inbox->notifier, .events = POLLIN };
}

/* Returns false if something may have been missed. */
static bool read_notifier(struct inbox *inbox)
{
	_Alignas(struct inotify_event) char events[4096];
	ssize_t length = read(inbox->notifier, events, sizeof(events));
	bool complete = true;

	for (ssize_t at = 0; at < length;) {
		const struct inotify_event *event = (const struct inotify_event *)(events + at);
		at += (ssize_t)(sizeof(*event) + event->len);
		complete &= (event->mask & IN_CLOSE_WRITE) != 0;
		for (size_t i = 0; i < MOST_MAILBOXES && event->len; i++)
			if (inbox->directories[i] && inbox->watches[i] == event->wd)
				take_piece(inbox, inbox->directories[i], event->name, true);
	}
	return complete;
}

bool inbox_collect(struct inbox *inbox, const struct pollfd descriptors[INBOX_DESCRIPTORS])
{
	uint64_t last_used = 0;

	inbox->heard = false;
	for (size_t i = 0; i < MOST_PIPES; i++) {
		struct pipe *pipe = &inbox->pipes[i];
		if (!descriptors[i].revents)
			continue;
		fcntl(pipe->fd, F_SETPIPE_SZ, PIPE_SIZE);
		inbox->hooks.deliver(inbox->hooks.context, take_pipe(inbox, pipe));
		last_used = MAX(last_used, pipe->number);
	}
	if (last_used)
		lay_pipes_after(inbox, last_used);

	bool complete = !descriptors[MOST_PIPES].revents || read_notifier(inbox);
	bool heard = inbox->heard || last_used;
	return (!complete && inbox_search(inbox)) || heard;
}
