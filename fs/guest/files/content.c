#include "content.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/localfs.h>

#include "descriptor.h"
#include "metadata.h"
#include "status.h"

#define REPEATABLE_ALLOCATIONS (FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)
/* How much others may have appended between an intent and its append. */
#define LONGEST_INTERLOPER (256L << 10)
#define PAGE 4096

static int edit(struct step *step, int flags, int (*change)(struct step *step, int fd))
{
	const struct file_status *before = &step->subject.status;

	int r = step_find(step, BIND_SAME);
	if (r < 0)
		return r;

	AUTO_CLOSE int fd = found_open(&step->subject, O_WRONLY | flags);
	if (fd < 0)
		return fd;

	/* The kernel does this for all but root. */
	if (mode_after_write(before->mode) != (before->mode & ALLPERMS))
		fchmod(fd, mode_after_write(before->mode));
	r = change(step, fd);
	if (r == 0)
		step_date(step, fd, before->mtime);
	return r;
}

static int write_extents(struct step *step, int fd)
{
	struct wire_bytes bytes = step->change->write.extents;
	struct wire extents = wire_reader(bytes.data, bytes.length);
	off_t done = 0;
	int r = 0;

	while (r == 0 && wire_has_more(&extents)) {
		struct extent extent;
		wire_extent(&extents, &extent);
		if (extents.broken || extent.length > (size_t)(step->payload.length - done))
			return fail(step->call, -EPROTO, "a write makes no sense");
		r = span_copy(step->call, span_part(step->payload, done, (off_t)extent.length), fd,
			      extent.offset);
		done += (off_t)extent.length;
	}
	return r;
}

int apply_write(struct step *step)
{
	return edit(step, 0, write_extents);
}

/* How much of an append had been written when the guest was killed. Others may have appended just
 * before it, and ever since. */
static ssize_t count_appended(struct step *step, const char *bytes, size_t length)
{
	if (!file_id_equal(&step->redo->id, &step->subject.status.id))
		return 0;

	AUTO_CLOSE int fd = found_open(&step->subject, O_RDONLY);
	if (fd < 0)
		return fail(step->call, -EIO, "an append was cut short, and cannot be read back");

	AUTO_FREE char *tail = xmalloc(length + LONGEST_INTERLOPER);
	ssize_t size = pread_all(fd, tail, length + LONGEST_INTERLOPER, step->redo->size);
	if (size < 0)
		return size;
	if (memmem(tail, size, bytes, length))
		return (ssize_t)length;

	ssize_t same = 0;
	while (same < size && tail[same] == bytes[same])
		same++;
	if (same == size)
		return same;
	/* A kill ends a write at the end of a page. Less than a page may agree by chance. */
	return same < PAGE ? 0 : same - (step->redo->size + same) % PAGE;
}

static int append(struct step *step, int fd)
{
	const struct file_status *before = &step->subject.status;
	size_t length = step->payload.length;
	AUTO_FREE char *bytes = xmalloc(length + 1);
	struct stat after;

	ssize_t done = span_read(step->payload, bytes);
	if (done == 0 && step->redo)
		done = count_appended(step, bytes, length);
	if (done < 0)
		return (int)done;
	if (done == 0)
		step_intend(step, (struct intent){ before->id, before->size });

	/* In one call, so that nobody else's bytes come in between. */
	for (off_t written = 0; (size_t)(done + written) < length;) {
		ssize_t count = write(fd, bytes + done + written, length - done - written);
		if (count > 0) {
			written += count;
			continue;
		}

		int r = count < 0 ? -errno : -EIO;
		if (written && fstat(fd, &after) == 0 && after.st_size == before->size + written)
			or_errno(ftruncate(fd, before->size - done));
		return r;
	}
	return 0;
}

int apply_append(struct step *step)
{
	return edit(step, O_APPEND, append);
}

static int resize(struct step *step, int fd)
{
	return or_errno(ftruncate(fd, step->change->resize.size));
}

int apply_resize(struct step *step)
{
	return edit(step, 0, resize);
}

static int allocate(struct step *step, int fd)
{
	const struct extent *extent = &step->change->allocate.extent;
	int mode = step->change->allocate.mode;

	if (mode & ~REPEATABLE_ALLOCATIONS)
		return -EOPNOTSUPP;
	return or_errno(fallocate(fd, mode, extent->offset, (off_t)extent->length));
}

int apply_allocate(struct step *step)
{
	return edit(step, 0, allocate);
}

/* Whether it is as it was, or has only grown. */
static bool is_same_version(int fd, struct timespec mtime, const struct fingerprint *fingerprint)
{
	struct stat status;

	if (fstat(fd, &status) < 0 || !fingerprint_holds(fd, fingerprint))
		return false;
	return compare_times(status.st_mtim, mtime) == 0 ||
	       (fingerprint->size && status.st_size > fingerprint->size);
}

static int copy(struct step *step, int fd)
{
	const struct change *change = step->change;
	struct fingerprint fingerprint = change->copy.fingerprint;
	struct timespec mtime = change->copy.mtime;
	AUTO_FOUND(source);

	int r = find_to_read(step->holdings, &change->copy.source, BIND_SAME, &source);
	if (r < 0)
		return r;

	AUTO_CLOSE int input = found_open(&source, O_RDONLY);
	struct span from = { input, change->copy.from.offset, (off_t)change->copy.from.length };
	if (input < 0)
		return input;
	if (from.length > INT64_MAX - change->copy.to)
		return -EFBIG;

	/* A copy within a file changes its own source. */
	bool within = file_id_equal(&source.status.id, &step->subject.status.id);
	if (!mtime.tv_sec && !mtime.tv_nsec)
		mtime = source.status.mtime;
	if (source.status.size < from.offset + from.length ||
	    (!(within && step->redo) && !is_same_version(input, mtime, &fingerprint)))
		return fail(step->call, -ESTALE, "the source of a copy has changed in the sandbox");

	step_intend(step, (struct intent){ 0 });
	mtime = source.status.mtime;
	r = fingerprint_take(input, source.status.size, &fingerprint);
	if (r == 0)
		r = span_copy(step->call, from, fd, change->copy.to);
	if (r == -ESTALE || (r == 0 && !within && !is_same_version(input, mtime, &fingerprint)))
		return fail(step->call, -ESTALE, "the source of a copy has changed in the sandbox");
	return r;
}

int apply_copy(struct step *step)
{
	return edit(step, 0, copy);
}

int apply_sync(struct step *step)
{
	const struct found *file = &step->subject;

	int r = step_find(step, BIND_SAME);
	if (r < 0 || !(S_ISREG(file->status.mode) || S_ISDIR(file->status.mode)))
		return r;

	AUTO_CLOSE int fd = reopen(file->fd, O_RDONLY);
	if (fd == -EACCES && S_ISREG(file->status.mode))
		fd = reopen_anyway(file->fd, O_WRONLY);
	if (fd < 0)
		return fd == -EACCES ? 0 : fd;
	return fsync(fd) == 0 || errno == EINVAL || errno == EROFS ? 0 : -errno;
}
