#include "streams.h"

#include <linux/fuse.h>
#include <poll.h>

#include <e2bfs/base/thread.h>

#define ALWAYS_READY (POLLIN | POLLRDNORM | POLLOUT | POLLWRNORM)

/* One for each stream that has been polled. It stays, since an edge-triggered epoll asks once. */
struct poller {
	struct list link;
	const struct handle *handle;
	const void *object;
	struct fuse_pollhandle *waiter;
};

struct pollers {
	pthread_mutex_t lock;
	struct list all;
};

/* libfuse has no way to say FOPEN_STREAM, without which a read that waits holds up every write to
 * the same descriptor. */
int reply_stream_open(fuse_req_t req, const struct fuse_file_info *info)
{
	const struct fuse_open_out reply = {
		.fh = info->fh,
		.open_flags = FOPEN_DIRECT_IO | FOPEN_STREAM | FOPEN_NOFLUSH,
	};

	return fuse_reply_buf(req, (const char *)&reply, sizeof(reply));
}

struct pollers *pollers_new(void)
{
	struct pollers *pollers = NEW(struct pollers);

	pthread_mutex_init(&pollers->lock, NULL);
	list_init(&pollers->all);
	return pollers;
}

void pollers_free(struct pollers *pollers)
{
	free(pollers);
}

void pollers_wake(struct pollers *pollers, const void *object)
{
	LOCKED(&pollers->lock);
	LIST_EACH(poller, &pollers->all, struct poller, link)
		if (poller->object == object)
			fuse_lowlevel_notify_poll(poller->waiter);
}

static struct poller *find(const struct pollers *pollers, const struct handle *handle)
{
	LIST_EACH(poller, &pollers->all, struct poller, link)
		if (poller->handle == handle)
			return poller;
	return NULL;
}

void pollers_forget(struct pollers *pollers, const struct handle *handle)
{
	LOCKED(&pollers->lock);
	AUTO_FREE struct poller *poller = find(pollers, handle);

	if (!poller)
		return;
	list_remove(&poller->link);
	fuse_pollhandle_destroy(poller->waiter);
}

/* Returns whether it has taken the waiter. All those of one open file are alike. */
static bool enrol(struct pollers *pollers, struct poller poller)
{
	LOCKED(&pollers->lock);
	if (find(pollers, poller.handle))
		return false;

	struct poller *copy = NEW(struct poller);
	*copy = poller;
	list_append(&pollers->all, &copy->link);
	return true;
}

void serve_poll(fuse_req_t req, struct handle *handle, const void *object,
		struct fuse_pollhandle *waiter)
{
	const struct kernel *kernel = fuse_req_userdata(req);
	const struct poller poller = { .handle = handle, .object = object, .waiter = waiter };

	if (waiter && !(handle->ops->poll && enrol(kernel->pollers, poller)))
		fuse_pollhandle_destroy(waiter);
	fuse_reply_poll(req, ASK(handle->ops, poll, ALWAYS_READY, handle));
}
