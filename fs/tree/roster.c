#include <e2bfs/tree/roster.h>

#include <e2bfs/base/thread.h>

struct roster {
	pthread_mutex_t lock;
	pthread_cond_t visit_ended;
	struct list entries;
};

struct roster *roster_new(void)
{
	struct roster *roster = NEW(struct roster);

	pthread_mutex_init(&roster->lock, NULL);
	pthread_cond_init(&roster->visit_ended, NULL);
	list_init(&roster->entries);
	return roster;
}

void roster_free(struct roster *roster)
{
	free(roster);
}

void roster_add(struct roster *roster, struct roster_entry *entry)
{
	LOCKED(&roster->lock);
	list_append(&roster->entries, &entry->link);
}

void roster_remove(struct roster *roster, struct roster_entry *entry)
{
	LOCKED(&roster->lock);
	entry->leaving = true;
	while (entry->visitors)
		pthread_cond_wait(&roster->visit_ended, &roster->lock);
	list_remove(&entry->link);
}

void roster_each(struct roster *roster, void (*visit)(void *context, struct roster_entry *entry),
		 void *context)
{
	LOCKED(&roster->lock);
	for (struct roster_entry *entry = LIST_FRONT(&roster->entries, struct roster_entry, link);
	     entry; entry = LIST_AFTER(&roster->entries, entry, link)) {
		if (entry->leaving)
			continue;
		entry->visitors++;
		pthread_mutex_unlock(&roster->lock);
		visit(context, entry);
		pthread_mutex_lock(&roster->lock);
		entry->visitors--;
		pthread_cond_broadcast(&roster->visit_ended);
	}
}
