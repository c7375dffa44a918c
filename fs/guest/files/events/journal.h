/* The latest events, in order and in bounded memory.
 * Threads: it has no lock. */
#pragma once

#include <e2bfs/base/table.h>
#include <e2bfs/wire/events.h>

struct whereabouts {
	struct file_id directory;
	const char *name;
};

struct happening {
	enum event_kind kind;
	unsigned marks;
	struct whereabouts at, from;
};

struct journal_entry {
	struct happening event;
	uint64_t number;
	uint64_t stamp; /* From before it was added. */

	/* Private. */
	struct list link;
	struct journal_name {
		struct table_slot slot;
		struct journal_entry *entry; /* NULL once a later one has that name. */
		const struct whereabouts *place;
	} names[2];
	size_t size;
	char texts[];
};

struct journal {
	uint64_t id;

	/* Private. */
	struct list entries;
	struct table latest;
	uint64_t next;
	uint64_t first_open; /* Earlier entries take no more marks. */
	size_t size, capacity;
};

/* The capacity is in bytes. */
void journal_init(struct journal *journal, size_t capacity);
void journal_free(struct journal *journal);

/* Copies the event; or adds its marks to the last with that name, if nobody has read that one. */
void journal_add(struct journal *journal, const struct happening *event);

/* Forgets all before the bookmark of a request, and makes it one of this journal. False if events
 * have been lost since. */
bool journal_resume(struct journal *journal, struct bookmark *bookmark);
/* The entry at the bookmark, or NULL if there is none yet. If that one is lost, it sets *lost and
 * moves the bookmark to the end. */
const struct journal_entry *journal_seek(struct journal *journal, struct bookmark *bookmark,
					 bool *lost);
/* Moves the bookmark past the entry, and returns the next or NULL. */
const struct journal_entry *journal_pass(struct journal *journal, const struct journal_entry *entry,
					 struct bookmark *bookmark);
