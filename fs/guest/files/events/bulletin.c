#include "bulletin.h"

#include <sys/param.h>

#include <e2bfs/base/thread.h>

#include "../status.h"
#include "lookout.h"

/* The share of the link, in bytes. */
#define BURST (192.0 * 1024) /* Which keeps the events below MOST_EVENTS. */
#define EACH_SECOND (32.0 * 1024)
#define TYPICAL_EVENT 160
#define LONGEST_SIGHTED (256UL << 10) /* Past this, a piece of news has only names. */
#define SHORTEST_INTERVAL 0.02        /* Seconds. */
#define STORM_INTERVAL 0.25

/* In a storm, a directory with no more events than this keeps them. */
#define FEW_EVENTS 4
#define MOST_IN_A_STORM 256

struct head_count {
	struct table_slot slot;
	struct file_id directory;
	size_t events;
	bool told;
};

/* An event that has left the journal, and owns its names. */
struct item {
	struct happening event;
	uint64_t stamp;
};

struct bulletin {
	const struct holdings *holdings;
	uint64_t began; /* A stamp. */
	struct bookmark bookmark;
	double allowance, allowed_at;
	bool lost, stormy;
	size_t unwatched;
	struct buf items;
};

static void add_item(struct bulletin *bulletin, struct happening event, uint64_t stamp)
{
	struct item item = { event, stamp };

	item.event.at.name = xstrdup(event.at.name ?: "");
	item.event.from.name = xstrdup(event.from.name ?: "");
	buf_add(&bulletin->items, &item, sizeof(item));
}

static void add_overflow(struct bulletin *bulletin, struct file_id directory)
{
	add_item(bulletin, (struct happening){ EVENT_OVERFLOW, .at.directory = directory }, 0);
}

static struct item *items_of(const struct bulletin *bulletin)
{
	return (struct item *)bulletin->items.data;
}

static size_t count_items(const struct buf *items)
{
	return items->length / sizeof(struct item);
}

static void free_items(struct buf *items)
{
	for (size_t i = 0; i < count_items(items); i++) {
		const struct happening *event = &((struct item *)items->data)[i].event;
		free((char *)event->at.name);
		free((char *)event->from.name);
	}
	buf_free(items);
}

static void resume(void *context, struct journal *journal)
{
	struct bulletin *bulletin = context;

	bulletin->lost = !journal_resume(journal, &bulletin->bookmark);
}

static void collect(void *context, struct journal *journal)
{
	struct bulletin *bulletin = context;
	const struct journal_entry *entry =
		journal_seek(journal, &bulletin->bookmark, &bulletin->lost);

	for (; entry; entry = journal_pass(journal, entry, &bulletin->bookmark))
		add_item(bulletin, entry->event, entry->stamp);
}

/* The counts of a storm, with room for all of them. */
struct census {
	struct table table;
	struct head_count *counts;
};

static struct head_count *count_of(struct census *census, const struct whereabouts *where)
{
	uint64_t hash = hash_u64(where->directory.inode, 0);

	TABLE_EACH(count, &census->table, hash, struct head_count, slot)
		if (file_id_equal(&count->directory, &where->directory))
			return count;

	struct head_count *count = &census->counts[census->table.count];
	count->directory = where->directory;
	table_insert(&census->table, &count->slot, hash);
	return count;
}

static bool is_crowded(struct census *census, const struct whereabouts *where)
{
	return *where->name && count_of(census, where)->events > FEW_EVENTS;
}

static void give_up_on(struct bulletin *bulletin, struct census *census,
		       const struct whereabouts *where)
{
	struct head_count *count = count_of(census, where);

	if (*where->name && !count->told)
		add_overflow(bulletin, where->directory);
	count->told = true;
}

/* Moves of directories are kept, since a shell may be in one. */
static void thin_out(struct bulletin *bulletin)
{
	AUTO(free_items) struct buf all = bulletin->items;
	const struct item *items = items_of(bulletin);
	size_t count = count_items(&all);
	struct census census = { .counts = xcalloc(2 * count, sizeof(struct head_count)) };

	bulletin->items = (struct buf){ 0 };
	for (size_t i = 0; i < count; i++) {
		count_of(&census, &items[i].event.at)->events++;
		count_of(&census, &items[i].event.from)->events++;
	}
	for (size_t i = 0; i < count; i++) {
		const struct happening *event = &items[i].event;
		bool moves_directory = event->kind == EVENT_MOVE && (event->marks & MARK_DIRECTORY);
		size_t most = moves_directory ? 2 * MOST_IN_A_STORM : MOST_IN_A_STORM;

		if (count_items(&bulletin->items) >= most) {
			bulletin->lost = true;
		} else if (moves_directory || (!is_crowded(&census, &event->at) &&
					       !is_crowded(&census, &event->from))) {
			add_item(bulletin, *event, items[i].stamp);
		} else {
			give_up_on(bulletin, &census, &event->at);
			give_up_on(bulletin, &census, &event->from);
		}
	}
	table_free(&census.table);
	free(census.counts);
}

static void sight_spot(const struct holdings *holdings, int directory, struct spot *spot,
		       struct sight *sight)
{
	uint64_t stamp = stamp_now();
	const struct file_status *status = &sight->sighting.status;

	int r = sight_at(directory, spot->name, sight);
	if (r == 0 || r == -ENOENT)
		spot->stamp = stamp;
	if (r < 0)
		return;
	spot->file = sight->sighting;

	/* Else a tree would be followed to any depth, with nobody to care. */
	if (S_ISDIR(status->mode) && lookout_has_entered(holdings->lookout, &spot->directory)) {
		directories_hold(holdings->directories, directory, spot->name, status);
		lookout_watch(holdings->lookout, directory, spot->name, status, INTEREST_GLIMPSED);
	}
}

/* False if the directory is gone, or is not held. */
static bool survey(const struct holdings *holdings, struct spot *spot, struct sight *sights,
		   bool with_parent)
{
	const struct directory_ref ref = { "", spot->directory, "" };

	if (!*spot->name)
		return true;

	AUTO_CLOSE int directory = directories_open(holdings->directories, &ref);
	if (directory < 0)
		return false;
	sight_spot(holdings, directory, spot, &sights[0]);
	if (with_parent && sight_at(directory, "", &sights[1]) == 0 &&
	    file_id_equal(&sights[1].sighting.status.id, &spot->directory))
		spot->parent = sights[1].sighting;
	return true;
}

/* Whether it changes a directory's own status, and the next does not change the same. */
static bool is_last_of_its_directory(const struct item *item, const struct item *end)
{
	const struct happening *event = &item->event, *next = &item[1].event;

	if (event->kind == EVENT_CHANGE)
		return false;
	return item + 1 == end || next->kind == EVENT_CHANGE || next->kind == EVENT_OVERFLOW ||
	       !file_id_equal(&event->at.directory, &next->at.directory);
}

static void add_event(const struct bulletin *bulletin, const struct item *item, struct buf *news)
{
	const struct happening *told = &item->event;
	const struct item *end = items_of(bulletin) + count_items(&bulletin->items);
	bool is_last_word = !(told->marks & MARK_OUTDATED) && item->stamp > bulletin->began;
	struct sight sights[4];
	struct event event = {
		.kind = told->kind,
		.marks = told->marks,
		.at = { told->at.directory, told->at.name },
		.from = { told->from.directory, told->from.name },
	};

	if (news->length < LONGEST_SIGHTED) {
		bool found = survey(bulletin->holdings, &event.at, &sights[0],
				    is_last_of_its_directory(item, end));
		if (!found && is_last_word && event.kind == EVENT_REMOVE)
			event.at.stamp = item->stamp;
		survey(bulletin->holdings, &event.from, &sights[2],
		       !file_id_equal(&told->at.directory, &told->from.directory));
	}
	wire_event(WIRE_WRITER(news), &event);
}

static void refill(struct bulletin *bulletin)
{
	double now = monotonic_now();

	bulletin->allowance += (now - bulletin->allowed_at) * EACH_SECOND;
	bulletin->allowance = MIN(bulletin->allowance, BURST);
	bulletin->allowed_at = now;
}

/* Returns whether there was anything to tell, or a negative errno. */
static int tell(struct bulletin *bulletin, struct errand *errand, bool even_nothing)
{
	AUTO_BUF news = { 0 };

	lookout_read(bulletin->holdings->lookout, collect, bulletin);
	refill(bulletin);
	bulletin->stormy =
		(double)count_items(&bulletin->items) * TYPICAL_EVENT > MAX(bulletin->allowance, 0);
	if (bulletin->stormy)
		thin_out(bulletin);
	if (bulletin->lost)
		add_overflow(bulletin, (struct file_id){ 0 });
	bulletin->lost = false;
	if (!bulletin->items.length && !even_nothing)
		return false;

	wire_bookmark(WIRE_WRITER(&news), &bulletin->bookmark);
	for (size_t i = 0; i < count_items(&bulletin->items); i++)
		add_event(bulletin, &items_of(bulletin)[i], &news);
	free_items(&bulletin->items);
	bulletin->allowance -= (double)news.length;

	int r = errand_tell(errand, news.data, news.length);
	return r < 0 ? r : true;
}

static void choose_favourites(struct bulletin *bulletin, struct wire *arguments)
{
	const struct holdings *holdings = bulletin->holdings;

	lookout_forget_favourites(holdings->lookout);
	for (size_t i = 0; i < MOST_FAVOURITES && wire_has_more(arguments); i++) {
		struct directory_ref ref = { 0 };
		struct file_status status;

		wire_directory_ref(arguments, &ref);
		if (arguments->broken)
			return;

		AUTO_CLOSE int directory = directories_open(holdings->directories, &ref);
		if (directory >= 0 && status_at(directory, "", &status) == 0 &&
		    !lookout_watch(holdings->lookout, directory, "", &status, INTEREST_FAVOURITE))
			bulletin->unwatched++;
	}
}

int serve_events(const struct holdings *holdings, struct errand *errand)
{
	struct bulletin bulletin = {
		.holdings = holdings,
		.began = stamp_now(),
		.allowance = BURST,
		.allowed_at = monotonic_now(),
	};
	bool has_favourites = false;

	wire_bookmark(&errand->arguments, &bulletin.bookmark);
	wire_bool(&errand->arguments, &has_favourites);
	if (has_favourites)
		choose_favourites(&bulletin, &errand->arguments);
	int r = errand_check_arguments(errand);
	if (r < 0)
		return r;

	lookout_read(holdings->lookout, resume, &bulletin);
	r = tell(&bulletin, errand, true);
	while (r >= 0 && errand_is_heard(errand)) {
		double debt = -bulletin.allowance / EACH_SECOND;
		double interval = bulletin.stormy ? STORM_INTERVAL : SHORTEST_INTERVAL;

		if (r > 0 && call_sleep(&errand->call, MAX(debt, interval)) < 0)
			break;
		lookout_await(holdings->lookout);
		r = tell(&bulletin, errand, false);
	}
	wire_number(WIRE_WRITER(&errand->reply), bulletin.unwatched, MOST_FAVOURITES);
	return MIN(r, 0);
}
