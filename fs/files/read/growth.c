#include "growth.h"

#include <e2bfs/base/task.h>

#include "../cache/lease.h"
#include "../cache/version.h"
#include "content.h"
#include "pages.h"

/* One that has waited for the last page keeps it, and looks at the size only when it next runs. */
static bool may_hold_old_end(const struct call *call, const struct node *node, double dropped_at)
{
	struct task_status task;

	if (!node->content || monotonic_now() - node->told.end_read_at > LONGEST_GRACE)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader) && reader->asked_at < dropped_at &&
		    task_status_read(reader->thread, &task) && !task.asleep)
			return true;
	return false;
}

static bool has_other_readers(const struct call *call, const struct node *node)
{
	if (!node->content)
		return false;
	LIST_EACH(reader, &node->content->readers, struct reader, link)
		if (is_another_on_pages(call, reader))
			return true;
	return false;
}

static bool has_only_grown_to(const struct node *node, off_t size)
{
	return node->told.rewrites == node->version.rewrites && size <= node->status.size;
}

static bool growth_is_untold(const struct node *node, off_t size)
{
	return size > node->told.sure_size && has_only_grown_to(node, size);
}

static void note_told(struct node *node, off_t size)
{
	if (growth_is_untold(node, size))
		node->told.sure_size = size;
}

static bool needs_steps(const struct call *call, const struct node *node, off_t size)
{
	return node->files->observer.growing && growth_is_untold(node, size) &&
	       has_other_readers(call, node);
}

static void drop_old_end(const struct call *call, struct node *node, off_t from)
{
	const struct files_observer *observer = &node->files->observer;

	{
		UNLOCKED(&node->files->lock);
		observer->growing(observer->context, node, from);
	}

	double dropped_at = monotonic_now();
	while (monotonic_now() - dropped_at < LONGEST_GRACE &&
	       may_hold_old_end(call, node, dropped_at))
		cond_wait_for(&node->files->changed, &node->files->lock, GRACE_STEP);
}

static void store_new_end(struct node *node, struct fingerprint end)
{
	const struct files_observer *observer = &node->files->observer;

	node->told.size = MAX(node->told.size, end.size);
	{
		UNLOCKED(&node->files->lock);
		observer->grown(observer->context, node, end.size, (char)end.last_byte);
	}
	/* Not sooner, or another's reply could bring this size first. */
	note_told(node, end.size);
}

/* Without the last byte, the kernel hears of the size with its next question. */
static void tell_in_steps(struct call *call, struct node *node, off_t size)
{
	const struct version *version = &node->version;

	if (version->fingerprint.size < size && !status_is_ahead(node) &&
	    content_verify(call, node) < 0)
		call->why[0] = '\0';

	struct fingerprint end = version->fingerprint;
	unsigned edits = version->edits;
	drop_old_end(call, node, 0);
	/* Even if another's reply has had that size meanwhile, as the drop may have voided it. */
	if (edits == version->edits && end.size > 0 && has_only_grown_to(node, end.size))
		store_new_end(node, end);
}

void clear_for_growth(const struct call *call, struct node *node, off_t from, off_t size)
{
	if (needs_steps(call, node, size))
		drop_old_end(call, node, from);
	note_told(node, size);
}

bool tell_growth(struct call *call, struct node *node, off_t size)
{
	bool in_steps = needs_steps(call, node, size);

	if (in_steps)
		tell_in_steps(call, node, size);
	note_told(node, size);
	return in_steps;
}

int prepare_pages(struct call *call, struct node *node)
{
	int r = await_readers(call, node);

	if (r == 0 && tell_growth(call, node, node->status.size))
		r = await_readers(call, node);
	return r;
}
