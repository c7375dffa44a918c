#include "transfer.h"

#include <fcntl.h>
#include <sys/param.h>

#include <e2bfs/wire/changes.h>
#include <e2bfs/wire/reads.h>

#include "bytes.h"
#include "descriptor.h"
#include "status.h"

#define READ_TRIES 8
#define READ_PAUSE 0.001 /* Seconds, times the tries so far. */
#define UNSIZED_BUFFER (64UL << 10)

/* One item of a read. */
struct reading {
	struct errand *errand;
	const struct read_item *item;
	int fd;
	struct read_result result;
	struct sight sight;
};

/* One that would wait for more, as /proc/kmsg does, ends there. */
static int read_unsized(struct reading *reading)
{
	size_t wanted = reading->item->extent.length, *length = &reading->result.length;
	char buffer[UNSIZED_BUFFER];

	while (*length < wanted) {
		ssize_t count = read(reading->fd, buffer, MIN(wanted - *length, sizeof(buffer)));
		if (count == 0 || (count < 0 && errno == EAGAIN))
			break;

		int r = count < 0 ? -errno : errand_add(reading->errand, buffer, count);
		if (r < 0)
			return r;
		*length += count;
	}

	int r = sight_at(reading->fd, "", &reading->sight);
	if (wanted)
		reading->sight.sighting.status.size = (off_t)*length;
	return r;
}

/* -ESTALE if the file was changed meanwhile. */
static int read_once(struct reading *reading)
{
	const struct file_status *before = &reading->sight.sighting.status;
	const struct fingerprint *known = &reading->item->known;
	const struct extent *extent = &reading->item->extent;
	struct read_result *result = &reading->result;
	struct file_status after;

	int r = sight_at(reading->fd, "", &reading->sight);
	if (r == 0)
		r = fingerprint_take(reading->fd, before->size, &result->fingerprint);
	if (r < 0)
		return r;

	if (known->size == before->size)
		result->known_holds = known->hash == result->fingerprint.hash;
	else
		result->known_holds =
			known->size < before->size && fingerprint_holds(reading->fd, known);

	result->length = MIN(extent->length, (size_t)MAX(before->size - extent->offset, 0));
	ssize_t count =
		errand_add_from(reading->errand, reading->fd, extent->offset, result->length);
	r = count < 0 ? (int)count : status_at(reading->fd, "", &after);
	if (r < 0)
		return r;

	bool same = after.size == before->size && compare_times(after.mtime, before->mtime) == 0;
	bool grown =
		after.size > before->size && fingerprint_holds(reading->fd, &result->fingerprint);
	return (size_t)count == result->length && (same || grown) ? 0 : -ESTALE;
}

static int read_item(const struct holdings *holdings, struct reading *reading)
{
	const struct read_item *item = reading->item;
	uint64_t start = reading->errand->length;
	AUTO_FOUND(file);

	int r = find_to_read(holdings, &item->file, item->binding, &file);
	if (r < 0)
		return r;

	if (!item->extent.length && !item->known.size)
		file.was_open = false;
	AUTO_CLOSE int fd = reading->fd = found_open(&file, O_RDONLY);
	if (fd == -EACCES && !item->extent.length) {
		reading->result.known_holds = !item->known.size;
		return sight_at(file.fd, "", &reading->sight);
	}
	if (fd < 0)
		return fd;
	if (file.status.traits & TRAIT_UNSIZED)
		return read_unsized(reading);

	for (int tries = 1; (r = read_once(reading)) == -ESTALE && tries < READ_TRIES; tries++) {
		errand_rewind(reading->errand, start);
		call_sleep(&reading->errand->call, READ_PAUSE * (tries - 1));
	}
	return r;
}

int serve_read(const struct holdings *holdings, struct errand *errand)
{
	struct wire *arguments = &errand->arguments;

	for (size_t i = 0; i < MOST_READ_ITEMS && wire_has_more(arguments); i++) {
		struct read_item item = { 0 };
		struct reading reading = { .errand = errand, .item = &item };
		uint64_t start = errand->length;

		wire_read_item(arguments, &item);
		if (arguments->broken)
			break;
		if (errand->call.cancelled)
			return -EAGAIN;
		if (start + item.extent.length > LONGEST_READ)
			return fail(&errand->call, -EPROTO, "a read is too long");

		reading.result.error = -read_item(holdings, &reading);
		reading.result.sighting = reading.sight.sighting;
		if (reading.result.error)
			errand_rewind(errand, start);
		wire_read_result(WIRE_WRITER(&errand->reply), &reading.result);
	}
	return errand_check_arguments(errand);
}

int serve_seek(const struct holdings *holdings, struct errand *errand)
{
	struct seek seek = { 0 };
	AUTO_FOUND(file);

	wire_seek(&errand->arguments, &seek);
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = find_to_read(holdings, &seek.file, BIND_SAME, &file);
	if (r < 0)
		return r;

	AUTO_CLOSE int fd = found_open(&file, O_RDONLY);
	if (fd < 0)
		return fd;

	off_t offset = lseek(fd, seek.offset, seek.for_hole ? SEEK_HOLE : SEEK_DATA);
	if (offset < 0)
		return -errno;
	wire_offset(WIRE_WRITER(&errand->reply), &offset);
	return 0;
}

int serve_stage(const struct holdings *holdings, struct errand *errand)
{
	struct extent extents[MOST_EXTENTS];
	struct file_ref ref = { 0 };
	size_t count = 0;
	bool replaces;
	AUTO_FOUND(stage);

	wire_file_ref(&errand->arguments, &ref);
	wire_require(&errand->arguments, ref.stage);
	wire_bool(&errand->arguments, &replaces);
	while (count < MOST_EXTENTS && wire_has_more(&errand->arguments))
		wire_extent(&errand->arguments, &extents[count++]);
	int r = errand_check_arguments(errand);
	if (r == 0)
		r = find_to_change(holdings, &ref, BIND_SAME, &stage);
	if (r < 0)
		return r;

	AUTO_CLOSE int fd = found_open(&stage, O_WRONLY);
	if (fd < 0)
		return fd;
	for (size_t i = 0; i < count && r == 0; i++)
		r = errand_write_to(errand, fd, extents[i].offset, extents[i].length,
				    stages_guard(holdings->stages, ref.stage));
	if (r == 0 && replaces && count)
		start_writeback(fd, extents[0], extents[count - 1]);
	if (r == 0)
		wire_file_id(WIRE_WRITER(&errand->reply), &stage.status.id);
	return r;
}
