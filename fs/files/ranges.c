#include "ranges.h"

#include "listing.h"

#define MOST_AHEAD_A_READER 6
#define MOST_AHEAD 16
#define WORTH_A_LOOK 4 /* Ranges, before the reader has come to them. */
#define SMALLEST_AHEAD (256 * KIB)

static void fill_window(struct ranges *ranges);

static int download_path(struct call *call, struct files *files, struct envd_range *wire,
			 struct progress *progress)
{
	struct retry retry = retry_begin(call, files->envd->link);
	double began = monotonic_now();
	int r;

	UNLOCKED(&files->lock);
	do {
		r = envd_download(&retry, files->envd, wire);
		if (r == -EAGAIN && progress)
			progress->retries++;
	} while (retry_again(&retry, &r));

	if (r == 0 && retry.failures)
		pace_failed(&files->download_pace, wire->length);
	else if (r == 0)
		pace_succeeded(&files->download_pace, wire->filled, monotonic_now() - began);
	return r ?: (int)retry.failures;
}

int download(struct call *call, struct node *file, struct envd_range *wire,
	     struct progress *progress)
{
	for (;;) {
		int r = node_await_place(call, file);
		if (r < 0)
			return r;

		AUTO_FREE char *path = node_path(file);
		uint64_t placed = node_last_placed(file);
		wire->path = path;
		wire->filled = 0;
		r = download_path(call, file->files, wire, progress);
		wire->path = NULL;

		/* After a rename of ours, the bytes may have come from another file, or not at all.
		 */
		if (file->gone)
			return -ESTALE;
		if (node_last_placed(file) != placed)
			continue;
		if (r == -ENOENT || r == -ENOTDIR)
			return fail(call, -ESTALE, "cannot read %s: it was removed in the sandbox",
				    path);
		return r < 0 ? fail(call, r, "cannot read %s: %s", path, call_cause(call, r)) : r;
	}
}

struct ranges *ranges_new(struct node *node)
{
	struct ranges *ranges = NEW(struct ranges);

	ranges->node = node_ref(node);
	ranges->references = 1;
	list_init(&ranges->list);
	progress_start(&ranges->progress);
	return ranges;
}

static void ranges_unref(struct ranges *ranges)
{
	if (--ranges->references)
		return;
	node_unref(ranges->node);
	free(ranges);
}

void ranges_close(struct ranges *ranges)
{
	ranges->closed = true;
	ranges_clear(ranges);
	ranges_unref(ranges);
}

void range_unref(struct range *range)
{
	if (--range->references)
		return;
	if (range->charged)
		budget_give(&range->ranges->node->files->download_memory, range->wire.length);
	ranges_unref(range->ranges);
	free(range->wire.buffer);
	free(range->cause);
	free(range);
}

void range_drop(struct range *range)
{
	if (range->dropped)
		return;
	range->dropped = true;
	list_remove(&range->link);
	range_unref(range);
}

static void count_bytes(struct envd_range *wire)
{
	struct range *range = CONTAINER_OF(wire, struct range, wire);

	if (wire->filled > range->reported)
		range->ranges->progress.bytes += wire->filled - range->reported;
	range->reported = MAX(range->reported, wire->filled);
}

int ranges_look(struct call *call, struct ranges *ranges)
{
	LIST_EACH(range, &ranges->list, struct range, link)
		range->being_looked = range->done;

	ranges->looking = true;
	int r = fetch_status(call, ranges->node);
	ranges->looking = false;
	files_wake(ranges->node->files);

	LIST_EACH(range, &ranges->list, struct range, link)
		range->looked |= r == 0 && range->being_looked;
	return r;
}

static size_t count_unlooked(const struct ranges *ranges)
{
	size_t count = 0;

	LIST_EACH(range, &ranges->list, struct range, link)
		count += range->done && !range->looked;
	return count;
}

static void fetch_range(void *context)
{
	struct range *range = context;
	struct ranges *ranges = range->ranges;
	struct files *files = ranges->node->files;
	struct call call = { .stop = &range->dropped };

	LOCKED(&files->lock);
	int r = download(&call, ranges->node, &range->wire, &ranges->progress);
	range->done = true;
	range->resumed = r > 0;
	range->error = MIN(r, 0);
	range->cause = r < 0 ? xstrdup(call.why) : NULL;
	ranges->running_ahead -= range->ahead;
	files->reading_ahead -= range->ahead;
	if (r >= 0)
		fill_window(ranges);
	files_wake(files);

	/* So that a fast reader does not have to stop for it. */
	ranges->references++;
	range_unref(range);
	if (!ranges->looking && count_unlooked(ranges) >= WORTH_A_LOOK)
		ranges_look(&(struct call){ .stop = &ranges->closed }, ranges);
	ranges_unref(ranges);
}

static off_t range_end(const struct range *range)
{
	return (off_t)(range->wire.offset +
		       (range->done && !range->error ? range->wire.filled : range->wire.length));
}

/* The first range that ends after the offset, or NULL. */
static struct range *range_from(const struct ranges *ranges, off_t offset)
{
	LIST_EACH(range, &ranges->list, struct range, link)
		if (range_end(range) > offset)
			return range;
	return NULL;
}

static struct range *start_range(struct ranges *ranges, off_t offset, size_t length,
				 struct range *before)
{
	struct range *range = NEW(struct range);

	*range = (struct range){
		.ranges = ranges,
		.references = 2, /* The list's and the worker's. */
		.wire = { .buffer = xmalloc(length),
			  .offset = offset,
			  .length = length,
			  .progress = count_bytes },
		.alone = list_empty(&ranges->list),
	};
	ranges->references++;
	list_append(before ? &before->link : &ranges->list, &range->link);
	workers_run(ranges->node->files->workers, fetch_range, range);
	files_keep_ticking(ranges->node->files);
	return range;
}

struct range *ranges_demand(struct ranges *ranges, off_t offset, off_t end)
{
	struct range *range = range_from(ranges, offset);

	if (!range || (off_t)range->wire.offset > offset) {
		size_t length = (range ? MIN(end, (off_t)range->wire.offset) : end) - offset;
		range = start_range(ranges, offset, length, range);
		/* It is one kernel request at most, and waiting for memory here could deadlock. */
		range->charged = budget_try_take(&ranges->node->files->download_memory, length);
	}
	range->references++;
	return range;
}

static void fill_window(struct ranges *ranges)
{
	struct files *files = ranges->node->files;
	off_t end = MIN(ranges->ahead_to, ranges->node->status.size);
	/* Several ranges should share the window, and none be a sliver left at its edge. */
	off_t size = MIN((off_t)files->download_pace.size,
			 MAX((ranges->ahead_to - ranges->ahead_from) / 4, SMALLEST_AHEAD));

	for (off_t offset = ranges->ahead_from; offset < end;) {
		struct range *next = range_from(ranges, offset);
		if (next && (off_t)next->wire.offset <= offset) {
			offset = range_end(next);
			continue;
		}

		off_t limit = next ? (off_t)next->wire.offset : ranges->node->status.size;
		size_t length = MIN(size, limit - offset);
		if (ranges->running_ahead >= MOST_AHEAD_A_READER ||
		    (ranges->running_ahead && files->reading_ahead >= MOST_AHEAD) ||
		    !budget_try_take(&files->download_memory, length))
			return;

		struct range *range = start_range(ranges, offset, length, next);
		range->ahead = range->charged = true;
		range->alone = false;
		ranges->running_ahead++;
		files->reading_ahead++;
	}
}

void ranges_read_ahead(struct ranges *ranges, off_t from, off_t to)
{
	ranges->ahead_from = from;
	ranges->ahead_to = to;
	fill_window(ranges);
}

void ranges_trim(struct ranges *ranges, off_t from, off_t to)
{
	LIST_EACH(range, &ranges->list, struct range, link) {
		bool awaited = range->references > 1U + !range->done;
		if (!awaited && (range_end(range) <= from || (off_t)range->wire.offset >= to))
			range_drop(range);
	}
}

void ranges_clear(struct ranges *ranges)
{
	ranges->ahead_to = ranges->ahead_from;
	LIST_EACH(range, &ranges->list, struct range, link)
		range_drop(range);
	files_wake(ranges->node->files);
}
