#include <e2bfs/item/item.h>

#include <string.h>

#include <e2bfs/base/table.h>

/* A listing's record is the inode number, the type's bits as one byte, and the name with its NUL.
 */
#define TYPE_SHIFT 12
#define NAME_OFFSET (sizeof(ino_t) + 1)

void listing_add(struct listing *listing, const char *name, ino_t inode, mode_t type)
{
	buf_add(&listing->records, &inode, sizeof(inode));
	buf_putc(&listing->records, (char)((type & S_IFMT) >> TYPE_SHIFT));
	buf_add(&listing->records, name, strlen(name) + 1);
}

void listing_free(struct listing *listing)
{
	buf_free(&listing->records);
}

bool listing_next(const struct listing *listing, size_t *position, struct listed_name *out)
{
	if (*position >= listing->records.length ||
	    listing->records.length - *position <= NAME_OFFSET)
		return false;

	const char *record = listing->records.data + *position;
	memcpy(&out->inode, record, sizeof(out->inode));
	out->type = ((mode_t)record[sizeof(ino_t)] << TYPE_SHIFT) & S_IFMT;
	out->name = record + NAME_OFFSET;
	*position += NAME_OFFSET + strlen(out->name) + 1;
	return true;
}

struct item item_hold(struct item item)
{
	if (item.ops && item.ops->hold)
		item.ops->hold(item);
	return item;
}

void item_drop(struct item item)
{
	if (item.ops && item.ops->drop)
		item.ops->drop(item);
}

bool item_equal(struct item a, struct item b)
{
	return a.ops == b.ops && a.object == b.object && a.tag == b.tag;
}

uint64_t item_hash(struct item item)
{
	return hash_u64((uintptr_t)item.object, hash_u64((uintptr_t)item.ops, item.tag));
}

ino_t item_inode(struct item item)
{
	/* Never 0, and exact in the doubles of JavaScript. */
	return item_hash(item) >> 12 | 1ULL << 52;
}

int item_enter(struct call *call, struct item item, struct entry *out)
{
	int r = item.ops->getattr(call, item, &out->attributes);
	if (r < 0)
		return r;

	out->item = item_hold(item);
	return 0;
}
