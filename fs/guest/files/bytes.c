#include "bytes.h"

#include <fcntl.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>

#include "descriptor.h"

#define COPY_BUFFER (64L << 10)
#define COPY_STRIDE (16L << 20) /* Between two looks at the call. */
#define FINGERPRINT_END 4096L

struct span span_part(struct span span, off_t offset, off_t length)
{
	return (struct span){ span.fd, span.offset + offset, length };
}

int span_read(struct span span, void *buffer)
{
	ssize_t count = pread_all(span.fd, buffer, span.length, span.offset);

	if (count < 0)
		return (int)count;
	return count == span.length ? 0 : -ESTALE;
}

static int copy_through_memory(struct span from, int to, off_t offset)
{
	char buffer[COPY_BUFFER];
	int r = 0;

	for (off_t done = 0; done < from.length && r == 0; done += COPY_BUFFER) {
		struct span part = span_part(from, done, MIN(from.length - done, COPY_BUFFER));
		r = span_read(part, buffer);
		if (r == 0)
			r = pwrite_all(to, buffer, part.length, offset + done);
	}
	return r;
}

static int copy_data(struct span from, int to, off_t offset)
{
	while (from.length > COPY_BUFFER) {
		ssize_t count = copy_file_range(from.fd, &from.offset, to, &offset, from.length, 0);
		if (count <= 0)
			break; /* If it is a true failure, it comes again. */
		from.length -= count;
	}
	return copy_through_memory(from, to, offset);
}

static int copy_hole(struct span hole, int to, off_t offset)
{
	struct stat status;

	if (fstat(to, &status) < 0)
		return -errno;
	if (offset < status.st_size &&
	    fallocate(to, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, hole.length) < 0)
		return copy_data(hole, to, offset);
	if (offset + hole.length <= status.st_size)
		return 0;
	return or_errno(ftruncate(to, offset + hole.length));
}

/* How many bytes at the start of the span are a hole. */
static off_t leading_hole(struct span span)
{
	off_t data = lseek(span.fd, span.offset, SEEK_DATA);

	if (data < 0 && errno == ENXIO)
		data = lseek(span.fd, 0, SEEK_END);
	return MIN(MAX(data - span.offset, 0), span.length);
}

static off_t leading_data(struct span span)
{
	off_t hole = lseek(span.fd, span.offset, SEEK_HOLE);

	return hole > span.offset ? MIN(hole - span.offset, span.length) : span.length;
}

int span_copy(struct call *call, struct span from, int to, off_t offset)
{
	off_t data_end = 0;
	int r = 0;

	if (from.length <= FINGERPRINT_END)
		return copy_through_memory(from, to, offset);

	for (off_t done = 0; done < from.length && r == 0;) {
		struct span rest = span_part(from, done, from.length - done);
		off_t length = done < data_end ? 0 : leading_hole(rest);
		if (length) {
			r = copy_hole(span_part(rest, 0, length), to, offset + done);
		} else {
			if (done >= data_end)
				data_end = done + leading_data(rest);
			length = MIN(data_end - done, COPY_STRIDE);
			r = copy_data(span_part(rest, 0, length), to, offset + done);
		}
		done += length;
		if (r == 0 && done < from.length)
			r = call_check(call);
	}
	return r;
}

int span_reserve(struct span from, int to)
{
	for (off_t done = leading_hole(from); done < from.length;) {
		off_t length = leading_data(span_part(from, done, from.length - done));
		if (fallocate(to, FALLOC_FL_KEEP_SIZE, done, length) < 0)
			return errno == EOPNOTSUPP ? 0 : -errno;
		done += length;
		done += leading_hole(span_part(from, done, from.length - done));
	}
	return 0;
}

void start_writeback(int fd, struct extent first, struct extent last)
{
	off_t length = last.offset + (off_t)last.length - first.offset;

	if (length > 0)
		sync_file_range(fd, first.offset, length, SYNC_FILE_RANGE_WRITE);
}

int fingerprint_take(int fd, off_t size, struct fingerprint *fingerprint)
{
	char ends[2 * FINGERPRINT_END];
	off_t head = MIN(size, FINGERPRINT_END), tail = MIN(size - head, FINGERPRINT_END);

	*fingerprint = (struct fingerprint){ 0 };
	int r = span_read((struct span){ fd, 0, head }, ends);
	if (r == 0)
		r = span_read((struct span){ fd, size - tail, tail }, ends + head);
	if (r == 0 && size)
		*fingerprint = (struct fingerprint){ size, wire_hash(ends, head + tail, size),
						     ends[head + tail - 1] };
	return r;
}

bool fingerprint_holds(int fd, const struct fingerprint *fingerprint)
{
	struct fingerprint now;

	return fingerprint_take(fd, fingerprint->size, &now) == 0 && now.hash == fingerprint->hash;
}
