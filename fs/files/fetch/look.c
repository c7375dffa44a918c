#include "look.h"

#include <limits.h>

#include "../cache/address.h"
#include "../cache/freshness.h"
#include "../cache/observe.h"
#include "leftovers.h"

#define LONGEST_QUESTION MIB
#define LONGEST_ENTRY (PATH_MAX + KIB)
#define LONGEST_ANSWER (96 * MIB)

struct target {
	struct node *directory; /* Held. */
	char *name;             /* NULL for a listing. */
	bool descends;
	size_t most_entries; /* Beyond the spare ones. */
};

struct merge {
	struct look *look;
	struct wire wire;
	double asked;
	/* The last view's directory and those above it, held. NULL where they are to be skipped. */
	struct node *open[DEEPEST_VIEW + 1];
	size_t open_count;
};

static struct target *targets_of(const struct look *look)
{
	return (struct target *)look->targets.data;
}

static size_t count_targets(const struct look *look)
{
	return look->targets.length / sizeof(struct target);
}

void look_free(struct look *look)
{
	for (size_t i = 0; i < count_targets(look); i++) {
		struct target *target = &targets_of(look)[i];
		target->directory->directory->looks -= !target->name;
		target->directory->directory->looks_below -= target->descends;
		node_unref(target->directory);
		free(target->name);
	}
	buf_free(&look->targets);
	buf_free(&look->items);
	files_wake(look->files);
}

bool look_has_room(const struct look *look)
{
	return count_targets(look) < MOST_LOOK_ITEMS && look->items.length < LONGEST_QUESTION;
}

static void add_item(struct look *look, struct target target, struct look_item item)
{
	AUTO_ADDRESS address = address_of_name(target.directory, target.name);

	item.place = address.ref.place;
	wire_look_item(WIRE_WRITER(&look->items), &item);
	buf_add(&look->targets, &target, sizeof(target));
}

void look_for_name(struct look *look, struct node *directory, const char *name)
{
	add_item(look, (struct target){ node_ref(directory), xstrdup(name), false, 1 },
		 (struct look_item){ 0 });
}

void look_for_listing(struct look *look, struct node *directory, struct look_item how)
{
	how.lists = true;
	how.digest = listing_digest(directory);
	directory->directory->looks++;
	directory->directory->looks_below += how.descends;
	add_item(look,
		 (struct target){ node_ref(directory), NULL, how.descends,
				  how.optional ? 0 : how.most_entries },
		 how);
}

bool listing_is_on_its_way(const struct node *directory)
{
	if (directory->directory->looks)
		return true;
	while (directory && !directory->directory->looks_below)
		directory = directory->parent;
	return directory;
}

static size_t most_entries(const struct look *look)
{
	size_t most = look->spare_entries;

	for (size_t i = 0; i < count_targets(look); i++)
		most += targets_of(look)[i].most_entries;
	return most;
}

static bool has_entries(const struct view *view)
{
	return view->coverage == COVERAGE_NAME || view->coverage == COVERAGE_ALL;
}

static bool read_entry(struct wire *wire, struct view_entry *entry)
{
	wire_view_entry(wire, entry);
	return !wire->broken && *entry->name;
}

static bool answers(const struct view *view, const struct target *target)
{
	if (view->depth)
		return target->descends && view->coverage != COVERAGE_NAME &&
		       view->coverage != COVERAGE_UNCHANGED;
	if (view->coverage == COVERAGE_NONE)
		return true;
	return (view->coverage == COVERAGE_NAME) == (target->name != NULL);
}

/* Nothing of an answer is believed unless all of it is sound. */
static int check_answer(struct call *call, const struct look *look, struct wire wire)
{
	size_t items = 0, entries = 0, depth = 0;

	while (wire_has_more(&wire)) {
		struct view view = { 0 };
		struct view_entry entry = { 0 };

		wire_view(&wire, &view);
		items += view.depth == 0;
		wire_require(&wire, items >= 1 && items <= count_targets(look) &&
					    view.depth <= depth + 1 &&
					    answers(&view, &targets_of(look)[items - 1]));
		depth = view.depth;
		while (has_entries(&view) && read_entry(&wire, &entry))
			entries++;
	}
	wire_require(&wire, items == count_targets(look) && entries <= most_entries(look));
	return channel_check(call, &wire);
}

static void close_directories(struct merge *merge, size_t depth)
{
	while (merge->open_count > depth)
		node_unref(merge->open[--merge->open_count]);
}

static struct node *enter_target(const struct merge *merge, const struct view *view,
				 const struct target *target)
{
	struct node *directory = target->directory;

	if (view->sighting.stamp)
		observe_file(directory, &view->sighting, merge->asked);
	else if (view->error == ESTALE)
		observe_loss(directory);
	return directory;
}

/* NULL if the view is not of the directory that the cache has there. */
static struct node *enter(struct merge *merge, const struct view *view, const struct target *target)
{
	struct node *directory = NULL;

	close_directories(merge, view->depth);
	if (view->depth == 0)
		directory = enter_target(merge, view, target);
	else if (merge->open[view->depth - 1])
		directory = node_child(merge->open[view->depth - 1], view->name);

	if (!directory || !directory->directory || !view->sighting.stamp ||
	    !file_id_equal(&directory->status.id, &view->sighting.status.id))
		directory = NULL;
	merge->open[merge->open_count++] = node_ref(directory);
	return directory;
}

static void merge_entries(struct merge *merge, const struct view *view, struct node *directory,
			  const char *wanted)
{
	uint64_t stamp = view->sighting.stamp;
	struct view_entry entry = { 0 };
	bool found = false;

	while (read_entry(&merge->wire, &entry)) {
		if (!directory || (wanted && !streq(wanted, entry.name)))
			continue;
		found = true;
		if (is_hidden_name(entry.name))
			sweep_if_abandoned(directory, entry.name,
					   entry.sighting.status.ctime.tv_sec);
		else
			observe_name(directory, entry.name, &entry.sighting, stamp, merge->asked);
	}
	if (directory && wanted && *wanted && !found)
		observe_name(directory, wanted, NULL, stamp, merge->asked);
}

static void merge_view(struct merge *merge, const struct view *view, const struct target *target)
{
	struct node *directory = enter(merge, view, target);
	uint64_t stamp = view->sighting.stamp;

	if (directory && !names_are_news(directory, stamp, merge->asked))
		directory = NULL;
	if (has_entries(view))
		merge_entries(merge, view, directory, target->name);
	if (!directory)
		return;

	if (view->coverage == COVERAGE_ALL || view->coverage == COVERAGE_UNCHANGED) {
		observe_listing(directory, stamp, merge->asked,
				view->coverage == COVERAGE_UNCHANGED);
		directory->directory->large = false;
		directory->directory->use.unneeded = target->descends;
	} else if (view->coverage == COVERAGE_TOO_MANY && view->depth == 0) {
		directory->directory->large = true;
	}
}

static int merge_answer(struct look *look, struct wire wire, double asked)
{
	struct merge merge = { .look = look, .wire = wire, .asked = asked };
	const struct target *target = NULL;
	int r = 0;

	while (wire_has_more(&merge.wire)) {
		struct view view = { 0 };

		wire_view(&merge.wire, &view);
		if (!target)
			r = view.coverage == COVERAGE_TOO_MANY ? -EFBIG : -view.error;
		if (view.depth == 0)
			target = target ? target + 1 : targets_of(look);
		merge_view(&merge, &view, target);
	}
	close_directories(&merge, 0);
	return r;
}

int look_send(struct call *call, struct look *look)
{
	struct files *files = look->files;
	size_t entries = most_entries(look) + count_targets(look);
	struct question question = { .kind = REQUEST_LOOK,
				     .limit = MIN(entries * LONGEST_ENTRY, LONGEST_ANSWER) };
	double asked = monotonic_now();
	AUTO_ANSWER answer = { 0 };

	wire_number(WIRE_WRITER(&question.arguments), look->spare_entries, SIZE_MAX);
	buf_add(&question.arguments, look->items.data, look->items.length);
	files->counts.listings += !targets_of(look)->name;
	int r = files_ask(call, files, &question, &answer);
	buf_free(&question.arguments);
	if (r < 0)
		return r;

	struct wire wire = wire_reader(answer.body.data, answer.body.length);
	r = check_answer(call, look, wire);
	if (r < 0)
		return r;
	prune_stale(files);
	return merge_answer(look, wire, asked);
}
