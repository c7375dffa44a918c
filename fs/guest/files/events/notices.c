#include "notices.h"

#include <poll.h>
#include <stdio.h>
#include <sys/inotify.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/text.h>

#include "../descriptor.h"
#include "../status.h"

#define INTERESTS                                                                                  \
	(IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_EXCL_UNLINK)
#define LEAST_LIMIT 8192

#define READ_SIZE (16UL << 10)
#define LONGEST_DRAIN (1UL << 20)
/* Events of other processors may come between the halves of a move. */
#define FARTHEST_HALF 32

/* All in milliseconds. What a program does in one breath should make one piece of news. */
#define LONGEST_WAIT 25
#define BREATH 3
#define WAIT_FOR_HALF 1

int notifier_open(void)
{
	return or_errno(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
}

int notifier_watch(int notifier, int fd, const char *name)
{
	char path[sizeof(struct fd_path) + 1 + NAME_MAX];

	snprintf(path, sizeof(path), "%s/%s", fd_path(fd).text, name);
	return or_errno(inotify_add_watch(notifier, path, INTERESTS | IN_ONLYDIR | IN_DONT_FOLLOW));
}

void notifier_watch_way(int notifier, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		AUTO_FREE char *directory = xstrndup(path, slash - path);
		inotify_add_watch(notifier, directory, IN_MOVE_SELF | IN_MASK_ADD | IN_DONT_FOLLOW);
	}
}

size_t notifier_limit(void)
{
	char text[32];

	if (read_small_file("/proc/sys/fs/inotify/max_user_watches", text, sizeof(text)) <= 0)
		return LEAST_LIMIT;
	return strtoul(text, NULL, 10);
}

void notifier_await(int notifier)
{
	if (poll(&(struct pollfd){ .fd = notifier, .events = POLLIN }, 1, LONGEST_WAIT) > 0)
		poll(NULL, 0, BREATH);
}

static bool read_more(int notifier, struct buf *events)
{
	ssize_t length = read(notifier, buf_reserve(events, READ_SIZE), READ_SIZE);

	if (length > 0)
		buf_truncate(events, events->length + length);
	return length > 0;
}

static struct inotify_event *event_at(const struct buf *events, size_t offset)
{
	return (struct inotify_event *)(events->data + offset);
}

static size_t offset_after(const struct buf *events, size_t offset)
{
	return offset + sizeof(struct inotify_event) + event_at(events, offset)->len;
}

static bool await_more(int notifier, struct buf *events)
{
	return events->length < 2 * LONGEST_DRAIN &&
	       poll(&(struct pollfd){ .fd = notifier, .events = POLLIN }, 1, WAIT_FOR_HALF) > 0 &&
	       read_more(notifier, events);
}

/* The offset of the move's second half, or 0. The events may have moved afterwards. */
static size_t find_other_half(int notifier, struct buf *events, size_t first)
{
	size_t at = first;

	for (int distance = 0; distance < FARTHEST_HALF; distance++) {
		at = offset_after(events, at);
		if (at == events->length && !await_more(notifier, events))
			break;
		if ((event_at(events, at)->mask & IN_MOVED_TO) &&
		    event_at(events, at)->cookie == event_at(events, first)->cookie)
			return at;
	}
	return 0;
}

/* So the kernel calls a file that was made with O_TMPFILE, as stages are. */
static bool is_of_a_nameless_file(const struct inotify_event *event)
{
	return (event->mask & (IN_MODIFY | IN_ATTRIB)) && event->name[0] == '#' && event->name[1] &&
	       !event->name[1 + strspn(event->name + 1, "0123456789")];
}

static void locate(const struct inotify_event *event, int *watch, const char **name)
{
	if (!event->len || is_hidden_name(event->name) || is_of_a_nameless_file(event))
		return;
	*watch = event->wd;
	*name = event->name;
}

static enum event_kind kind_of(uint32_t mask)
{
	if (mask & IN_Q_OVERFLOW)
		return EVENT_OVERFLOW;
	if (mask & IN_CREATE)
		return EVENT_CREATE;
	if (mask & IN_DELETE)
		return EVENT_REMOVE;
	return mask & IN_MOVE ? EVENT_MOVE : EVENT_CHANGE;
}

static unsigned marks_of(uint32_t mask)
{
	return (mask & IN_ISDIR ? MARK_DIRECTORY : 0) | (mask & IN_MODIFY ? MARK_WRITTEN : 0) |
	       (mask & IN_ATTRIB ? MARK_ATTRIBUTES : 0) | (mask & IN_CLOSE_WRITE ? MARK_CLOSED : 0);
}

static struct notice notice_at(int notifier, struct buf *events, size_t at)
{
	uint32_t mask = event_at(events, at)->mask;
	struct notice notice = { kind_of(mask), marks_of(mask), NO_WATCH, NO_WATCH, "", "" };

	if (!(mask & IN_MOVED_FROM)) {
		locate(event_at(events, at), &notice.watch, &notice.name);
		return notice;
	}

	size_t half = find_other_half(notifier, events, at);
	locate(event_at(events, at), &notice.from_watch, &notice.from_name);
	if (half) {
		locate(event_at(events, half), &notice.watch, &notice.name);
		event_at(events, half)->mask = 0;
	}
	return notice;
}

void notifier_drain(int notifier, const struct notice_hooks *hooks, void *context)
{
	AUTO_BUF events = { 0 };

	while (events.length < LONGEST_DRAIN && read_more(notifier, &events))
		continue;
	for (size_t at = 0; at < events.length; at = offset_after(&events, at)) {
		uint32_t mask = event_at(&events, at)->mask;
		if (mask & IN_IGNORED)
			hooks->watch_ended(context, event_at(&events, at)->wd);
		if (mask & IN_MOVE_SELF)
			hooks->moved(context);
		if (!(mask & (IN_ALL_EVENTS | IN_Q_OVERFLOW)))
			continue;

		struct notice notice = notice_at(notifier, &events, at);
		if (*notice.name || *notice.from_name || notice.kind == EVENT_OVERFLOW)
			hooks->take(context, &notice);
	}
}
