#include "pins.h"

#include "../cache/address.h"

#define LONGEST_UNPINNED 0.05 /* Seconds. */

struct pins {
	struct list unsent;
	uint64_t count;
};

struct pins *pins_new(void)
{
	struct pins *pins = NEW(struct pins);

	list_init(&pins->unsent);
	return pins;
}

void pin_hold(struct node *node, bool by_name)
{
	struct files *files = node->files;

	if (!node->pin) {
		node->pin = NEW(struct pin);
		*node->pin = (struct pin){
			.node = node,
			.number = ++files->pins->count,
			.first_change = queue_last(files) + 1,
			.made = monotonic_now(),
			.unbound = by_name,
			.in_irreplaceable = node->parent && is_irreplaceable(node->parent),
		};
		list_append(&files->pins->unsent, &node->pin->link);
		files_keep_ticking(files);
	}
	node->pin->holders++;
}

void pin_release(struct node *node)
{
	if (--node->pin->holders)
		return;

	AUTO_FREE struct pin *pin = TAKE(node->pin);
	struct change change = { .kind = CHANGE_UNPIN, .file.pin = pin->number };
	list_remove(&pin->link);
	if (!pin->sent)
		return;

	uint64_t number = queue_submit_chore(node->files, record_new(&change, NULL));
	/* Somebody may want its space. */
	if (!node_has_name(node))
		queue_hurry(node->files, number);
}

struct record *pin_record(struct node *node, enum binding binding)
{
	struct change change = {
		.kind = CHANGE_PIN,
		.pin = { binding, node->status.mode & ALLPERMS },
	};
	bool unbound = node->pin->unbound;

	/* This binding may fall back on the ID. */
	node->pin->unbound = false;
	struct record *record = record_of(&change, node);
	node->pin->unbound = unbound;
	return record;
}

static bool is_pinnable(const struct node *node)
{
	return node->pin && node->state == NODE_PRESENT;
}

static uint64_t submit_pin(struct node *node)
{
	enum binding binding = node->pin->unbound ? BIND_NAME : BIND_SAME;

	return queue_submit_chore(node->files, pin_record(node, binding));
}

void pin_now(struct node *node)
{
	/* Even if the pin has been sent with a read, that may still be on its way. */
	if (is_pinnable(node))
		submit_pin(node);
}

bool pins_tick(struct files *files)
{
	double now = monotonic_now();
	uint64_t last = 0;

	LIST_EACH(pin, &files->pins->unsent, struct pin, link) {
		if (now - pin->made < LONGEST_UNPINNED)
			break;
		list_remove(&pin->link);
		if (!pin->sent && is_pinnable(pin->node))
			last = submit_pin(pin->node);
	}
	queue_hurry(files, last);
	return !list_empty(&files->pins->unsent);
}
