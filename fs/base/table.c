#include <e2bfs/base/table.h>

#include <string.h>
#include <sys/param.h>

#include <e2bfs/base/alloc.h>

static struct table_slot **bucket_of(const struct table *table, uint64_t hash)
{
	return &table->buckets[hash & (table->bucket_count - 1)];
}

static void link_slot(struct table *table, struct table_slot *slot)
{
	struct table_slot **bucket = bucket_of(table, slot->hash);

	slot->next = *bucket;
	*bucket = slot;
}

static void grow(struct table *table)
{
	struct table old = *table;

	table->bucket_count = MAX(old.bucket_count * 2, 16);
	table->buckets = xcalloc(table->bucket_count, sizeof(void *));
	for (size_t i = 0; i < old.bucket_count; i++) {
		for (struct table_slot *slot = old.buckets[i], *next; slot; slot = next) {
			next = slot->next;
			link_slot(table, slot);
		}
	}
	free(old.buckets);
}

void table_free(struct table *table)
{
	free(table->buckets);
	*table = (struct table){ 0 };
}

void table_insert(struct table *table, struct table_slot *slot, uint64_t hash)
{
	if (table->count++ >= table->bucket_count)
		grow(table);
	slot->hash = hash;
	link_slot(table, slot);
}

void table_remove(struct table *table, struct table_slot *slot)
{
	struct table_slot **link = bucket_of(table, slot->hash);

	while (*link != slot)
		link = &(*link)->next;
	*link = slot->next;
	table->count--;
}

void *table_find(const struct table *table, const struct table_slot *after, uint64_t hash,
		 size_t slot_offset)
{
	if (table->count == 0)
		return NULL;

	struct table_slot *slot = after ? after->next : *bucket_of(table, hash);
	while (slot && slot->hash != hash)
		slot = slot->next;
	return slot ? (char *)slot - slot_offset : NULL;
}

/* SplitMix64's finaliser: for any one seed, no two values collide. */
uint64_t hash_u64(uint64_t value, uint64_t seed)
{
	value += seed * 0x9e3779b97f4a7c15ULL + 1;
	value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ value >> 27) * 0x94d049bb133111ebULL;
	return value ^ value >> 31;
}

uint64_t hash_bytes(const void *bytes, size_t length, uint64_t seed)
{
	const unsigned char *in = bytes;
	uint64_t hash = hash_u64(length, seed);

	for (size_t at = 0; at < length; at += 8) {
		uint64_t word = 0;
		for (size_t i = at; i < MIN(at + 8, length); i++)
			word = word << 8 | in[i];
		hash = hash_u64(word, hash);
	}
	return hash;
}

uint64_t hash_text(const char *text, uint64_t seed)
{
	return hash_bytes(text, strlen(text), seed);
}
