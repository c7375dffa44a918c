/* An intrusive hash table. It owns its buckets but no entries, and has no lock. Zero is a valid
 * empty table. Comparing keys is up to the caller:
 *
 *	TABLE_EACH(node, table, hash_text(name, 0), struct node, slot)
 *		if (streq(node->name, name))
 *			return node;
 */
#pragma once

#include <stdint.h>

#include <e2bfs/base/list.h>

struct table_slot {
	struct table_slot *next;
	uint64_t hash;
};

struct table {
	struct table_slot **buckets;
	size_t bucket_count;
	size_t count;
};

void table_free(struct table *table);
void table_insert(struct table *table, struct table_slot *slot, uint64_t hash);
void table_remove(struct table *table, struct table_slot *slot);

/* The entry with that hash that follows `after`, or with NULL the first; NULL if there is none. */
void *table_find(const struct table *table, const struct table_slot *after, uint64_t hash,
		 size_t slot_offset);

#define TABLE_EACH(item, table, hash, type, member)                                                \
	for (__typeof__(type) *item = table_find(table, NULL, hash, offsetof(type, member)); item; \
	     (item) = table_find(table, &(item)->member, hash, offsetof(type, member)))

/* The same on every run and machine. Seed with a secret where strangers choose the keys. */
uint64_t hash_u64(uint64_t value, uint64_t seed);
uint64_t hash_bytes(const void *bytes, size_t length, uint64_t seed);
uint64_t hash_text(const char *text, uint64_t seed);
