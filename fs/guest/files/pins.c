#include "pins.h"

#include <e2bfs/base/call.h>
#include <e2bfs/base/table.h>
#include <e2bfs/base/thread.h>

#include "descriptor.h"
#include "retired.h"

struct pin {
	struct table_slot number_slot, inode_slot;
	struct list link;
	uint64_t number;
	struct file_id id;
	int fd;
};

struct pin_table {
	pthread_mutex_t lock;
	struct table by_number, by_inode;
	struct list all;
	struct retired undone;
};

struct pin_table *pin_table_new(void)
{
	struct pin_table *pins = NEW(struct pin_table);

	pthread_mutex_init(&pins->lock, NULL);
	list_init(&pins->all);
	return pins;
}

static void forget(struct pin_table *pins, struct pin *pin)
{
	table_remove(&pins->by_number, &pin->number_slot);
	table_remove(&pins->by_inode, &pin->inode_slot);
	list_remove(&pin->link);
	free(pin);
}

void pin_table_free(struct pin_table *pins)
{
	LIST_EACH(pin, &pins->all, struct pin, link) {
		close(pin->fd);
		forget(pins, pin);
	}
	table_free(&pins->by_number);
	table_free(&pins->by_inode);
	free(pins);
}

bool pin_table_holds_any(struct pin_table *pins)
{
	LOCKED(&pins->lock);
	return !list_empty(&pins->all);
}

static struct pin *with_number(const struct pin_table *pins, uint64_t number)
{
	TABLE_EACH(pin, &pins->by_number, hash_u64(number, 0), struct pin, number_slot)
		if (pin->number == number)
			return pin;
	return NULL;
}

static struct pin *with_id(const struct pin_table *pins, const struct file_id *id)
{
	TABLE_EACH(pin, &pins->by_inode, hash_u64(id->inode, 0), struct pin, inode_slot)
		if (file_id_equal(&pin->id, id))
			return pin;
	return NULL;
}

int pin_table_open(struct pin_table *pins, uint64_t number)
{
	LOCKED(&pins->lock);
	const struct pin *pin = with_number(pins, number);
	return pin ? duplicate(pin->fd) : -ESTALE;
}

int pin_table_open_id(struct pin_table *pins, const struct file_id *id)
{
	LOCKED(&pins->lock);
	const struct pin *pin = with_id(pins, id);
	return pin ? duplicate(pin->fd) : -ESTALE;
}

static int add(struct pin_table *pins, uint64_t number, int fd, const struct file_id *id)
{
	int held = duplicate(fd);

	if (held < 0)
		return held;

	struct pin *pin = NEW(struct pin);
	*pin = (struct pin){ .number = number, .id = *id, .fd = held };
	table_insert(&pins->by_number, &pin->number_slot, hash_u64(number, 0));
	table_insert(&pins->by_inode, &pin->inode_slot, hash_u64(id->inode, 0));
	list_append(&pins->all, &pin->link);
	return 0;
}

int pin_table_add(struct pin_table *pins, uint64_t number, int fd, const struct file_id *id)
{
	LOCKED(&pins->lock);
	if (with_number(pins, number))
		return -EEXIST;
	return is_retired(&pins->undone, number) ? 0 : add(pins, number, fd, id);
}

void pin_table_move(struct pin_table *pins, const struct file_id *old, int fd,
		    const struct file_id *id)
{
	if (file_id_equal(old, id))
		return;

	LOCKED(&pins->lock);
	for (struct pin *pin; (pin = with_id(pins, old));) {
		uint64_t number = pin->number;
		close(pin->fd);
		forget(pins, pin);
		add(pins, number, fd, id);
	}
}

void pin_table_remove(struct pin_table *pins, uint64_t number, bool for_good)
{
	/* Closed with the lock let go, since that may free a large file. */
	AUTO_CLOSE int fd = -1;

	LOCKED(&pins->lock);
	struct pin *pin = with_number(pins, number);
	if (pin) {
		fd = pin->fd;
		forget(pins, pin);
	}
	if (for_good)
		retire(&pins->undone, number);
}
