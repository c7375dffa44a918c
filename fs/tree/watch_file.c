#include "watch_file.h"

#include <poll.h>
#include <sys/param.h>

#include <e2bfs/base/json.h>
#include <e2bfs/base/mounts.h>
#include <e2bfs/base/text.h>
#include <e2bfs/base/thread.h>
#include <e2bfs/item/synthetic.h>
#include <e2bfs/wire/events.h>

#define LONGEST_BACKLOG (4UL << 20) /* Bytes of lines that nobody has read. */
#define SHORTEST_REQUEST 1.0        /* Seconds. */

struct watch_file {
	struct mount *mount;
	struct sandbox *sandbox;
	atomic_uint references;
};

enum watch_state {
	WATCH_UNSET,
	WATCH_STARTING,
	WATCH_RUNNING,
	WATCH_ENDED,
};

struct watch {
	struct handle handle;
	struct watch_file *file;
	struct workers *follower;
	atomic_bool closing;

	pthread_mutex_t lock;
	pthread_cond_t changed;
	enum watch_state state;
	struct watch_request request; /* Its path is ours. */
	struct buf lines;
	size_t delivered;
	bool overflowing;
	int error;
	char *why;
};

static struct watch *watch_of(struct handle *handle)
{
	return CONTAINER_OF(handle, struct watch, handle);
}

static void set_path(json_object *line, const char *key, const char *top, const char *below)
{
	bool needs_slash = *below && !streq(top, "/");
	AUTO_FREE char *path = xasprintf("%s%s%s", top, needs_slash ? "/" : "", below);

	json_set_printable(line, key, path);
}

static void add_line(struct watch *watch, const char *word, const struct path_event *event)
{
	AUTO_JSON *line = must_have(json_object_new_object());

	json_set_string(line, "event", word);
	set_path(line, "path", watch->request.path, event->path);
	if (event->kind == EVENT_MOVE)
		set_path(line, "from", watch->request.path, event->from);
	if (event->kind != EVENT_OVERFLOW)
		json_set_bool(line, "directory", event->marks & MARK_DIRECTORY);
	buf_printf(&watch->lines, "%s\n", json_text(line));
}

static void add_event(struct watch *watch, const struct path_event *event)
{
	static const char *const words[EVENT_KINDS] = {
		[EVENT_CREATE] = "create",
		[EVENT_REMOVE] = "remove",
		[EVENT_MOVE] = "rename",
		[EVENT_OVERFLOW] = "overflow",
	};

	watch->overflowing |= watch->lines.length > LONGEST_BACKLOG;
	if (watch->overflowing)
		return;
	if (event->kind != EVENT_CHANGE)
		add_line(watch, words[event->kind], event);

	/* inotify takes the setting of an mtime alone for a write, even a directory's. */
	unsigned writes = event->marks & MARK_DIRECTORY ? 0 : MARK_WRITTEN;
	if (event->marks & writes)
		add_line(watch, "write", event);
	if (event->marks & (MARK_WRITTEN | MARK_ATTRIBUTES) & ~writes)
		add_line(watch, "attrib", event);
}

static void set_state(struct watch *watch, enum watch_state state)
{
	watch->state = state;
	pthread_cond_broadcast(&watch->changed);
	mount_wake(watch->file->mount, watch->file);
}

static int on_news(void *context, const char *bytes, size_t length)
{
	struct watch *watch = context;
	struct wire wire = wire_reader(bytes, length);

	LOCKED(&watch->lock);
	wire_bookmark(&wire, &watch->request.bookmark);
	while (wire_has_more(&wire)) {
		struct path_event event = { 0 };

		wire_path_event(&wire, &event);
		if (!wire.broken)
			add_event(watch, &event);
	}
	set_state(watch, WATCH_RUNNING);
	return wire.broken ? -EPROTO : 0;
}

static int ask_once(struct retry *retry, struct watch *watch)
{
	struct channel *channel = watch->file->sandbox->channel;
	struct question question = { .kind = REQUEST_WATCH, .news = on_news, .context = watch };
	AUTO_ANSWER answer = { 0 };

	{
		LOCKED(&watch->lock);
		wire_watch_request(WIRE_WRITER(&question.arguments), &watch->request);
	}
	int r = channel->attempt(retry, channel, &question, &answer);
	buf_free(&question.arguments);
	return r;
}

/* One that has begun outlasts a pause or an outage. */
static bool goes_on(struct watch *watch, int result)
{
	LOCKED(&watch->lock);
	return result == 0 ||
	       (watch->state == WATCH_RUNNING && (result == -EHOSTDOWN || result == -EHOSTUNREACH));
}

static void follow(void *context)
{
	struct watch *watch = context;
	struct call call = { .stop = &watch->closing };
	int r;

	do {
		struct retry retry = retry_begin(&call, watch->file->sandbox->channel->link);
		double began = monotonic_now();

		call.why[0] = '\0';
		do
			r = ask_once(&retry, watch);
		while (retry_again(&retry, &r));
		if (goes_on(watch, r))
			r = call_sleep(&call, began + SHORTEST_REQUEST - monotonic_now());
	} while (r == 0);

	LOCKED(&watch->lock);
	watch->error = r == -ESTALE && watch->state == WATCH_RUNNING ? 0 : r;
	watch->why = xstrdup(call.why);
	set_state(watch, WATCH_ENDED);
}

/* Returns once changes are heard. */
static ssize_t begin(struct call *call, struct handle *handle, const char *bytes, size_t size,
		     bool wait)
{
	struct watch *watch = watch_of(handle);
	AUTO_FREE char *path = xstrndup(bytes, size - (size && bytes[size - 1] == '\n'));
	int r = 0;

	sandbox_touch(watch->file->sandbox);
	LOCKED(&watch->lock);
	if (watch->state != WATCH_UNSET || *path != '/' || memchr(bytes, '\0', size))
		return fail(call, -EINVAL, "write one absolute path in the sandbox to watch, once");
	watch->request = (struct watch_request){ random_u64(), lexical_path(path) };
	watch->state = WATCH_STARTING;
	workers_run(watch->follower, follow, watch);

	while (r == 0 && watch->state == WATCH_STARTING)
		r = call_wait(call, &watch->changed, &watch->lock);
	if (r == 0 && !watch->request.bookmark.journal && watch->error)
		r = fail(call, watch->error, "%s", watch->why);
	return r < 0 ? r : (ssize_t)size;
}

/* The overflow comes once the reader has caught up, so that what it then finds is complete. */
static void forget_delivered(struct watch *watch)
{
	if (watch->delivered < watch->lines.length / 2)
		return;
	buf_consume(&watch->lines, watch->delivered);
	watch->delivered = 0;
	if (watch->overflowing && !watch->lines.length) {
		watch->overflowing = false;
		add_event(watch, &(struct path_event){ EVENT_OVERFLOW, .path = "" });
	}
}

static ssize_t read_lines(struct call *call, struct handle *handle, char *buffer, size_t size,
			  off_t offset)
{
	struct watch *watch = watch_of(handle);

	LOCKED(&watch->lock);
	size_t length = MIN(size, watch->lines.length - watch->delivered);
	if (length) {
		memcpy(buffer, watch->lines.data + watch->delivered, length);
		watch->delivered += length;
		forget_delivered(watch);
		return (ssize_t)length;
	}
	if (watch->state == WATCH_UNSET)
		return fail(call, -EINVAL, "write a path to watch before reading it");
	if (watch->state != WATCH_ENDED)
		return -EWOULDBLOCK;
	if (watch->error)
		return fail(call, watch->error, "%s", watch->why);
	return 0;
}

static unsigned poll_watch(struct handle *handle)
{
	struct watch *watch = watch_of(handle);

	LOCKED(&watch->lock);
	if (watch->state == WATCH_UNSET)
		return POLLOUT | POLLWRNORM;
	return watch->lines.length || watch->state == WATCH_ENDED ? POLLIN | POLLRDNORM : 0;
}

static void release(struct call *call, struct handle *handle)
{
	AUTO_FREE struct watch *watch = watch_of(handle);

	watch->closing = true;
	workers_free(watch->follower);
	watch->file->references--;
	buf_free(&watch->lines);
	free((char *)watch->request.path);
	free(watch->why);
}

static int open_watch(struct call *call, struct item item, int flags, struct handle **out)
{
	static const struct handle_ops ops = {
		.read = read_lines,
		.send = begin,
		.poll = poll_watch,
		.release = release,
	};
	struct watch *watch = NEW(struct watch);

	watch->handle = (struct handle){ .ops = &ops, .direct = true };
	watch->file = item.object;
	watch->file->references++;
	watch->follower = workers_new();
	pthread_mutex_init(&watch->lock, NULL);
	pthread_cond_init(&watch->changed, NULL);
	*out = &watch->handle;
	return 0;
}

static int getattr(struct call *call, struct item item, struct attributes *out)
{
	*out = fixed_attributes(((struct watch_file *)item.object)->mount, item, S_IFREG | 0600);
	return 0;
}

static void hold(struct item item)
{
	((struct watch_file *)item.object)->references++;
}

static void drop(struct item item)
{
	((struct watch_file *)item.object)->references--;
}

struct item watch_file_item(struct watch_file *file)
{
	static const struct item_ops ops = {
		.hold = hold,
		.drop = drop,
		.getattr = getattr,
		.setattr = synthetic_setattr,
		.open = open_watch,
	};

	return (struct item){ .ops = &ops, .object = file };
}

bool watch_file_in_use(struct watch_file *file)
{
	return file->references > 0;
}

struct watch_file *watch_file_new(struct mount *mount, struct sandbox *sandbox)
{
	struct watch_file *file = NEW(struct watch_file);

	file->mount = mount;
	file->sandbox = sandbox;
	return file;
}

void watch_file_free(struct watch_file *file)
{
	free(file);
}
