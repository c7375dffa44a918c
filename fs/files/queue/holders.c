#include "holders.h"

#include <math.h>

struct holders {
	struct list all;
};

struct holders *holders_new(void)
{
	struct holders *holders = NEW(struct holders);

	list_init(&holders->all);
	return holders;
}

void holders_free(struct holders *holders)
{
	LIST_EACH(holder, &holders->all, struct holder, link)
		holder_remove(holder);
	free(holders);
}

struct holder *holder_find(const struct files *files, uint64_t number)
{
	LIST_EACH(holder, &files->holders->all, struct holder, link)
		if (holder->number == number)
			return holder;
	return NULL;
}

struct holder *holder_add(struct node *node, uint64_t number)
{
	struct holder *holder = NEW(struct holder);

	holder->number = number;
	holder->node = node_ref(node);
	list_append(&node->files->holders->all, &holder->link);
	return holder;
}

void holder_remove(struct holder *holder)
{
	if (!holder)
		return;
	list_remove(&holder->link);
	node_unref(holder->node);
	free(holder);
}

static bool holds(const struct holder *holder)
{
	return holder->era && !holder->lost;
}

void holders_hear_era(struct files *files, uint64_t era, double asked)
{
	LIST_EACH(holder, &files->holders->all, struct holder, link) {
		if (!holds(holder) || holder->era == era || holder->granted > asked)
			continue;
		AUTO_FREE char *path = node_path(holder->node);
		log_warning(
			"the lock on %s is lost, so its holder may change nothing until it unlocks",
			path);
		holder->lost = true;
	}
}

void holders_lose_all(struct files *files)
{
	holders_hear_era(files, 0, INFINITY);
}

bool holders_hold_any(const struct files *files)
{
	LIST_EACH(holder, &files->holders->all, struct holder, link)
		if (holds(holder))
			return true;
	return false;
}

static bool rests_on(const struct record *record, const struct holder *holder)
{
	if (record->subject == holder->node)
		return true;
	return holder->was_exclusive && holder->writer.group &&
	       holder->writer.group == record->writer.group;
}

uint64_t holders_era_for(const struct files *files, const struct record *record)
{
	const struct holder *oldest = NULL;

	if (record->housekeeping || record->kind == CHANGE_PIN)
		return record->era;
	/* If any of their eras has ended, the oldest has. */
	LIST_EACH(holder, &files->holders->all, struct holder, link)
		if (holder->era && rests_on(record, holder) &&
		    (!oldest || holder->granted < oldest->granted))
			oldest = holder;
	return oldest ? oldest->era : 0;
}
