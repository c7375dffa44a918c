#include "read_ahead.h"

/* The kernel's own read-ahead comes out of order, so a read may skip this much of its run. */
#define LONGEST_SKIP (256 * KIB)
#define KEPT_BEHIND (2 * MIB)
#define SMALLEST_AHEAD (256 * KIB)
#define RANGES_A_WINDOW 4 /* At least. */
#define RANGES_AHEAD 9
#define MOST_FETCHING 12

/* Who starts at the beginning, and reads nowhere else, mostly goes on to the end. Such a window
 * grows quickly while it is a small part of the file, or the file is modest. */
#define SHORTEST_STREAK (128 * KIB)
#define GROWTH_FROM_THE_START 2
#define QUICK_GROWTH 16
#define MODEST_FILE (16 * MIB)
#define SMALL_PART 32
/* Any other run has to earn it. With what the kernel reads ahead, it gets under twice what it uses.
 */
#define SHORTEST_INNER_STREAK (1536 * KIB)
#define INNER_PERCENTAGE 75

/* Small reads that hop through a file, as an indexed query's do, each wait for a round trip. Where
 * that is long, and the link could bring the gaps in less, they are read through. */
#define SMALL_READ (32 * KIB)
#define LONGEST_HOP (8 * MIB)
#define FEWEST_HOPS 12
#define MOST_STRAYS 3 /* In a row. */
#define LONG_ROUND_TRIP 0.015
/* For so many more, a window of at least this size is tried, to measure the link. */
#define TRIAL_HOPS 16
#define SMALLEST_TRIAL MIB

/* A glance at a header or an index is none. */
static size_t count_runs(const struct content *content)
{
	size_t count = 0;

	for (size_t i = 0; i < MOST_RUNS; i++)
		count += content->runs[i].streak > SMALL_READ;
	return count;
}

/* Records, or the columns of row groups, are read in runs of about one length. */
static size_t expected_streak(const struct content *content)
{
	size_t shortest = SIZE_MAX;

	for (size_t i = 0; i < MOST_RUNS; i++)
		if (content->runs[i].used)
			shortest = MIN(shortest, content->runs[i].streak);
	return count_runs(content) >= 2 ? shortest : 0;
}

static struct run *find_run(struct content *content, off_t offset)
{
	struct run *oldest = content->runs;

	for (struct run *run = content->runs; run < content->runs + MOST_RUNS; run++) {
		if (run->used && offset >= MAX(run->start, run->frontier - KEPT_BEHIND) &&
		    offset - LONGEST_SKIP <= run->frontier)
			return run;
		if (run->used < oldest->used)
			oldest = run;
	}
	*oldest = (struct run){ offset, offset, .expected = expected_streak(content) };
	return oldest;
}

static size_t window_from_the_start(size_t streak, off_t file_size)
{
	if (streak < SHORTEST_STREAK)
		return 0;
	if (file_size <= MODEST_FILE)
		return streak * QUICK_GROWTH;
	return MAX(streak * GROWTH_FROM_THE_START,
		   MIN(streak * QUICK_GROWTH, (size_t)file_size / SMALL_PART));
}

static size_t earned_window(const struct content *content, const struct run *run)
{
	if (run->start == 0 && count_runs(content) <= 1)
		return window_from_the_start(run->streak, content->node->status.size);
	if (run->streak <= run->expected)
		return run->expected < SMALLEST_AHEAD ? 0 : run->expected - run->streak;
	if (run->streak < SHORTEST_INNER_STREAK)
		return 0;
	return (run->streak - SHORTEST_INNER_STREAK) / 100 * INNER_PERCENTAGE;
}

static size_t widest_window(const struct files *files)
{
	size_t share = budget_usage(files->download_memory.budget).limit * 2 / 3 /
		       MAX(contents_count_busy(files), 1);

	return MIN(share, RANGES_AHEAD * files->channel->download_pace.size);
}

static size_t window_for_hops(struct gauge *link, const struct trail *trail)
{
	size_t span = trail->run.frontier - trail->run.start;

	if (trail->hops < FEWEST_HOPS || gauge_latency(link) < LONG_ROUND_TRIP)
		return 0;

	size_t free_gap = gauge_round_trip_bytes(link);
	if (span / trail->hops < free_gap)
		return span * GROWTH_FROM_THE_START;
	if (gauge_has_measured(link) || trail->hops >= FEWEST_HOPS + TRIAL_HOPS)
		return 0;
	return MAX(RANGES_A_WINDOW * free_gap, SMALLEST_TRIAL);
}

static void follow_trail(struct content *content, struct extent extent)
{
	struct gauge *link = &content->node->files->channel->download_gauge;
	struct trail *trail = &content->trail;
	struct run *run = &trail->run;
	off_t gap = extent.offset - run->frontier;

	if (extent.length > SMALL_READ || gap < -KEPT_BEHIND || gap > LONGEST_HOP) {
		if (++trail->strays > MOST_STRAYS)
			*trail = (struct trail){ .run = { extent.offset, extent.offset } };
		return;
	}
	trail->strays = 0;
	trail->hops += gap > 0;
	run->frontier = MAX(run->frontier, extent.offset + (off_t)extent.length);
	run->window = window_for_hops(link, trail);
}

static bool is_near(const struct run *run, const struct range *range)
{
	return range_end(range) > run->frontier - KEPT_BEHIND &&
	       range->extent.offset - run->frontier < RANGES_AHEAD * (off_t)LARGEST_REQUEST;
}

static bool is_near_a_run(const struct content *content, const struct range *range)
{
	for (const struct run *run = content->runs; run < content->runs + MOST_RUNS; run++)
		if (run->used && is_near(run, range))
			return true;
	return content->trail.run.window && is_near(&content->trail.run, range);
}

/* In a large read, the kernel asks for two pieces at once, and may never need the second. */
static bool is_kernels_guess(struct content *content, const struct run *run, off_t offset)
{
	if (offset == run->start)
		return false;

	const struct range *before = range_from(content, offset - 1);
	return offset > run->frontier ||
	       (before && before->extent.offset < offset && before->state == RANGE_FETCHING);
}

bool note_read(struct content *content, struct extent extent)
{
	struct run *run = find_run(content, extent.offset);
	off_t end = extent.offset + (off_t)extent.length;
	bool is_hop = extent.length <= SMALL_READ && extent.offset > run->frontier;
	bool is_guess = !is_hop && is_kernels_guess(content, run, extent.offset);

	run->used = content->used = monotonic_now();
	run->streak += is_hop ? (off_t)extent.length : MAX(end - run->frontier, 0);
	run->frontier = MAX(run->frontier, end);
	run->window = earned_window(content, run);
	follow_trail(content, extent);

	LIST_EACH(range, &content->ranges, struct range, link) {
		bool awaited = range->references > 1U + (range->state == RANGE_FETCHING);
		if (!awaited && !is_near_a_run(content, range))
			range_drop(range);
	}
	return is_guess;
}

static void fill_window(struct content *content, const struct run *run)
{
	struct files *files = content->node->files;
	off_t file_size = content->node->status.size;
	size_t window = MIN(run->window, widest_window(files));
	off_t end = run->frontier + MIN((off_t)window, file_size - run->frontier);
	/* Several ranges should share the window, and none be a sliver left at its edge. */
	off_t size = (off_t)MIN(files->channel->download_pace.size,
				MAX(window / RANGES_A_WINDOW, SMALLEST_AHEAD));

	for (off_t offset = run->frontier; offset < end;) {
		struct range *next = range_from(content, offset);
		if (next && next->extent.offset <= offset) {
			offset = range_end(next);
			continue;
		}

		size_t length = MIN(size, (next ? next->extent.offset : file_size) - offset);
		if (end - run->start == (off_t)run->expected)
			length = MIN(length, (size_t)(end - offset));
		if (offset + (off_t)length > end || content->fetching_ahead >= MOST_FETCHING ||
		    !budget_try_take(&files->download_memory, length))
			return;

		struct range *range = range_new(content, (struct extent){ offset, length }, length);
		range->ahead = range->unhurried = true;
		fetch_ranges(&range, 1);
	}
}

void read_ahead(struct content *content)
{
	const struct run *last = content->runs;

	for (const struct run *run = content->runs; run < content->runs + MOST_RUNS; run++)
		if (run->used > last->used)
			last = run;
	if (content->trail.run.window && !last->window)
		last = &content->trail.run;
	content->on_room = read_ahead;
	if (last->window && !status_is_ahead(content->node) && content->node->pin)
		fill_window(content, last);
}
