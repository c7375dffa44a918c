#include "journal.h"

#include <sys/param.h>

#include <e2bfs/base/text.h>

#include "../status.h"

void journal_init(struct journal *journal, size_t capacity)
{
	*journal = (struct journal){ .id = random_u64() | 1, .capacity = capacity };
	list_init(&journal->entries);
}

static struct journal_entry *first_entry(const struct journal *journal)
{
	return LIST_FRONT(&journal->entries, struct journal_entry, link);
}

static void retire(struct journal *journal, struct journal_name *name)
{
	if (TAKE(name->entry))
		table_remove(&journal->latest, &name->slot);
}

static void forget(struct journal *journal, struct journal_entry *entry)
{
	for (size_t i = 0; i < COUNT_OF(entry->names); i++)
		retire(journal, &entry->names[i]);
	list_remove(&entry->link);
	journal->size -= entry->size;
	free(entry);
}

static void forget_before(struct journal *journal, uint64_t number)
{
	LIST_EACH(entry, &journal->entries, struct journal_entry, link) {
		if (entry->number >= number && journal->size <= journal->capacity)
			break;
		forget(journal, entry);
	}
}

void journal_free(struct journal *journal)
{
	forget_before(journal, UINT64_MAX);
	table_free(&journal->latest);
}

static uint64_t hash_of(const struct journal *journal, const struct whereabouts *place)
{
	return hash_text(place->name, journal->id + place->directory.inode);
}

static struct journal_name *find_latest(const struct journal *journal,
					const struct whereabouts *place)
{
	uint64_t hash = hash_of(journal, place);

	TABLE_EACH(name, &journal->latest, hash, struct journal_name, slot)
		if (file_id_equal(&name->place->directory, &place->directory) &&
		    streq(name->place->name, place->name))
			return name;
	return NULL;
}

static bool merge(struct journal *journal, const struct happening *event)
{
	const struct journal_name *name = find_latest(journal, &event->at);
	if (event->kind != EVENT_CHANGE || !name || name->entry->number < journal->first_open)
		return false;

	struct happening *last = &name->entry->event;
	if (last->kind != EVENT_CREATE && last->kind != EVENT_CHANGE)
		return false;
	last->marks |= event->marks;
	return true;
}

static void index_name(struct journal *journal, struct journal_entry *entry, size_t which,
		       const struct whereabouts *place)
{
	struct journal_name *earlier = find_latest(journal, place);

	if (earlier) {
		earlier->entry->event.marks |= MARK_OUTDATED;
		retire(journal, earlier);
	}
	entry->names[which] = (struct journal_name){ .entry = entry, .place = place };
	table_insert(&journal->latest, &entry->names[which].slot, hash_of(journal, place));
}

void journal_add(struct journal *journal, const struct happening *event)
{
	if (merge(journal, event))
		return;

	const char *name = event->at.name, *from = event->from.name ?: "";
	size_t size = sizeof(struct journal_entry) + strlen(name) + strlen(from) + 2;
	struct journal_entry *entry = xcalloc(1, size);
	char *second_text = stpcpy(entry->texts, name) + 1;

	strcpy(second_text, from);
	entry->event = *event;
	entry->event.at.name = entry->texts;
	entry->event.from.name = second_text;
	entry->number = journal->next++;
	entry->stamp = stamp_now();
	entry->size = size;
	if (*name || event->kind == EVENT_CHANGE)
		index_name(journal, entry, 0, &entry->event.at);
	if (*from)
		index_name(journal, entry, 1, &entry->event.from);
	/* The paths below it are other files from here on. */
	if (event->kind == EVENT_MOVE && (event->marks & MARK_DIRECTORY))
		journal->first_open = journal->next;

	list_append(&journal->entries, &entry->link);
	journal->size += size;
	forget_before(journal, 0);
}

bool journal_resume(struct journal *journal, struct bookmark *bookmark)
{
	bool is_first = !bookmark->journal;

	if (bookmark->journal != journal->id) {
		*bookmark = (struct bookmark){ .journal = journal->id };
		return is_first;
	}
	forget_before(journal, bookmark->next);
	return true;
}

const struct journal_entry *journal_seek(struct journal *journal, struct bookmark *bookmark,
					 bool *lost)
{
	const struct journal_entry *first = first_entry(journal), *found = NULL;

	if (bookmark->next < (first ? first->number : journal->next)) {
		*lost = true;
		bookmark->next = journal->first_open = journal->next;
	}
	for (struct list *at = journal->entries.prev; at != &journal->entries; at = at->prev) {
		const struct journal_entry *entry = CONTAINER_OF(at, struct journal_entry, link);
		if (entry->number < bookmark->next)
			break;
		found = entry;
	}
	return found;
}

const struct journal_entry *journal_pass(struct journal *journal, const struct journal_entry *entry,
					 struct bookmark *bookmark)
{
	bookmark->next = entry->number + 1;
	journal->first_open = MAX(journal->first_open, bookmark->next);
	return LIST_AT(&journal->entries, entry->link.next, struct journal_entry, link);
}
