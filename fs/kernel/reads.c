#include "reads.h"

#include <e2bfs/base/table.h>
#include <e2bfs/base/thread.h>

#define LANES 256

struct parked_read {
	struct list link;
	struct read read;
};

/* The reads of all objects with one hash. */
struct lane {
	struct list reads;
	_Atomic uint64_t wakes;
};

struct parking {
	struct workers *workers;

	pthread_mutex_t lock;
	pthread_cond_t closed;
	struct lane lanes[LANES];
	size_t count;
	bool watching, closing;
};

struct parking *parking_new(void)
{
	struct parking *parking = NEW(struct parking);

	parking->workers = workers_new();
	pthread_mutex_init(&parking->lock, NULL);
	pthread_cond_init(&parking->closed, NULL);
	for (size_t i = 0; i < LANES; i++)
		list_init(&parking->lanes[i].reads);
	return parking;
}

static struct lane *lane_of(struct parking *parking, const void *object)
{
	return &parking->lanes[hash_u64((uintptr_t)object, 0) % LANES];
}

static void unpark(struct parking *parking, struct parked_read *parked)
{
	list_remove(&parked->link);
	parking->count--;
}

static void end_unwanted_reads(struct parking *parking)
{
	for (struct lane *lane = parking->lanes; lane < parking->lanes + LANES; lane++) {
		LIST_EACH(parked, &lane->reads, struct parked_read, link) {
			if (!parking->closing && !request_is_told_to_stop(&parked->read.request))
				continue;
			unpark(parking, parked);
			reply_result(&parked->read.request, parking->closing ? -ENOTCONN : -EINTR);
			free(parked);
		}
	}
}

/* It has to keep looking: the kernel tells of the first signal only, which may be harmless. */
static void watch(void *context)
{
	struct parking *parking = context;

	LOCKED(&parking->lock);
	while (parking->count) {
		if (!parking->closing)
			cond_wait_for(&parking->closed, &parking->lock, CALL_POLL_INTERVAL);
		end_unwanted_reads(parking);
	}
	parking->watching = false;
}

/* -EAGAIN if there has been a wake since `wakes` was read. */
static int park(struct parking *parking, const struct read *read, uint64_t wakes)
{
	struct lane *lane = lane_of(parking, read->object);

	LOCKED(&parking->lock);
	if (parking->closing)
		return -ENOTCONN;
	if (lane->wakes != wakes)
		return -EAGAIN;

	struct parked_read *parked = NEW(struct parked_read);
	parked->read = *read;
	list_append(&lane->reads, &parked->link);
	parking->count++;
	if (!parking->watching)
		workers_run(parking->workers, watch, parking);
	parking->watching = true;
	return 0;
}

void serve_read(struct read *read)
{
	struct request *request = &read->request;
	struct parking *parking = request->kernel->parking;
	AUTO_FREE char *buffer = xmalloc(read->size);
	ssize_t r;

	do {
		uint64_t wakes = lane_of(parking, read->object)->wakes;
		r = ASK(read->handle->ops, read, -EPERM, &request->call, read->handle, buffer,
			read->size, read->offset);
		if (r != -EWOULDBLOCK || !read->handle->direct || read->nonblocking)
			break;
		r = park(parking, read, wakes);
		if (r == 0)
			return;
	} while (r == -EAGAIN);

	if (r < 0)
		reply_result(request, (int)r);
	else
		fuse_reply_buf(request->req, buffer, r);
	request_end(request);
}

static void read_again(void *context)
{
	AUTO_FREE struct parked_read *parked = context;

	/* Wakes that bring nothing could otherwise keep it from the watcher's eye. */
	if (request_is_told_to_stop(&parked->read.request))
		reply_result(&parked->read.request, -EINTR);
	else
		serve_read(&parked->read);
}

void parking_wake(struct parking *parking, const void *object)
{
	struct lane *lane = lane_of(parking, object);

	LOCKED(&parking->lock);
	lane->wakes++;
	LIST_EACH(parked, &lane->reads, struct parked_read, link) {
		if (parked->read.object == object && !parking->closing) {
			unpark(parking, parked);
			workers_run(parking->workers, read_again, parked);
		}
	}
}

void parking_close(struct parking *parking)
{
	pthread_mutex_lock(&parking->lock);
	parking->closing = true;
	pthread_cond_signal(&parking->closed);
	pthread_mutex_unlock(&parking->lock);
	workers_free(TAKE(parking->workers));
}

void parking_free(struct parking *parking)
{
	workers_free(parking->workers);
	free(parking);
}
