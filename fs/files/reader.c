#include "reader.h"

#include "attributes.h"
#include "draft.h"
#include "listing.h"
#include "lookup.h"
#include "ranges.h"
#include "small_files.h"

/* The kernel's own read-ahead comes out of order, and after an invalidation, again. */
#define DISORDER (2 * MIB)
#define SHORTEST_STREAK (256 * KIB)
#define AHEAD_PER_BYTE_READ 16
#define RANGES_AHEAD 9
#define SAMPLE_SIZE (4 * KIB)
#define IDLE_SECONDS 3.0
#define MOST_RESTARTS 3
#define UNSIZED_LIMIT (8 * MIB)

extern const char guest_read_sh[];

/* Reads that follow each other. */
struct pass {
	off_t start, frontier;
	size_t streak; /* Bytes asked for without a long pause. */
	bool delivered, reached_end;
	struct sample sample; /* The last bytes delivered. */
};

struct reader {
	struct list link;
	struct node *node;
	struct ranges *ranges;
	struct pass pass;
	unsigned edits, rewrites, doubts; /* The node's, as of what is in `ranges`. */
	bool on_cached_pages, in_doubt, stale, resolving, cancelled, counted;
	unsigned reading;
	double last_read;
	struct buf unsized;
};

struct reader *reader_new(struct node *node, bool on_cached_pages)
{
	struct reader *reader = NEW(struct reader);

	*reader = (struct reader){
		.node = node,
		.ranges = ranges_new(node),
		.edits = node->edits,
		.rewrites = node->rewrites,
		.doubts = node->doubts,
		.on_cached_pages = on_cached_pages,
	};
	if (on_cached_pages && node->last_read.edits == node->edits)
		reader->pass.sample = node->last_read;
	list_append(&node->files->readers, &reader->link);
	return reader;
}

void reader_free(struct reader *reader)
{
	if (!reader)
		return;
	list_remove(&reader->link);
	ranges_close(reader->ranges);
	buf_free(&reader->unsized);
	free(reader);
}

bool node_is_unsized(const struct node *node)
{
	const struct file_status *status = &node->status;

	return node->parent && node->parent->status.size == 0 && status->inode &&
	       status->blocks == 0 && (status->size == 0 || status->size == 4 * KIB);
}

bool node_has_outdated_reader(const struct node *node)
{
	if (!node->opens || !(node->rewrites || node->doubts))
		return false;
	LIST_EACH(reader, &node->files->readers, struct reader, link)
		if (reader->node == node && (reader->pass.delivered || reader->on_cached_pages) &&
		    (reader->rewrites != node->rewrites || reader->doubts != node->doubts) &&
		    !node->written_here)
			return true;
	return false;
}

static ssize_t read_unsized(struct call *call, struct reader *reader, char *buffer, size_t size,
			    off_t offset)
{
	if (offset == 0 || !reader->unsized.data) {
		AUTO_FREE char *path = node_path(reader->node);
		AUTO_BUF script = { 0 };
		AUTO_BUF content = { 0 };

		script_begin(&script, guest_read_sh);
		script_call(&script, "read_unsized", path, SCRIPT_NUMBER(UNSIZED_LIMIT + 1), NULL);
		int r = files_ask(call, reader->node->files, &script, &content, UNSIZED_LIMIT);
		if (r < 0)
			return fail(call, r == -EMSGSIZE ? -EFBIG : r, "cannot read %s: %s", path,
				    call_cause(call, r));
		buf_truncate(&reader->unsized, 0);
		buf_add(&reader->unsized, content.data, content.length);
	}

	size_t start = MIN((size_t)offset, reader->unsized.length);
	size_t length = MIN(size, reader->unsized.length - start);
	memcpy(buffer, reader->unsized.data + start, length);
	return (ssize_t)length;
}

static ssize_t read_directly(struct call *call, struct node *file, char *buffer, size_t size,
			     off_t offset)
{
	struct envd_range wire = { .buffer = buffer, .offset = offset, .length = size };
	int r = download(call, file, &wire, NULL);

	return r < 0 ? r : (ssize_t)wire.filled;
}

/* The file is being written here. Nothing is kept or fetched ahead, as it would soon be wrong. */
static ssize_t read_draft(struct call *call, struct node *node, char *buffer, size_t size,
			  off_t offset)
{
	AUTO_DRAFT *draft = draft_ref(node->draft);
	size_t length =
		offset < node->status.size ? MIN((off_t)size, node->status.size - offset) : 0;
	struct node *source;

	if (length == 0 || (draft->replacing && !draft->stage)) {
		memset(buffer, 0, length);
		payload_overlay(&draft->filling, buffer, length, offset);
		return (ssize_t)length;
	}

	int r = draft_settle(call, draft, &source);
	AUTO_NODE *file = node_ref(source);
	r = r ?: queue_await(call, node->files, MAX(draft->last_change, node->changed));
	if (draft->failed)
		return -EAGAIN;

	ssize_t count = r
				?: file->unborn && file != node
				   ? 0
				   : read_directly(call, file, buffer, length, offset);
	return count == -ESTALE && file != node && file->gone ? -EAGAIN : count;
}

static int outdated(struct call *call, struct reader *reader)
{
	AUTO_FREE char *path = node_path(reader->node);

	reader->stale = true;
	ranges_clear(reader->ranges);
	return fail(call, -ESTALE, "%s was changed in the sandbox while it was being read", path);
}

static void follow_pass(struct reader *reader, off_t offset, size_t size)
{
	struct pass *pass = &reader->pass;
	bool continues = offset > pass->start && offset >= pass->frontier - DISORDER &&
			 offset - DISORDER <= pass->frontier;

	/* Unless it starts over, the first read may go on from pages that the kernel had. */
	if (reader->on_cached_pages && offset > 0 && !pass->frontier) {
		pass->delivered = true;
	} else if (!continues) {
		*pass = (struct pass){ .start = offset };
		reader->stale = reader->in_doubt = false;
	}
	pass->streak += offset + (off_t)size > pass->frontier ? size : 0;
	pass->frontier = MAX(pass->frontier, offset + (off_t)size);
}

/* Catches up with what is known of the file. */
static int follow_file(struct call *call, struct reader *reader)
{
	const struct node *node = reader->node;
	const struct pass *pass = &reader->pass;

	if (reader->rewrites != node->rewrites && pass->delivered && !pass->reached_end)
		reader->stale = true;
	if (reader->stale)
		return outdated(call, reader);

	/* For one who follows the end of a file, a mere touch must not be fatal. */
	if (reader->rewrites != node->rewrites || reader->doubts != node->doubts)
		reader->in_doubt = true;
	if (reader->edits != node->edits) {
		ranges_clear(reader->ranges);
		if (reader->rewrites == node->rewrites)
			reader->pass.sample.length = 0; /* Our own write may have changed it. */
	}
	reader->edits = node->edits;
	reader->rewrites = node->rewrites;
	reader->doubts = node->doubts;
	return 0;
}

static struct sample sample_of(const struct node *node, const char *bytes, size_t length,
			       off_t offset)
{
	size_t skipped = length - MIN(length, SAMPLE_SIZE);

	return (struct sample){
		.offset = offset + (off_t)skipped,
		.length = length - skipped,
		.hash = hash_bytes(bytes + skipped, length - skipped, 0),
		.edits = node->edits,
	};
}

/* The file has grown or been touched. It is the same one if the bytes seen last are still there. */
static int resolve_doubt(struct call *call, struct reader *reader, const struct range *range)
{
	bool delivered = reader->pass.delivered;
	struct sample known = reader->pass.sample;
	char bytes[SAMPLE_SIZE];

	if (!known.length)
		known = sample_of(reader->node, range->wire.buffer, range->wire.filled,
				  (off_t)range->wire.offset);

	ssize_t count = read_directly(call, reader->node, bytes, known.length, known.offset);
	if (count < 0)
		return (int)count;
	reader->in_doubt = false;
	if (hash_bytes(bytes, count, 0) == known.hash)
		return 0;
	ranges_clear(reader->ranges);
	return delivered ? outdated(call, reader) : -EAGAIN;
}

/* The file's status has been fetched since the range came, and tells whether the range will do. */
static int confirm(struct call *call, struct reader *reader, struct range *range)
{
	int r = reader->node->gone ? outdated(call, reader) : follow_file(call, reader);

	if (r == 0 && reader->in_doubt && !range->dropped) {
		reader->resolving = true;
		r = resolve_doubt(call, reader, range);
		reader->resolving = false;
		files_wake(reader->node->files);
	}
	range->confirmed = r == 0;
	return r;
}

static bool speaks_for_itself(const struct reader *reader, const struct range *range)
{
	const struct file_status *status = &reader->node->status;

	return range->alone && !range->resumed && !reader->pass.delivered &&
	       range->wire.file_size == (uint64_t)status->size &&
	       (range->wire.modified == -1 || range->wire.modified == status->mtime.tv_sec);
}

/* -EAGAIN if the range is of no use any more. */
static int await_range(struct call *call, struct reader *reader, struct range *range)
{
	int r = 0;

	while (r == 0 && !range->dropped && !range->confirmed) {
		if (range->error) {
			r = fail(call, range->error, "%s", range->cause);
			range_drop(range);
		} else if (range->done && speaks_for_itself(reader, range)) {
			range->confirmed = true;
		} else if (range->looked && !reader->resolving) {
			r = confirm(call, reader, range);
		} else if (range->done && !range->looked && !reader->ranges->looking) {
			r = ranges_look(call, reader->ranges);
		} else {
			r = files_wait(call, reader->node->files);
		}
	}
	return r ?: range->dropped || reader->edits != reader->node->edits ? -EAGAIN : 0;
}

static bool is_busy(const struct reader *reader)
{
	return !list_empty(&reader->ranges->list) || reader->reading;
}

size_t readers_count_busy(struct files *files)
{
	size_t count = 0;

	LIST_EACH(reader, &files->readers, struct reader, link)
		count += is_busy(reader);
	return count;
}

static void steer_read_ahead(struct reader *reader)
{
	struct files *files = reader->node->files;
	const struct pass *pass = &reader->pass;
	size_t window = 0;

	if (pass->streak >= SHORTEST_STREAK) {
		size_t share = budget_usage(files->download_memory.budget).limit * 2 / 3 /
			       MAX(readers_count_busy(files), 1);
		window = MIN(MIN(pass->streak * AHEAD_PER_BYTE_READ, share),
			     RANGES_AHEAD * files->download_pace.size);
	}
	ranges_trim(reader->ranges, pass->frontier - DISORDER,
		    pass->frontier + (window ? RANGES_AHEAD * (off_t)LARGEST_REQUEST : DISORDER));
	ranges_read_ahead(reader->ranges, pass->frontier, pass->frontier + (off_t)window);
}

static ssize_t read_ranges(struct call *call, struct reader *reader, char *buffer, size_t size,
			   off_t offset)
{
	off_t end = offset + MIN((off_t)size, reader->node->status.size - offset);

	reader->node->files->stats.files_downloaded += !reader->counted;
	reader->counted = true;
	for (off_t at = offset; at < end;) {
		AUTO(range_unrefp) struct range *range = ranges_demand(reader->ranges, at, end);
		steer_read_ahead(reader);
		int r = await_range(call, reader, range);
		if (r < 0)
			return r;

		off_t length = MIN(end, (off_t)(range->wire.offset + range->wire.filled)) - at;
		if (length > 0)
			memcpy(buffer + (at - offset),
			       range->wire.buffer + (at - range->wire.offset), length);
		range->consumed += MAX(length, 0);
		if (length <= 0 || range->consumed >= range->wire.filled)
			range_drop(range);
		if (length <= 0)
			return -EAGAIN;
		at += length;
		reader->pass.delivered |= at < end;
	}
	return end - offset;
}

static ssize_t try_read(struct call *call, struct reader *reader, char *buffer, size_t size,
			off_t offset, bool last_resort)
{
	struct node *node = reader->node;

	if (reader->cancelled)
		return fail(call, -ECANCELED, "the download of %s was cancelled", node->name);
	if (draft_is_ahead(node->draft))
		return read_draft(call, node, buffer, size, offset);

	int r = queue_await(call, node->files, node_last_change(node))
			?: node_await_place(call, node);
	if (r == 0 && node_is_unsized(node))
		return read_unsized(call, reader, buffer, size, offset);
	if (r == 0 && (offset >= node->status.size || !node->checked))
		r = ensure_status(call, node);
	r = r ?: follow_file(call, reader);
	if (r < 0 || offset >= node->status.size)
		return r;
	if (draft_is_ahead(node->draft))
		return -EAGAIN;

	/* A file that never holds still can only be read as it comes. */
	if (last_resort)
		return read_directly(call, node, buffer, size, offset);

	ssize_t count = snapshot_read(call, node, buffer, size, offset);
	if (count != -ENODATA)
		return count;
	return offset < node->status.size ? read_ranges(call, reader, buffer, size, offset)
					  : -EAGAIN;
}

ssize_t reader_read(struct call *call, struct reader *reader, char *buffer, size_t size,
		    off_t offset)
{
	struct pass *pass = &reader->pass;
	ssize_t count = -EAGAIN;

	reader->reading++;
	follow_pass(reader, offset, size);
	for (unsigned restarts = 0; count == -EAGAIN; restarts++)
		count = try_read(call, reader, buffer, size, offset, restarts >= MOST_RESTARTS);
	reader->reading--;
	reader->last_read = monotonic_now();

	if (count > 0) {
		reader->node->was_read = pass->delivered = true;
		pass->reached_end |= offset + count >= reader->node->status.size;
		reader->node->last_read = pass->sample =
			sample_of(reader->node, buffer, count, offset);
	}
	return count;
}

bool readers_tick(struct files *files)
{
	double now = monotonic_now();

	LIST_EACH(reader, &files->readers, struct reader, link) {
		progress_tick(&reader->ranges->progress);
		if (is_busy(reader) && !reader->reading && now - reader->last_read > IDLE_SECONDS) {
			ranges_clear(reader->ranges);
			reader->pass.streak = 0;
		}
	}
	return readers_count_busy(files);
}

void readers_describe(struct files *files, const char *prefix, json_object *array)
{
	LIST_EACH(reader, &files->readers, struct reader, link)
		if (is_busy(reader))
			progress_describe(&reader->ranges->progress, reader->node, prefix,
					  "download", reader->node->status.size, array);
}

size_t readers_cancel(struct files *files, const struct node *within)
{
	size_t count = 0;

	LIST_EACH(reader, &files->readers, struct reader, link) {
		bool is_transfer =
			is_busy(reader) || (reader->pass.delivered && !reader->pass.reached_end);
		if (is_transfer && node_is_within(reader->node, within)) {
			reader->cancelled = true;
			ranges_clear(reader->ranges);
			count++;
		}
	}
	return count;
}
