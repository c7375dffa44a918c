#include "errand.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sendfile.h>

#include <e2bfs/base/localfs.h>
#include <e2bfs/base/thread.h>

#include "outbox.h"
#include "packing.h"
#include "stream.h"

#define COPY_BUFFER (64UL << 10)
/* An upload that is silent for this many seconds has been given up by its sender. */
#define LONGEST_SILENCE 120.0

void errand_free(struct errand *errand)
{
	buf_free(&errand->reply);
	buf_free(&errand->kept);
	closep(&errand->spilled);
	errand->spilled = -1;
}

int errand_check_arguments(struct errand *errand)
{
	if (!wire_is_done(&errand->arguments))
		return fail(&errand->call, -EPROTO, "a request makes no sense");
	return 0;
}

static int await_body(struct errand *errand)
{
	struct pollfd input = { .fd = errand->body, .events = POLLIN };
	double give_up = monotonic_now() + LONGEST_SILENCE;

	while (poll(&input, 1, (int)(CALL_POLL_INTERVAL * 1000)) <= 0)
		if (errand->call.cancelled || monotonic_now() > give_up)
			return -EAGAIN;
	return 0;
}

int errand_read(struct errand *errand, void *buffer, size_t length)
{
	if (length > errand->body_left)
		return -EPROTO;

	for (size_t done = 0; done < length;) {
		ssize_t count = read(errand->body, (char *)buffer + done, length - done);
		if (count > 0) {
			done += count;
			errand->body_left -= count;
		} else if (count == 0 || errno != EAGAIN || await_body(errand) < 0) {
			return -EAGAIN;
		}
	}
	return 0;
}

int errand_skip(struct errand *errand, uint64_t length)
{
	char buffer[COPY_BUFFER];
	int r = 0;

	for (uint64_t done = 0; done < length && r == 0; done += sizeof(buffer))
		r = errand_read(errand, buffer, MIN(length - done, sizeof(buffer)));
	return r;
}

/* Moves some of the bytes that have come, within the kernel if it can. */
static ssize_t move_some(int from, int to, off_t offset, size_t length)
{
	char buffer[COPY_BUFFER];

	ssize_t count = splice(from, NULL, to, &offset, length, SPLICE_F_NONBLOCK);
	if (count >= 0 || errno != EINVAL)
		return count < 0 ? -errno : count;

	count = read(from, buffer, MIN(length, sizeof(buffer)));
	if (count < 0)
		return -errno;
	int r = pwrite_all(to, buffer, count, offset);
	return r < 0 ? r : count;
}

int errand_write_to(struct errand *errand, int fd, off_t offset, uint64_t length,
		    pthread_mutex_t *guard)
{
	pthread_mutex_t no_guard = PTHREAD_MUTEX_INITIALIZER;

	if (length > errand->body_left)
		return -EPROTO;

	for (uint64_t done = 0; done < length;) {
		if (await_body(errand) < 0)
			return -EAGAIN;

		LOCKED(guard ?: &no_guard);
		if (guard && errand->call.cancelled)
			return -EAGAIN;
		ssize_t count = move_some(errand->body, fd, offset + (off_t)done, length - done);
		if (count == 0)
			return -EAGAIN;
		if (count < 0 && count != -EAGAIN)
			return (int)count;
		done += MAX(count, 0);
		errand->body_left -= MAX(count, 0);
	}
	return 0;
}

static ssize_t copy_into(int to, uint64_t position, int from, off_t offset, size_t length)
{
	size_t done = 0;

	if (lseek(to, (off_t)position, SEEK_SET) < 0)
		return -errno;
	while (done < length) {
		ssize_t count = sendfile(to, from, &offset, length - done);
		if (count < 0)
			return -errno;
		if (count == 0)
			break;
		done += count;
	}
	return (ssize_t)done;
}

/* Where the outbox has no room, the body goes down the stream after all. */
static int leave_outbox(struct errand *errand)
{
	AUTO_CLOSE int full = errand->spilled;

	if (errand->in_outbox)
		outbox_remove(errand->outbox, errand->id);
	errand->in_outbox = false;
	errand->spilled = memfd_create("reply", MFD_CLOEXEC);
	if (errand->spilled < 0)
		return -errno;
	if (full < 0)
		return 0;
	return (int)MIN(copy_into(errand->spilled, 0, full, 0, errand->length), 0);
}

static int add_to_spilled(struct errand *errand, const void *bytes, size_t length)
{
	int r = pwrite_all(errand->spilled, bytes, length, (off_t)errand->length);

	if (r < 0 && errand->in_outbox && leave_outbox(errand) == 0)
		r = pwrite_all(errand->spilled, bytes, length, (off_t)errand->length);
	if (r == 0)
		errand->length += length;
	return r;
}

static bool fits_in_memory(const struct errand *errand, size_t length)
{
	return errand->spilled < 0 && errand->length + length <= errand->inline_limit;
}

static int spill(struct errand *errand)
{
	if (errand->spilled >= 0)
		return 0;

	AUTO_BUF kept = errand->kept;
	errand->kept = (struct buf){ 0 };
	errand->length = 0;
	errand->spilled = errand->outbox ? outbox_open(errand->outbox, errand->id) : -1;
	errand->in_outbox = errand->spilled >= 0;

	int r = 0;
	if (!errand->in_outbox)
		r = leave_outbox(errand);
	if (r < 0)
		return r;
	return add_to_spilled(errand, kept.data, kept.length);
}

int errand_add(struct errand *errand, const void *bytes, size_t length)
{
	if (fits_in_memory(errand, length)) {
		buf_add(&errand->kept, bytes, length);
		errand->length += length;
		return 0;
	}

	int r = spill(errand);
	if (r < 0)
		return r;
	return add_to_spilled(errand, bytes, length);
}

ssize_t errand_add_from(struct errand *errand, int fd, off_t offset, size_t length)
{
	ssize_t count;

	if (fits_in_memory(errand, length)) {
		count = pread_all(fd, buf_reserve(&errand->kept, length), length, offset);
		buf_truncate(&errand->kept, errand->kept.length + MAX(count, 0));
	} else if ((count = spill(errand)) == 0) {
		count = copy_into(errand->spilled, errand->length, fd, offset, length);
		if (count < 0 && errand->in_outbox && leave_outbox(errand) == 0)
			count = copy_into(errand->spilled, errand->length, fd, offset, length);
	}
	errand->length += MAX(count, 0);
	return count;
}

void errand_rewind(struct errand *errand, uint64_t length)
{
	errand->length = length;
	if (errand->spilled < 0)
		buf_truncate(&errand->kept, length);
}

static int add_packed(void *context, const void *bytes, size_t length)
{
	struct errand *errand = context;

	if (errand->call.cancelled)
		return -EAGAIN;
	return errand_add(errand, bytes, length);
}

int errand_pack(struct errand *errand)
{
	struct packable body = { errand->kept.data, errand->spilled, errand->length };

	if (!is_worth_packing(body, errand->least_gain))
		return 0;

	AUTO_BUF kept = errand->kept;
	AUTO_CLOSE int spilled = errand->spilled;
	if (errand->in_outbox)
		outbox_remove(errand->outbox, errand->id);
	errand->kept = (struct buf){ 0 };
	errand->spilled = -1;
	errand->in_outbox = false;
	errand->length = 0;

	int r = pack((struct packable){ kept.data, spilled, body.length }, add_packed, errand);
	if (r == 0)
		errand->unpacked_length = body.length;
	return r;
}

static int add_to_buf(void *context, const void *bytes, size_t length)
{
	buf_add(context, bytes, length);
	return 0;
}

int errand_tell(struct errand *errand, const void *bytes, size_t length)
{
	struct frame frame = { FRAME_NEWS, errand->id, { bytes, length } };
	struct packable news = { bytes, -1, length };
	AUTO_BUF packed = { 0 };

	if (is_worth_packing(news, errand->least_gain)) {
		wire_number(WIRE_WRITER(&packed), length, LONGEST_FRAME);
		if (pack(news, add_to_buf, &packed) == 0 && packed.length < length)
			frame = (struct frame){ FRAME_PACKED_NEWS,
						errand->id,
						{ packed.data, packed.length } };
	}
	if (!errand->subscribed) {
		errand->subscribed = monotonic_now();
		errand->generation = stream_generation(errand->stream);
	}
	return stream_send(errand->stream, errand->generation, frame) < 0 ? -EAGAIN : 0;
}

bool errand_is_heard(struct errand *errand)
{
	return !errand->call.cancelled && errand->generation == stream_generation(errand->stream) &&
	       monotonic_now() - errand->subscribed < LONGEST_SUBSCRIPTION;
}
