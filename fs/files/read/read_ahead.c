#include "read_ahead.h"

/* The kernel's own read-ahead comes out of order, and after an invalidation, again. */
#define DISORDER (256 * KIB)
#define KEPT_BEHIND (2 * MIB)
#define SMALLEST_AHEAD (256 * KIB)
#define RANGES_AHEAD 9
#define MOST_FETCHING 6

/* Who starts at the beginning, and reads nowhere else, mostly goes on to the end. */
#define MODEST_FILE (16 * MIB)
#define GROWTH_IN_A_MODEST_FILE 16
#define GROWTH_FROM_THE_START 2
#define SHORTEST_STREAK (128 * KIB)
/* Any other run has to earn it. */
#define SHORTEST_INNER_STREAK (768 * KIB)
#define INNER_PERCENTAGE 60

static struct run *find_run(struct content *content, off_t offset)
{
	struct run *oldest = content->runs;

	for (struct run *run = content->runs; run < content->runs + MOST_RUNS; run++) {
		if (run->used && offset >= MAX(run->start, run->frontier - KEPT_BEHIND) &&
		    offset - DISORDER <= run->frontier)
			return run;
		if (run->used < oldest->used)
			oldest = run;
	}
	*oldest = (struct run){ .start = offset, .frontier = offset };
	return oldest;
}

static size_t count_runs(const struct content *content)
{
	size_t count = 0;

	for (size_t i = 0; i < MOST_RUNS; i++)
		count += content->runs[i].used > 0;
	return count;
}

static size_t earned_window(const struct content *content, const struct run *run)
{
	if (run->start > 0 || count_runs(content) > 1)
		return run->streak < SHORTEST_INNER_STREAK ? 0
							   : run->streak / 100 * INNER_PERCENTAGE;
	if (run->streak < SHORTEST_STREAK)
		return 0;
	if (content->node->status.size <= MODEST_FILE)
		return run->streak * GROWTH_IN_A_MODEST_FILE;
	return run->streak * GROWTH_FROM_THE_START;
}

static size_t widest_window(const struct files *files)
{
	size_t share = budget_usage(files->download_memory.budget).limit * 2 / 3 /
		       MAX(contents_count_busy(files), 1);

	return MIN(share, RANGES_AHEAD * files->channel->download_pace.size);
}

static bool is_near_a_run(const struct content *content, const struct range *range)
{
	for (const struct run *run = content->runs; run < content->runs + MOST_RUNS; run++)
		if (run->used && range_end(range) > run->frontier - KEPT_BEHIND &&
		    range->extent.offset - run->frontier < RANGES_AHEAD * (off_t)LARGEST_REQUEST)
			return true;
	return false;
}

void note_read(struct content *content, struct extent extent)
{
	struct run *run = find_run(content, extent.offset);
	off_t end = extent.offset + (off_t)extent.length;

	run->used = content->used = monotonic_now();
	run->streak += MAX(end - run->frontier, 0);
	run->frontier = MAX(run->frontier, end);
	run->window = earned_window(content, run);
	if (run->window)
		run->window = MIN(run->window, widest_window(content->node->files));

	LIST_EACH(range, &content->ranges, struct range, link) {
		bool awaited = range->references > 1U + (range->state == RANGE_FETCHING);
		if (!awaited && !is_near_a_run(content, range))
			range_drop(range);
	}
}

static void fill_window(struct content *content, const struct run *run)
{
	struct files *files = content->node->files;
	off_t file_size = content->node->status.size;
	off_t end = run->frontier + MIN((off_t)run->window, file_size - run->frontier);
	/* Several ranges should share the window, and none be a sliver left at its edge. */
	off_t size = (off_t)MIN(files->channel->download_pace.size,
				MAX(run->window / 4, SMALLEST_AHEAD));

	for (off_t offset = run->frontier; offset < end;) {
		struct range *next = range_from(content, offset);
		if (next && next->extent.offset <= offset) {
			offset = range_end(next);
			continue;
		}

		size_t length = MIN(size, (next ? next->extent.offset : file_size) - offset);
		if (content->fetching_ahead >= MOST_FETCHING ||
		    !budget_try_take(&files->download_memory, length))
			return;

		struct range *range = range_new(content, (struct extent){ offset, length }, length);
		range->ahead = true;
		fetch_ranges(&range, 1);
	}
}

void read_ahead(struct content *content)
{
	const struct run *last = content->runs;

	for (const struct run *run = content->runs; run < content->runs + MOST_RUNS; run++)
		if (run->used > last->used)
			last = run;
	content->on_room = read_ahead;
	if (!status_is_ahead(content->node) && content->node->pin)
		fill_window(content, last);
}
