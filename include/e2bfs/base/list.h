/* An intrusive, circular, doubly linked list. It owns nothing and has no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

struct list {
	struct list *prev, *next;
};

static inline void list_init(struct list *list)
{
	list->prev = list->next = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *entry)
{
	entry->prev = list->prev;
	entry->next = list;
	list->prev->next = entry;
	list->prev = entry;
}

/* The entry is an empty list afterwards, so removing it twice is harmless. */
static inline void list_remove(struct list *entry)
{
	entry->prev->next = entry->next;
	entry->next->prev = entry->prev;
	list_init(entry);
}

static inline void *list_entry_or_null(const struct list *list, struct list *entry, size_t offset)
{
	return entry == list ? NULL : (char *)entry - offset;
}

/* These yield NULL past either end. */
#define LIST_AT(list, entry, type, member)                                                         \
	((type *)list_entry_or_null(list, entry, offsetof(type, member)))
#define LIST_FRONT(list, type, member) LIST_AT(list, (list)->next, type, member)
#define LIST_BACK(list, type, member) LIST_AT(list, (list)->prev, type, member)
#define LIST_AFTER(list, item, member)                                                             \
	LIST_AT(list, (item)->member.next, __typeof__(*(item)), member)

/* Declares item. The body may remove it, but no other. */
#define LIST_EACH(item, list, type, member)                                                        \
	for (__typeof__(type) *item = LIST_FRONT(list, type, member), *item##_next = NULL;         \
	     (item) && (item##_next = LIST_AFTER(list, item, member), true); (item) = item##_next)
